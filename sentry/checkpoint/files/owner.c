/* Who is signalled for an open file: F_SETOWN, F_SETSIG and O_ASYNC. */
#include "platform/channel.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/ioctl.h>

#define ENTRY_BYTES (5 * sizeof(uint32_t))
#define PART_BYTES (LIST_PART_SIZE / ENTRY_BYTES * ENTRY_BYTES)

/* `owner` is the host's, as F_SETOWN takes it. */
static bool is_inside(pid_t owner)
{
	return owner < 0 ? process_group_exists(-owner) : owner > 0 && process_find(owner);
}

/* The signal goes to a thread's whole process, so that may stand for it. */
static pid_t owner_of(int fd)
{
	struct f_owner_ex owner;

	if (fcntl(fd, F_GETOWN_EX, &owner) < 0)
		return 0;
	if (owner.type == F_OWNER_PGRP)
		return -owner.pid;

	const struct task *task = task_find(owner.pid);
	return task ? task->process->pid : owner.pid;
}

static pid_t translate(pid_t owner, pid_t (*convert)(pid_t id))
{
	return owner < 0 ? -convert(-owner) : convert(owner);
}

void owner_put(struct buf *fields, const struct descriptor *descriptor, int fd)
{
	const int signal = fcntl(fd, F_GETSIG);
	pid_t owner = owner_of(fd);

	if (!is_inside(owner))
		owner = 0;
	if (!owner && signal <= 0 && !(descriptor->flags & O_ASYNC))
		return;
	holder_put(fields, descriptor);
	buf_put_u32(fields, (uint32_t)translate(owner, pid_to_guest));
	buf_put_u32(fields, (uint32_t)MAX(signal, 0));
	buf_put_u32(fields, !!(descriptor->flags & O_ASYNC));
}

int owner_save(struct saver *saver, const struct buf *entries)
{
	int err = 0;

	for (size_t at = 0; err == 0 && at < entries->length; at += PART_BYTES)
		err = saver_put_data(saver, PART_OWNER, &(struct buf){ 0 }, entries->data + at,
				     MIN(PART_BYTES, entries->length - at));
	return err;
}

/* The holder does it, since the host notes the number, and the rights to signal, of who asks. */
static int load_one(struct reader *fields)
{
	const struct holder holder = holder_take(fields);
	const pid_t guest_owner = (pid_t)reader_u32(fields);
	const uint32_t signal = reader_u32(fields);
	const int async = reader_u32(fields) != 0;

	if (fields->failed || guest_owner == INT_MIN || holder.number == channel_guest_fd())
		return -EBADMSG;

	const pid_t owner = translate(guest_owner, pid_to_host);
	const uint64_t fd = (uint64_t)holder.number;
	const struct syscall calls[] = {
		SYSCALL(fcntl, fd, F_SETSIG, signal),
		SYSCALL(fcntl, fd, F_SETOWN, (uint64_t)(is_inside(owner) ? owner : 0)),
		/* This fails where a stream has become a file, which is always ready. */
		SYSCALL(ioctl, fd, FIOASYNC, puppet_data()),
	};
	long results[ARRAY_SIZE(calls)] = { 0 };
	int err = task_write(holder.task, puppet_data(), &async, sizeof(async));

	if (err == 0)
		err = puppet_run(&holder.task->tracee, calls, ARRAY_SIZE(calls), results);
	return err == 0 && (results[0] < 0 || results[1] < 0) ? -EBADMSG : err;
}

int owner_load(struct reader *fields)
{
	int err = 0;

	while (err == 0 && fields->left)
		err = load_one(fields);
	return err;
}
