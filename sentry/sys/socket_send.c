/*
 * sendto(), sendmsg() and sendmmsg().
 *
 * On a connection the host does the sending. It is harmless with any header, since a pair ignores
 * or refuses addresses; the sentry looks only to keep up appearances. A routed datagram is copied
 * out of the guest and delivered by the sentry.
 */
#include "sentry/sys/socket.h"

#include "net/datagram.h"
#include "platform/procfs.h"
#include "sentry/handlers.h"

#define MAX_CONTROL 20480

struct outgoing {
	struct guest_msghdr header;
	struct guest_iovec buffer; /* of sendto(), which has no vector */
	struct address to;
	struct datagram datagram;
	struct in6_addr source;
	bool has_cred;
	/* The guest's numbers, and the stretch of its control data that holds them. */
	struct rights rights;
	size_t rights_start, rights_end;
};

struct sending {
	struct socket *socket;
	int flags;
	unsigned int done, count;
	struct outgoing message;
	struct parcel parcel;
};

static void drop_sending(void *state)
{
	struct sending *sending = state;

	parcel_drop(&sending->parcel);
	socket_put(sending->socket);
	free(sending);
}

static int take_rights(struct outgoing *message, const struct control_part *part)
{
	size_t count = part->size / sizeof(int);

	if (count > MAX_RIGHTS - message->rights.count)
		return -EINVAL;
	if (message->rights.count == 0)
		message->rights_start = part->offset;
	message->rights_end = part->offset + CMSG_LEN(part->size);
	memcpy(message->rights.fds + message->rights.count, part->data, count * sizeof(int));
	message->rights.count += count;
	return 0;
}

static bool is_one_of(const struct ids *ids, uint32_t id)
{
	return id == ids->real || id == ids->effective || id == ids->saved;
}

static int take_cred(const struct task *task, struct outgoing *message,
		     const struct control_part *part)
{
	const struct cred *own = task->actor.cred;
	struct ucred cred;

	if (part->size != sizeof(cred))
		return -EINVAL;
	memcpy(&cred, part->data, sizeof(cred));
	cred.pid = pid_to_host(cred.pid);
	if (cred.uid == (uid_t)-1 || cred.gid == (gid_t)-1)
		return -EINVAL;
	if ((cred.pid != task->actor.pid && !cred_capable(own, CAP_SYS_ADMIN)) ||
	    (!is_one_of(&own->uid, cred.uid) && !cred_capable(own, CAP_SETUID)) ||
	    (!is_one_of(&own->gid, cred.gid) && !cred_capable(own, CAP_SETGID)))
		return -EPERM;
	if (!process_find(cred.pid))
		return -ESRCH;
	message->datagram.cred = cred;
	message->has_cred = true;
	return 0;
}

static int take_byte(int *out, const struct control_part *part)
{
	int value;

	/* Only IP_TOS may be given as a byte. */
	if (part->size == 1 && part->level == SOL_IP && part->type == IP_TOS)
		value = *(const uint8_t *)part->data;
	else if (part->size == sizeof(value))
		memcpy(&value, part->data, sizeof(value));
	else
		return -EINVAL;
	*out = value;
	return value >= -1 && value <= UINT8_MAX ? 0 : -EINVAL;
}

static int take_source(struct outgoing *message, const struct control_part *part)
{
	struct in_pktinfo v4;
	struct in6_pktinfo v6;

	if (part->level == SOL_IP && part->size == sizeof(v4)) {
		memcpy(&v4, part->data, sizeof(v4));
		message->source = ip_from_v4(v4.ipi_spec_dst);
	} else if (part->level == SOL_IPV6 && part->size >= sizeof(v6)) {
		memcpy(&v6, part->data, sizeof(v6));
		message->source = v6.ipi6_addr;
	} else {
		return -EINVAL;
	}
	message->datagram.source = &message->source;
	return 0;
}

static int take_ip_part(struct outgoing *message, const struct control_part *part)
{
	bool v4 = part->level == SOL_IP;

	if (part->type == (v4 ? IP_TTL : IPV6_HOPLIMIT))
		return take_byte(&message->datagram.hops, part);
	if (part->type == (v4 ? IP_TOS : IPV6_TCLASS))
		return take_byte(&message->datagram.traffic_class, part);
	if (part->type == (v4 ? IP_PKTINFO : IPV6_PKTINFO))
		return take_source(message, part);
	return -EINVAL;
}

static int take_part(const struct task *task, const struct socket *socket, struct outgoing *message,
		     const struct control_part *part)
{
	if (part->level == SOL_SOCKET) {
		if (part->type != SCM_RIGHTS && part->type != SCM_CREDENTIALS)
			return -EINVAL;
		if (socket->family != AF_UNIX)
			return 0;
		if (part->type == SCM_RIGHTS)
			return take_rights(message, part);
		return take_cred(task, message, part);
	}
	if (!socket->routed || !socket_is_inet(socket))
		return 0;
	if (part->level == SOL_IP || (part->level == SOL_IPV6 && socket->family == AF_INET6))
		return take_ip_part(message, part);
	/* Segmentation is not offered, and must not be taken for done. */
	return part->level == IPPROTO_UDP ? -EINVAL : 0;
}

static int read_control(const struct task *task, const struct socket *socket,
			struct outgoing *message)
{
	static char control[MAX_CONTROL];
	struct control_reader reader = { .data = control,
					 .length = message->header.control_length };
	struct control_part part;
	int result;

	if (reader.length > sizeof(control))
		return -ENOBUFS;
	if (reader.length > 0 &&
	    task_read(task, message->header.control, control, reader.length) < 0)
		return -EFAULT;
	while ((result = control_next(&reader, &part)) > 0) {
		result = take_part(task, socket, message, &part);
		if (result < 0)
			break;
	}
	return result;
}

/* Reads all of the next message but its data. */
static int read_message(const struct task *task, struct sending *sending)
{
	const struct syscall *call = &task->tracee.call;
	const struct cred *cred = task->actor.cred;
	struct outgoing *message = &sending->message;
	struct guest_msghdr *header = &message->header;

	*message = (struct outgoing){
		.datagram.cred = { task->actor.pid, cred->uid.real, cred->gid.real },
		.datagram.hops = -1,
		.datagram.traffic_class = -1,
	};
	if (call->nr == __NR_sendto) {
		message->buffer = (struct guest_iovec){ call->arg[1], call->arg[2] };
		return task_read_address(task, call->arg[4], int_arg(call, 5), &message->to);
	}

	guest_addr at = call->arg[1] + sending->done * sizeof(struct guest_mmsghdr);
	int err = task_read(task, at, header, sizeof(*header));

	if (err == 0 && header->name)
		err = task_read_address(task, header->name,
					MIN(header->name_length, (int)sizeof(message->to.bytes)),
					&message->to);
	if (err == 0 && header->iov_count > MAX_VECTOR)
		err = -EMSGSIZE;
	return err < 0 ? err : read_control(task, sending->socket, message);
}

static int read_data(const struct task *task, struct outgoing *message)
{
	static struct guest_iovec pieces[MAX_VECTOR];
	static char data[MAX_DATAGRAM];
	size_t count = message->header.iov_count, size = 0;

	if (task->tracee.call.nr == __NR_sendto)
		pieces[count++] = message->buffer;
	else if (count > 0 &&
		 task_read(task, message->header.iov, pieces, count * sizeof(*pieces)) < 0)
		return -EFAULT;

	for (size_t i = 0; i < count; i++) {
		size_t length = pieces[i].length;

		if (length > sizeof(data) - size)
			return length > SSIZE_MAX ? -EINVAL : -EMSGSIZE;
		if (length > 0 && task_read(task, pieces[i].base, data + size, length) < 0)
			return -EFAULT;
		size += length;
	}
	message->datagram.data = data;
	message->datagram.size = size;
	return 0;
}

static long send_rest(struct task *task, struct sending *sending, long result);

static long message_sent(struct tracee *tracee, long result)
{
	return send_rest(task_of(tracee), tracee->waiter.state, result);
}

/* A call that has sent something must not sleep: a signal would make it start over. */
static bool may_sleep(const struct task *task, const struct sending *sending)
{
	return sending->done == 0 && !(sending->flags & MSG_DONTWAIT) &&
	       !task_socket_nonblocking(task);
}

static long deliver(struct task *task, struct sending *sending)
{
	struct outgoing *message = &sending->message;
	const struct address *to = message->to.length ? &message->to : NULL;
	int err = read_data(task, message);

	if (err == 0)
		err = datagram_send(sending->socket, &task->actor, to, &message->datagram, true);
	if (err == -EAGAIN && may_sleep(task, sending))
		err = datagram_send(sending->socket, &task->actor, to, &message->datagram, false);
	return err < 0 ? err : (long)message->datagram.size;
}

static int flush(struct task *task, struct sending *sending)
{
	int err = datagram_flush(sending->socket, &task->actor, true);

	if (err == -EAGAIN && may_sleep(task, sending))
		err = datagram_flush(sending->socket, &task->actor, false);
	return err;
}

static long parcel_sent(struct tracee *tracee, long result)
{
	struct task *task = task_of(tracee);
	struct sending *sending = tracee->waiter.state;

	if (result >= 0)
		result = flush(task, sending);
	if (result >= 0 && sending->parcel.rights.count != sending->message.rights.count)
		result = -ETOOMANYREFS;
	if (result >= 0) {
		sending->message.datagram.rights = &sending->parcel.rights;
		result = deliver(task, sending);
	}
	parcel_drop(&sending->parcel);
	return send_rest(task, sending, result);
}

/* A header whose only control data is the descriptors of `message`. */
static struct guest_msghdr header_with_rights(const struct outgoing *message, guest_addr iov,
					      size_t iov_count)
{
	return (struct guest_msghdr){
		.iov = iov,
		.iov_count = iov_count,
		.control = message->header.control + message->rights_start,
		.control_length = message->rights_end - message->rights_start,
	};
}

static long send_parcel(struct task *task, struct sending *sending)
{
	guest_addr scratch = trap_scratch(&task->tracee);

	if (!sending->socket->routed)
		return -EOPNOTSUPP;
	parcel_expect(sending->socket, &sending->parcel);

	struct scratch_message carrier = {
		.header = header_with_rights(&sending->message, SCRATCH_FIELD(scratch, iov), 1),
		.iov = { SCRATCH_FIELD(scratch, word), sizeof(carrier.word) },
		.word = sending->parcel.ticket,
	};

	return substitute_message(task, __NR_sendmsg, &carrier, MSG_DONTWAIT | MSG_NOSIGNAL,
				  parcel_sent);
}

static long send_routed(struct task *task, struct sending *sending)
{
	if (sending->flags & MSG_OOB)
		return -EOPNOTSUPP;
	wire_catch_up();

	int err = flush(task, sending);
	if (err < 0)
		return err;
	return sending->message.rights.count > 0 ? send_parcel(task, sending)
						 : deliver(task, sending);
}

/* Tells the receiving socket what is on its way. */
static void announce(const struct task *task, struct socket *to, const struct outgoing *message)
{
	struct inode_id ids[MAX_RIGHTS];
	size_t count = 0;
	struct stat st;

	to->sender = task->actor.pid;
	to->sender_cred = message->datagram.cred;
	for (size_t i = 0; i < message->rights.count; i++)
		if (procfs_stat_fd(task->tracee.tid, message->rights.fds[i], &st) == 0)
			ids[count++] = (struct inode_id){ st.st_dev, st.st_ino };
	parked_add(&to->parked, ids, count);
}

static long send_connected(struct task *task, struct sending *sending)
{
	const struct outgoing *message = &sending->message;
	const struct syscall *call = &task->tracee.call;
	struct socket *socket = sending->socket;
	bool tcp = socket_is_tcp(socket);

	if (!tcp && message->to.length && socket->type == SOCK_STREAM)
		return -EISCONN;
	if (socket->partner)
		announce(task, socket->partner, message);

	if (call->nr == __NR_sendto) {
		struct syscall send =
			SYSCALL(sendto, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);

		return trap_substitute(&task->tracee, send, TRAP_MAY_BLOCK, NULL);
	}

	/* The host would check credentials against the real ids, and TCP ignores the rest. */
	bool rewrite =
		tcp ? message->to.length || message->header.control_length : message->has_cred;

	if (call->nr == __NR_sendmsg && !rewrite)
		return trap_continue(&task->tracee, TRAP_MAY_BLOCK);

	struct scratch_message plain = {
		.header =
			header_with_rights(message, message->header.iov, message->header.iov_count),
	};

	return substitute_message(task, __NR_sendmsg, &plain, sending->flags, message_sent);
}

static long send_unconnected(const struct sending *sending)
{
	struct socket *socket = sending->socket;

	if (!socket_is_tcp(socket))
		return sending->message.to.length && socket->type == SOCK_STREAM ? -EOPNOTSUPP
										 : -ENOTCONN;
	if (sending->flags & MSG_FASTOPEN)
		return -EOPNOTSUPP;
	if (socket->state == SOCKET_CONNECTING)
		return -EAGAIN;
	return socket->error ? socket_take_error(socket) : -EPIPE;
}

static long send_one(struct task *task, struct sending *sending)
{
	const struct socket *socket = sending->socket;
	int err = read_message(task, sending);

	if (err < 0)
		return err;
	if (socket->routed || (socket->type == SOCK_DGRAM && sending->message.to.length))
		return send_routed(task, sending);
	if (socket->state != SOCKET_CONNECTED)
		return send_unconnected(sending);
	return send_connected(task, sending);
}

/* Goes on from the `result` of sending one message. */
static long send_rest(struct task *task, struct sending *sending, long result)
{
	const struct syscall *call = &task->tracee.call;

	while (call->nr == __NR_sendmmsg && result >= 0) {
		guest_addr at = call->arg[1] + sending->done * sizeof(struct guest_mmsghdr);
		uint32_t length = result;

		result = task_write(task, at + offsetof(struct guest_mmsghdr, length), &length,
				    sizeof(length));
		if (result < 0 || ++sending->done == sending->count)
			break;
		result = send_one(task, sending);
	}
	return sending->done > 0 && result != -EDEFERRED ? (long)sending->done : result;
}

static long send_messages(struct task *task, int flags, unsigned int count)
{
	struct socket *socket;
	int err = task_socket(task, &socket);

	if (err < 0)
		return err;

	struct sending *sending = xcalloc(1, sizeof(*sending));

	sending->socket = socket;
	sending->flags = flags;
	sending->count = count;
	waiter_keep(&task->tracee.waiter, sending, drop_sending);
	return count ? send_rest(task, sending, send_one(task, sending)) : 0;
}

long sys_sendto(struct task *task, const struct syscall *call)
{
	return send_messages(task, int_arg(call, 3), 1);
}

long sys_sendmsg(struct task *task, const struct syscall *call)
{
	return send_messages(task, int_arg(call, 2), 1);
}

long sys_sendmmsg(struct task *task, const struct syscall *call)
{
	return send_messages(task, int_arg(call, 3), MIN((unsigned int)call->arg[2], MAX_VECTOR));
}
