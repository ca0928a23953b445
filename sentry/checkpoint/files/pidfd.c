/* pidfds, of processes that live, are zombies, or have been waited for. */
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/wait.h>

#define PIDFD_THREAD_FLAG O_EXCL

/* What /proc shows once the process has been waited for. */
#define WAITED_FOR (-1)

static pid_t process_of(const struct descriptor *descriptor)
{
	return procfs_pid_of_fd(descriptor->task->tracee.tid, descriptor->number);
}

static int check_pidfd(const struct descriptor *descriptor, struct buf *why)
{
	const pid_t pid = process_of(descriptor);

	/* While guests run, it may have gone between the two looks. */
	if (pid < 0 || process_find(pid) || process_of(descriptor) != pid)
		return 0;
	return descriptor_refuse(why, descriptor,
				 "a pidfd of a thread, or of a process outside; close it");
}

static int save_pidfd(struct saving *saving, const struct descriptor *descriptor, int fd,
		      struct buf *fields)
{
	const pid_t pid = process_of(descriptor);

	buf_put_u32(fields, pid == WAITED_FOR ? 0 : (uint32_t)pid_to_guest(pid));
	buf_put_u32(fields, (uint32_t)pid_to_guest(descriptor->task->process->pid));
	return pid == WAITED_FOR || pid > 0 ? 0 : -ESRCH;
}

static int open_pidfd(pid_t pid, int flags)
{
	return (int)check_long(syscall(__NR_pidfd_open, pid, flags & PIDFD_THREAD_FLAG));
}

/* A child stands in, which ends at once and sends no signal. */
static int open_waited_for(struct task *parent, int flags)
{
	int err;

	task_begin_clone(parent, 0);

	struct tracee *child = puppet_clone(&parent->tracee, 0, &err);
	task_end_clone(parent);
	if (!child)
		return err;

	const pid_t pid = child->tid;
	autoclose int fd = open_pidfd(pid, flags);

	err = puppet_end(child, 0);
	if (err == 0)
		err = (int)puppet_call(&parent->tracee,
				       SYSCALL(wait4, (uint64_t)pid, 0, __WALL | WNOHANG));
	/* So that it does not count as a zombie. */
	process_find(pid);
	return err < 0 ? err : take_fd(&fd);
}

static int load_pidfd(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const pid_t id = (pid_t)reader_u32(fields);
	const struct process *holder = state_find_process(reader_u32(fields));
	const struct process *process = id > 0 ? process_find(pid_to_host(id)) : NULL;

	if (reader_finish(fields) < 0 || !holder || (id != 0 && !process))
		return -EBADMSG;
	return process ? open_pidfd(process->pid, file->flags)
		       : open_waited_for(process_any_task(holder), file->flags);
}

const struct file_kind pidfd_kind = { .check = check_pidfd,
				      .save = save_pidfd,
				      .load = load_pidfd };
