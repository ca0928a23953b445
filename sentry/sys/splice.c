/*
 * sendfile and splice without an offset.
 *
 * Linux holds a pipe's lock while these wait for a socket or a terminal, and whoever then opens,
 * reads or closes that pipe waits too, beyond the reach of SIGKILL. A guest could so stall the
 * sentry for good. An offset makes the host refuse all but a seekable file, whatever descriptor is
 * swapped in, so the call is made with one, and the file's position is moved afterwards.
 */
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

static long position_moved(struct tracee *tracee, long result)
{
	return (long)tracee->action.call.arg[1];
}

/* Moves the position of the descriptor that was given the offset. */
static long transferred(struct tracee *tracee, long result)
{
	const uint64_t *arg = tracee->action.call.arg;
	uint64_t fd = tracee->call.nr == __NR_sendfile ? arg[1] : arg[1] ? arg[0] : arg[2];

	/* EINVAL is what makes programs fall back on read and write. */
	if (result <= 0)
		return result == -ESPIPE ? -EINVAL : result;
	return trap_substitute(tracee, SYSCALL(lseek, fd, (uint64_t)result, SEEK_CUR), TRAP_PROMPT,
			       position_moved);
}

static long transfer_at_position(struct task *task, struct syscall call, unsigned int fd_index)
{
	guest_addr offset = trap_scratch(&task->tracee);
	struct fd_info info;

	if (procfs_fd_info(task->tracee.tid, int_arg(&call, fd_index), &info) < 0)
		return -EBADF;

	uint64_t position = (uint64_t)info.position;
	if (!offset || task_write(task, offset, &position, sizeof(position)) < 0)
		return -ENOMEM;
	call.arg[fd_index + 1] = offset;
	return trap_substitute(&task->tracee, call, TRAP_MAY_BLOCK, transferred);
}

long sys_sendfile(struct task *task, const struct syscall *call)
{
	return transfer_at_position(task, *call, 1);
}

long sys_splice(struct task *task, const struct syscall *call)
{
	struct stat st;

	if (procfs_stat_fd(task->tracee.tid, int_arg(call, 0), &st) < 0)
		return -EBADF;
	return transfer_at_position(task, *call, S_ISFIFO(st.st_mode) ? 2 : 0);
}
