#include "sentry/checkpoint/sockets/record.h"

#include "net/trunk.h"

#define US_PER_SEC 1000000

_Static_assert(sizeof(struct socket_record) == 15 * sizeof(uint32_t), "it is stored as it is");

void record_write_pid(struct buf *out, pid_t pid)
{
	buf_put_u32(out, (uint32_t)pid_to_guest(pid));
}

pid_t record_read_pid(struct reader *fields)
{
	const uint32_t pid = reader_u32(fields);

	fields->failed |= pid >= GUEST_PID_LIMIT;
	return fields->failed ? 0 : pid_to_host((pid_t)pid);
}

static void write_cred(struct buf *out, const struct ucred *cred)
{
	record_write_pid(out, cred->pid);
	buf_put_u32(out, cred->uid);
	buf_put_u32(out, cred->gid);
}

static struct ucred read_cred(struct reader *fields)
{
	struct ucred cred = { .pid = record_read_pid(fields) };

	cred.uid = reader_u32(fields);
	cred.gid = reader_u32(fields);
	return cred;
}

static void write_address(struct buf *out, const struct address *address)
{
	buf_put_u32(out, address->length);
	buf_append(out, address->bytes, address->length);
}

static bool is_of_family(const struct address *address, int family)
{
	const socklen_t least = address_unbound(family).length;
	/* A path that fills sun_path is followed by a NUL. */
	const socklen_t most = family == AF_UNIX ? sizeof(address->un) + 1 : least;

	return address->family == family && address->length >= least && address->length <= most;
}

static struct address read_address(struct reader *fields, int family, bool may_be_empty)
{
	struct address address = { .bytes = { 0 } };
	const uint32_t length = reader_u32(fields);
	const void *bytes = reader_bytes(fields, length);

	if (bytes && length <= sizeof(address.bytes)) {
		address.length = length;
		memcpy(address.bytes, bytes, length);
	}
	if (is_of_family(&address, family) || (may_be_empty && length == 0))
		return address;
	fields->failed = true;
	return address_unbound(family);
}

void record_write_origin(struct buf *out, const struct origin *origin)
{
	write_address(out, &origin->from);
	write_cred(out, &origin->cred);
	buf_append(out, &origin->to, sizeof(origin->to));
	buf_put_u32(out, (uint32_t)origin->hops);
	buf_put_u32(out, (uint32_t)origin->traffic_class);
	buf_put_u32(out, origin->is_error);
}

struct origin record_read_origin(struct reader *fields, int family)
{
	struct origin origin = { .from = read_address(fields, family, true) };

	origin.cred = read_cred(fields);

	const void *to = reader_bytes(fields, sizeof(origin.to));
	if (to)
		memcpy(&origin.to, to, sizeof(origin.to));
	origin.hops = (int)reader_u32(fields);
	origin.traffic_class = (int)reader_u32(fields);
	origin.is_error = reader_u32(fields);
	return origin;
}

static void write_timeout(struct buf *out, const struct timeval *timeout)
{
	buf_put_u64(out, (uint64_t)timeout->tv_sec);
	buf_put_u32(out, (uint32_t)timeout->tv_usec);
}

static struct timeval read_timeout(struct reader *fields)
{
	struct timeval timeout = { .tv_sec = (time_t)reader_u64(fields) };

	timeout.tv_usec = reader_u32(fields);
	fields->failed |= timeout.tv_usec >= US_PER_SEC;
	return timeout;
}

static uint32_t field_flags(const struct socket *socket)
{
	return (socket->stream.unreported ? SOCKET_UNREPORTED : 0) |
	       (socket->stream.relayed ? SOCKET_RELAYED : 0) |
	       (socket->stream.writes_fail ? SOCKET_WRITES_FAIL : 0) |
	       (socket->stream.accepts_nonblocking ? SOCKET_ACCEPTS_NONBLOCKING : 0) |
	       (socket->mailbox.send_shut ? SOCKET_SEND_SHUT : 0) |
	       (socket->mailbox.half_shut ? SOCKET_HALF_SHUT : 0) |
	       (socket->options.bound_to_device ? SOCKET_BOUND_TO_DEVICE : 0);
}

static void set_field_flags(struct socket *socket, uint32_t flags)
{
	socket->stream.unreported = flags & SOCKET_UNREPORTED;
	socket->stream.relayed = flags & SOCKET_RELAYED;
	socket->stream.writes_fail = flags & SOCKET_WRITES_FAIL;
	socket->stream.accepts_nonblocking = flags & SOCKET_ACCEPTS_NONBLOCKING;
	socket->mailbox.send_shut = flags & SOCKET_SEND_SHUT;
	socket->mailbox.half_shut = flags & SOCKET_HALF_SHUT;
	socket->options.bound_to_device = flags & SOCKET_BOUND_TO_DEVICE;
}

void record_write(struct buf *out, const struct socket_record *record, const char *path,
		  const struct socket *socket)
{
	struct socket_record head = *record;

	head.flags |= field_flags(socket);
	buf_append(out, &head, sizeof(head));
	buf_put_string(out, path);
	buf_put_u32(out, socket->node.attr.uid);
	buf_put_u32(out, socket->node.attr.gid);
	buf_put_u32(out, socket->node.attr.mode & ALLPERMS);
	write_address(out, &socket->local);
	write_address(out, &socket->peer);
	buf_put_endpoint(out, &socket->requested);
	write_cred(out, &socket->cred);
	write_cred(out, &socket->peer_cred);
	write_cred(out, &socket->sender_cred);
	record_write_pid(out, socket->sender);
	write_timeout(out, &socket->options.receive_timeout);
	write_timeout(out, &socket->options.send_timeout);
	buf_put_u32(out, (uint32_t)socket->options.linger.l_onoff);
	buf_put_u32(out, (uint32_t)socket->options.linger.l_linger);
	options_write_numbers(socket, out);
}

static bool can_play_role(const struct socket_record *record)
{
	const bool stream = record->type == SOCK_STREAM || record->type == SOCK_SEQPACKET;

	switch (record->role) {
	case ROLE_ROUTED:
		return !stream;
	case ROLE_CONNECTED:
		return stream || record->family == AF_UNIX;
	case ROLE_WAITING:
		return stream && record->family != AF_UNIX;
	case ROLE_SPENT:
		return true;
	default:
		return stream && record->role < ROLE_COUNT;
	}
}

static bool has_fitting_ties(const struct socket_record *record)
{
	const bool unaccepted = record->role == ROLE_QUEUED || record->role == ROLE_WAITING;

	if (record->partner && (!role_is_connected(record->role) || record->flags & SOCKET_RESET))
		return false;
	if (record->target && (record->role != ROLE_ROUTED || record->family != AF_UNIX))
		return false;
	return unaccepted == (record->listener != 0);
}

int record_read_head(struct reader *fields, struct socket_record *record, const char **path)
{
	const void *head = reader_bytes(fields, sizeof(*record));

	*path = reader_string(fields);
	if (!head || fields->failed)
		return -EBADMSG;
	memcpy(record, head, sizeof(*record));
	/* The higher numbers mean more than an error to the handlers. */
	if (record->flags & ~SOCKET_ALL_FLAGS || record->error >= ERESTARTSYS)
		return -EBADMSG;
	if (!socket_kind_exists(record->family, record->type, record->protocol))
		return -EBADMSG;
	return can_play_role(record) && has_fitting_ties(record) ? 0 : -EBADMSG;
}

int record_read_socket(struct reader *fields, const struct socket_record *record,
		       struct socket *socket)
{
	set_field_flags(socket, record->flags);
	socket->error = -(int)record->error;
	socket->node.attr.uid = reader_u32(fields);
	socket->node.attr.gid = reader_u32(fields);
	socket->node.attr.mode = S_IFSOCK | (reader_u32(fields) & ALLPERMS);
	socket->local = read_address(fields, socket->family, false);
	socket->peer = read_address(fields, socket->family, false);
	socket->requested = reader_endpoint(fields);
	socket->cred = read_cred(fields);
	socket->peer_cred = read_cred(fields);
	socket->sender_cred = read_cred(fields);
	socket->sender = record_read_pid(fields);
	socket->options.receive_timeout = read_timeout(fields);
	socket->options.send_timeout = read_timeout(fields);
	socket->options.linger.l_onoff = reader_u32(fields) != 0;
	socket->options.linger.l_linger = (int)reader_u32(fields);
	return options_read_numbers(socket, fields);
}
