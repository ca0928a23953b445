/* Writes that the host has failed with EPIPE. */
#include "sentry/sys/socket.h"

#include "net/stream.h"

static long vector_size(const struct task *task, guest_addr iov, uint64_t count)
{
	static struct guest_iovec pieces[MAX_VECTOR];
	uint64_t size = 0;

	if (count > MAX_VECTOR || task_read(task, iov, pieces, count * sizeof(*pieces)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++)
		size += MIN(pieces[i].length, INT_MAX);
	return MIN(size, INT_MAX);
}

/* How much `call` set out to write, or an error if it is no plain write. */
static long write_size(const struct task *task, const struct syscall *call)
{
	struct guest_msghdr header;

	switch (call->nr) {
	case __NR_write:
	case __NR_sendto:
		return MIN(call->arg[2], INT_MAX);
	case __NR_writev:
		return vector_size(task, call->arg[1], call->arg[2]);
	case __NR_sendmsg:
		if (task_read(task, call->arg[1], &header, sizeof(header)) < 0)
			return -EFAULT;
		return vector_size(task, header.iov, header.iov_count);
	default:
		return -EINVAL;
	}
}

long socket_pipe_broke(struct tracee *tracee, const struct syscall *call)
{
	struct task *task = task_of(tracee);
	autosocket struct socket *socket = NULL;
	long size = write_size(task, call);

	if (size < 0 || socket_of_fd(&task->actor, int_arg(call, 0), &socket) < 0)
		return -EPIPE;
	return stream_write_failed(socket, size);
}
