/*
 * recvfrom(), recvmsg() and recvmmsg().
 *
 * The host always does the receiving, so that waiting, peeking and descriptors work natively. Where
 * the guest expects what a pair does not carry, it receives through a header of the sentry's, and
 * the address and control data are filled in afterwards.
 */
#include "sentry/sys/socket.h"

#include "net/interface.h"
#include "net/wire.h"
#include "platform/buf.h"
#include "sentry/handlers.h"

/* The host's first control message, a time stamp or credentials, which is for the sentry. */
#define PREFIX_SPACE CMSG_SPACE(sizeof(struct timespec))
#define RIGHTS_SPACE CMSG_SPACE(MAX_RIGHTS * sizeof(int))

struct receiving {
	struct socket *socket;
	int flags;
	unsigned int done, count;
	int64_t deadline;
	struct guest_msghdr header; /* the guest's */
	guest_addr host_control;
	bool skipping; /* a peek has met a message that only announced an error */
};

/* What the host received. */
struct incoming {
	int flags;
	struct timespec stamp;
	struct origin origin;
	bool has_cred;
	struct rights rights;
};

/* Control data for the guest, cut as Linux cuts it. */
struct control_writer {
	struct buf out;
	size_t room;
	bool truncated;
};

static void drop_receiving(void *state)
{
	struct receiving *receiving = state;

	socket_put(receiving->socket);
	free(receiving);
}

static void put(struct control_writer *writer, int level, int type, const void *data, size_t size)
{
	size_t left = writer->room - writer->out.length;
	struct cmsghdr header = { MIN(CMSG_LEN(size), left), level, type };

	writer->truncated |= left < CMSG_LEN(size);
	if (left < sizeof(header))
		return;

	size_t space = MIN(CMSG_SPACE(size), left);
	char *part = memset(buf_extend(&writer->out, space), 0, space);

	memcpy(part, &header, sizeof(header));
	memcpy(part + sizeof(header), data, header.cmsg_len - sizeof(header));
}

static void put_v4_parts(struct control_writer *writer, const int *option,
			 const struct origin *origin)
{
	struct in_pktinfo info = { LOOPBACK_INDEX, ip_to_v4(&origin->to), ip_to_v4(&origin->to) };
	uint8_t tos = origin->traffic_class;

	if (option[OPTION_PKTINFO])
		put(writer, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	if (option[OPTION_RECVTTL])
		put(writer, SOL_IP, IP_TTL, &origin->hops, sizeof(int));
	if (option[OPTION_RECVTOS])
		put(writer, SOL_IP, IP_TOS, &tos, sizeof(tos));
}

static void put_ip_parts(struct control_writer *writer, const int *option,
			 const struct origin *origin)
{
	struct in6_pktinfo info = { origin->to, LOOPBACK_INDEX };

	if (option[OPTION_V6_PKTINFO])
		put(writer, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	if (ip_is_v4(&origin->to)) {
		put_v4_parts(writer, option, origin);
		return;
	}
	if (option[OPTION_RECVHOPLIMIT])
		put(writer, SOL_IPV6, IPV6_HOPLIMIT, &origin->hops, sizeof(int));
	if (option[OPTION_RECVTCLASS])
		put(writer, SOL_IPV6, IPV6_TCLASS, &origin->traffic_class, sizeof(int));
}

static void put_parts(struct control_writer *writer, const struct socket *socket,
		      const struct incoming *incoming)
{
	const int *option = socket->options.value;
	struct timeval stamp = { incoming->stamp.tv_sec, incoming->stamp.tv_nsec / 1000 };
	struct ucred cred = incoming->origin.cred;
	const struct nl_pktinfo no_group = { 0 };

	cred.pid = pid_to_guest(cred.pid);
	if (socket->routed && option[OPTION_TIMESTAMP])
		put(writer, SOL_SOCKET, SCM_TIMESTAMP, &stamp, sizeof(stamp));
	if (socket->routed && option[OPTION_TIMESTAMPNS])
		put(writer, SOL_SOCKET, SCM_TIMESTAMPNS, &incoming->stamp, sizeof(incoming->stamp));
	if (socket->routed && socket_is_inet(socket))
		put_ip_parts(writer, option, &incoming->origin);
	if (option[OPTION_NETLINK_PKTINFO])
		put(writer, SOL_NETLINK, NETLINK_PKTINFO, &no_group, sizeof(no_group));
	if (incoming->has_cred)
		put(writer, SOL_SOCKET, SCM_CREDENTIALS, &cred, sizeof(cred));
	if (incoming->rights.count > 0)
		put(writer, SOL_SOCKET, SCM_RIGHTS, incoming->rights.fds,
		    incoming->rights.count * sizeof(int));
}

static bool passes_cred(const struct socket *socket)
{
	return socket->options.value[OPTION_PASSCRED] && !socket_is_inet(socket);
}

/* How much of the guest's control buffer is left for descriptors. */
static size_t room_for_rights(const struct receiving *receiving)
{
	const struct socket *socket = receiving->socket;
	const int *option = socket->options.value;
	bool stamped = socket->routed && (option[OPTION_TIMESTAMP] || option[OPTION_TIMESTAMPNS]);
	size_t used = (stamped + passes_cred(socket)) * PREFIX_SPACE;

	if (socket->family != AF_UNIX || receiving->header.control_length < used)
		return 0;
	return MIN(receiving->header.control_length - used, RIGHTS_SPACE);
}

/* The host reports the process that wrote to a connection, but with its real ids. */
static struct ucred virtual_cred(const struct socket *socket, pid_t pid)
{
	if (socket->earlier_sender && pid == getpid())
		pid = socket->earlier_sender;
	if (pid == socket->sender)
		return socket->sender_cred;

	const struct process *process = process_find(pid);
	const struct task *task = process ? process_any_task(process) : NULL;

	if (task)
		return (struct ucred){ pid, task->actor.cred->uid.real,
				       task->actor.cred->gid.real };
	return (struct ucred){ pid, socket->peer_cred.uid, socket->peer_cred.gid };
}

static void take_part(const struct socket *socket, const struct control_part *part,
		      struct incoming *incoming)
{
	struct ucred cred;

	if (part->type == SCM_TIMESTAMPNS && part->size == sizeof(incoming->stamp)) {
		memcpy(&incoming->stamp, part->data, part->size);
	} else if (part->type == SCM_CREDENTIALS && part->size == sizeof(cred)) {
		memcpy(&cred, part->data, part->size);
		incoming->origin.cred = cred.pid ? virtual_cred(socket, cred.pid) : cred;
		incoming->has_cred = true;
	} else if (part->type == SCM_RIGHTS && part->size <= sizeof(incoming->rights.fds)) {
		memcpy(incoming->rights.fds, part->data, part->size);
		incoming->rights.count = part->size / sizeof(int);
	}
}

/* All of this is the guest's word, which can deceive nobody but the guest. */
static int read_incoming(struct task *task, const struct receiving *receiving,
			 struct incoming *incoming)
{
	const struct socket *socket = receiving->socket;
	char control[PREFIX_SPACE + RIGHTS_SPACE];
	struct control_reader reader = { .data = control };
	struct scratch_message message;
	struct control_part part;
	guest_addr scratch = trap_scratch(&task->tracee);

	if (task_read(task, scratch, &message, sizeof(message)) < 0)
		return -EFAULT;
	reader.length = MIN(message.header.control_length, sizeof(control));
	if (receiving->host_control == SCRATCH_FIELD(scratch, control)) {
		reader.data = message.control;
		reader.length = MIN(reader.length, sizeof(message.control));
	} else if (task_read(task, receiving->host_control, control, reader.length) < 0) {
		return -EFAULT;
	}

	*incoming = (struct incoming){ .flags = message.header.flags };
	while (control_next(&reader, &part) > 0)
		take_part(socket, &part, incoming);

	if (!socket->routed) {
		if (socket->family == AF_UNIX && socket->peer.length > sizeof(sa_family_t))
			incoming->origin.from = socket->peer;
	} else if (incoming->stamp.tv_sec) {
		const struct origin *origin =
			origins_find(&socket->mailbox.origins, &incoming->stamp);

		if (origin)
			incoming->origin = *origin;
		incoming->has_cred = passes_cred(socket);
	}
	return 0;
}

static guest_addr header_address(const struct task *task, const struct receiving *receiving)
{
	return task->tracee.call.arg[1] + receiving->done * sizeof(struct guest_mmsghdr);
}

static int write_header(const struct task *task, const struct receiving *receiving,
			const struct incoming *incoming)
{
	struct guest_msghdr header = receiving->header;
	const struct address *from = &incoming->origin.from;
	struct control_writer writer = { .room = header.control ? header.control_length : 0 };
	size_t name_size = header.name ? MIN((size_t)header.name_length, from->length) : 0;
	int err = name_size ? task_write(task, header.name, from->bytes, name_size) : 0;

	put_parts(&writer, receiving->socket, incoming);
	if (err == 0 && writer.out.length > 0)
		err = task_write(task, header.control, writer.out.data, writer.out.length);

	if (header.name)
		header.name_length = (int)from->length;
	header.control_length = writer.out.length;
	header.flags = incoming->flags | (writer.truncated ? MSG_CTRUNC : 0);
	buf_free(&writer.out);
	return err < 0 ? err
		       : task_write(task, header_address(task, receiving), &header, sizeof(header));
}

static long receive_one(struct task *task, struct receiving *receiving);
static long receive_rest(struct task *task, struct receiving *receiving, long result);

static long report(struct task *task, struct receiving *receiving, long size)
{
	const struct syscall *call = &task->tracee.call;
	struct incoming incoming;
	int err = read_incoming(task, receiving, &incoming);

	if (err < 0)
		return err;
	if (incoming.origin.is_error) {
		receiving->skipping = receiving->flags & MSG_PEEK && !receiving->skipping;
		return receive_one(task, receiving);
	}
	if (call->nr != __NR_recvfrom)
		err = write_header(task, receiving, &incoming);
	else if (call->arg[4])
		err = task_write_address(task, call->arg[4], call->arg[5], &incoming.origin.from);
	return err < 0 ? err : size;
}

static long message_received(struct tracee *tracee, long result)
{
	struct task *task = task_of(tracee);
	struct receiving *receiving = tracee->waiter.state;

	return receive_rest(task, receiving, result < 0 ? result : report(task, receiving, result));
}

static int read_header(struct task *task, struct receiving *receiving)
{
	struct guest_msghdr *header = &receiving->header;

	if (task->tracee.call.nr == __NR_recvfrom) {
		header->iov = SCRATCH_FIELD(trap_scratch(&task->tracee), iov);
		header->iov_count = 1;
		return 0;
	}
	if (task_read(task, header_address(task, receiving), header, sizeof(*header)) < 0)
		return -EFAULT;
	return header->name && header->name_length < 0 ? -EINVAL : 0;
}

/* An error ends a batch, and is kept for the next call. */
static int pending_error(struct receiving *receiving)
{
	struct socket *socket = receiving->socket;

	if (socket->family == AF_UNIX || !socket->error || receiving->skipping)
		return 0;
	/* The message that announced it goes first, or it would wake the guest once more. */
	if (socket->routed && socket_is_inet(socket) && wire_unread(socket))
		return 0;
	return receiving->done > 0 ? socket->error : socket_take_error(socket);
}

static long receive_one(struct task *task, struct receiving *receiving)
{
	const struct syscall *call = &task->tracee.call;
	const struct socket *socket = receiving->socket;
	int flags = receiving->flags & ~MSG_WAITFORONE;
	int err = pending_error(receiving);

	if (err == 0)
		err = read_header(task, receiving);
	if (err < 0)
		return err;

	size_t prefix = socket->routed || passes_cred(socket) ? PREFIX_SPACE : 0;
	struct scratch_message message = {
		.header.iov = receiving->header.iov,
		.header.iov_count = receiving->header.iov_count,
		.header.control = SCRATCH_FIELD(trap_scratch(&task->tracee), control),
		.header.control_length = prefix + room_for_rights(receiving),
		.iov = { call->arg[1], call->arg[2] },
	};

	if (message.header.control_length > sizeof(message.control)) {
		message.header.control = receiving->header.control;
		message.header.control_length =
			MIN(message.header.control_length, receiving->header.control_length);
	}
	receiving->host_control = message.header.control;
	if (receiving->skipping)
		flags &= ~MSG_PEEK;
	if (receiving->done > 0 && receiving->flags & MSG_WAITFORONE)
		flags |= MSG_DONTWAIT;
	return substitute_message(task, __NR_recvmsg, &message, flags, message_received);
}

/* As on Linux, the timeout is looked at only between messages, and what is left is reported. */
static bool has_time_left(const struct task *task, const struct receiving *receiving)
{
	if (!receiving->deadline)
		return true;

	int64_t left = MAX(receiving->deadline - monotonic_ns(), 0);
	struct timespec time = { left / NS_PER_SEC, left % NS_PER_SEC };

	return task_write(task, task->tracee.call.arg[4], &time, sizeof(time)) == 0 && left > 0;
}

/* Goes on from the `result` of receiving one message. */
static long receive_rest(struct task *task, struct receiving *receiving, long result)
{
	if (task->tracee.call.nr == __NR_recvmmsg && result >= 0) {
		guest_addr at = header_address(task, receiving);
		uint32_t length = result;

		result = task_write(task, at + offsetof(struct guest_mmsghdr, length), &length,
				    sizeof(length));
		receiving->done += result == 0;
		if (result == 0 && has_time_left(task, receiving) &&
		    receiving->done < receiving->count)
			result = receive_one(task, receiving);
	}
	return receiving->done > 0 && result != -EDEFERRED ? (long)receiving->done : result;
}

/* Why a socket that has no connection cannot receive, or 0 if it can wait for one. */
static int check_connection(struct socket *socket)
{
	if (socket->routed || socket->state == SOCKET_CONNECTED ||
	    socket->state == SOCKET_CONNECTING)
		return 0;
	if (socket->error)
		return socket_take_error(socket);
	return socket->family == AF_UNIX && socket->type == SOCK_STREAM ? -EINVAL : -ENOTCONN;
}

/* Whether the host would give the guest just what it expects. */
static bool is_plain(const struct task *task, const struct socket *socket)
{
	const struct syscall *call = &task->tracee.call;
	bool named = socket->family == AF_UNIX && socket->peer.length > sizeof(sa_family_t);
	struct guest_msghdr header;

	if (socket->routed)
		return false;
	if (call->nr == __NR_recvfrom)
		return !named || !call->arg[4];
	if (passes_cred(socket))
		return false;
	if (call->nr == __NR_recvmmsg || !named)
		return !named;
	return task_read(task, call->arg[1], &header, sizeof(header)) < 0 || !header.name;
}

static long receive_messages(struct task *task, int flags, unsigned int count, int64_t deadline)
{
	autosocket struct socket *socket = NULL;
	int err = task_socket(task, &socket);

	if (err < 0)
		return err;
	if (flags & MSG_ERRQUEUE && socket_is_inet(socket))
		return -EAGAIN;
	err = check_connection(socket);
	if (err < 0 || count == 0)
		return err;
	if (is_plain(task, socket))
		return trap_continue(&task->tracee, TRAP_MAY_BLOCK);
	if (socket->routed)
		wire_catch_up();

	struct receiving *receiving = xcalloc(1, sizeof(*receiving));

	*receiving = (struct receiving){
		.socket = take_ptr(&socket),
		.flags = flags,
		.count = count,
		.deadline = deadline,
	};
	waiter_keep(&task->tracee.waiter, receiving, drop_receiving);
	return receive_one(task, receiving);
}

long sys_recvfrom(struct task *task, const struct syscall *call)
{
	return receive_messages(task, int_arg(call, 3), 1, 0);
}

long sys_recvmsg(struct task *task, const struct syscall *call)
{
	return receive_messages(task, int_arg(call, 2), 1, 0);
}

long sys_recvmmsg(struct task *task, const struct syscall *call)
{
	struct timespec timeout;
	int64_t deadline = 0;

	if (call->arg[4]) {
		if (task_read(task, call->arg[4], &timeout, sizeof(timeout)) < 0)
			return -EFAULT;
		if (timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= NS_PER_SEC)
			return -EINVAL;
		deadline = monotonic_ns() + MIN(timeout.tv_sec, INT32_MAX) * NS_PER_SEC +
			   timeout.tv_nsec;
	}
	return receive_messages(task, int_arg(call, 3), MIN((unsigned int)call->arg[2], MAX_VECTOR),
				deadline);
}
