#include "sentry/sys/socket.h"

#include "platform/procfs.h"

_Static_assert(sizeof(struct guest_mmsghdr) == sizeof(struct mmsghdr), "the kernel's layout");
_Static_assert(sizeof(struct scratch_message) == TRAP_SCRATCH_SIZE, "fills one slot");

long substitute_message(struct task *task, int nr, const struct scratch_message *message, int flags,
			trap_step *then)
{
	guest_addr scratch = trap_scratch(&task->tracee);
	struct syscall call = { nr, { task->tracee.call.arg[0], scratch, (unsigned int)flags } };

	if (!scratch || task_write(task, scratch, message, sizeof(*message)) < 0)
		return -ENOMEM;
	return trap_substitute(&task->tracee, call, TRAP_MAY_BLOCK, then);
}

int task_socket(struct task *task, struct socket **out)
{
	return socket_of_fd(&task->actor, int_arg(&task->tracee.call, 0), out);
}

bool task_socket_nonblocking(const struct task *task)
{
	struct fd_info info;

	return procfs_fd_info(task->tracee.tid, int_arg(&task->tracee.call, 0), &info) < 0 ||
	       info.flags & O_NONBLOCK;
}

static void drop_socket(void *socket)
{
	socket_put(socket);
}

void task_keep_socket(struct task *task, struct socket *socket)
{
	waiter_keep(&task->tracee.waiter, socket_get(socket), drop_socket);
}

int task_read_address(const struct task *task, guest_addr from, int length, struct address *out)
{
	if (length < 0 || (size_t)length > sizeof(out->bytes))
		return -EINVAL;
	*out = (struct address){ .length = length, .bytes = { 0 } };
	return length ? task_read(task, from, out->bytes, length) : 0;
}

int task_write_address(const struct task *task, guest_addr to, guest_addr length_at,
		       const struct address *address)
{
	int room;

	if (task_read(task, length_at, &room, sizeof(room)) < 0)
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	size_t size = MIN((size_t)room, address->length);

	if (size > 0 && task_write(task, to, address->bytes, size) < 0)
		return -EFAULT;
	return task_write(task, length_at, &address->length, sizeof(address->length));
}

int control_next(struct control_reader *reader, struct control_part *part)
{
	struct cmsghdr header;

	if (reader->offset + sizeof(header) > reader->length)
		return 0;
	memcpy(&header, reader->data + reader->offset, sizeof(header));
	if (header.cmsg_len < sizeof(header) || header.cmsg_len > reader->length - reader->offset)
		return -EINVAL;

	*part = (struct control_part){
		.level = header.cmsg_level,
		.type = header.cmsg_type,
		.offset = reader->offset,
		.data = reader->data + reader->offset + sizeof(header),
		.size = header.cmsg_len - sizeof(header),
	};
	reader->offset += CMSG_ALIGN(header.cmsg_len);
	return 1;
}
