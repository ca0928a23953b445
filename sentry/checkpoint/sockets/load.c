/*
 * Restoring sockets. Each gets a new pair, of which the sentry has both ends while the data comes.
 * After the last part they are shut, closed and tied to one another as the records say.
 */
#include "net/datagram.h"
#include "net/egress.h"
#include "net/name.h"
#include "net/stand_ins.h"
#include "net/stream.h"
#include "net/unread.h"
#include "sentry/checkpoint/sockets/record.h"

#include <sys/ioctl.h>

/* No guest can set a larger buffer either: the host cuts it to net.core.wmem_max. */
#define LARGEST_BUFFER (INT_MAX / 2)

struct entry {
	struct socket_record record;
	struct socket *socket; /* with a reference */
	int end;               /* the host socket that it stands for */
	int far_end;           /* the pair's other end, unless that is a wire or a partner's */
};

static struct {
	struct entry *entries;
	size_t count, capacity;
	bool ended;
} loading;

static struct entry *entry_at(uint32_t place)
{
	return place > 0 && place <= loading.count ? &loading.entries[place - 1] : NULL;
}

static uint32_t place_of(const struct entry *entry)
{
	return (uint32_t)(entry - loading.entries) + 1;
}

static struct entry *add(const struct socket_record *record)
{
	if (loading.count == loading.capacity) {
		loading.capacity = loading.capacity * 2 + 1;
		loading.entries =
			xreallocarray(loading.entries, loading.capacity, sizeof(struct entry));
	}
	loading.entries[loading.count] = (struct entry){ *record, .end = -1, .far_end = -1 };
	return &loading.entries[loading.count++];
}

static bool are_alike(const struct socket_record *a, const struct socket_record *b)
{
	return a->type == b->type && (a->family == AF_UNIX) == (b->family == AF_UNIX);
}

static bool are_partners(const struct entry *a, const struct entry *b)
{
	return a != b && a->record.partner == place_of(b) && b->record.partner == place_of(a) &&
	       are_alike(&a->record, &b->record) && !(a->record.listener && b->record.listener);
}

static int open_ends(struct entry *entry)
{
	const struct socket_record *record = &entry->record;
	struct entry *partner = entry_at(record->partner);

	if (partner && !are_partners(entry, partner))
		return -EBADMSG;
	if (partner)
		entry->end = take_fd(&partner->far_end);
	else if (role_has_wire(record->role))
		entry->end = wire_open(record->type, SOCK_NONBLOCK, &entry->far_end);
	else
		entry->end = pair_open(record->type, SOCK_NONBLOCK, &entry->far_end);
	return MIN(entry->end, 0);
}

static int take_up_wire(struct entry *entry)
{
	const struct socket_record *record = &entry->record;
	struct socket *socket = entry->socket;
	const int err = socket_attach(socket, take_fd(&entry->far_end), entry->end);

	if (err < 0)
		return err;
	if (record->role == ROLE_LISTENING)
		stream_restore_listener(socket, record->backlog);
	if (record->role == ROLE_ROUTED) {
		socket->mailbox.half_shut = record->flags & SOCKET_HALF_SHUT;
		if (record->flags & (SOCKET_AIMED | SOCKET_CUT_OFF))
			socket->state =
				record->flags & SOCKET_AIMED ? SOCKET_CONNECTED : SOCKET_SPENT;
	}
	return set_int_option(socket->wire, SO_SNDBUF, LARGEST_BUFFER);
}

static int take_up_role(struct entry *entry)
{
	struct socket *socket = entry->socket;

	if (role_has_wire(entry->record.role))
		return take_up_wire(entry);
	socket->state = entry->record.role == ROLE_SPENT ? SOCKET_SPENT : SOCKET_CONNECTED;
	socket->routed = socket->state == SOCKET_SPENT && !socket_is_stream(socket);
	options_apply(socket, entry->end);
	return entry->far_end < 0 ? 0 : set_int_option(entry->far_end, SO_SNDBUF, LARGEST_BUFFER);
}

static int take_up_name(struct loader *loader, struct socket *socket, const char *text)
{
	autonode struct node *node = NULL;
	struct guest_path path;

	if (!text[0])
		return name_restore(socket, NULL) < 0 ? -EBADMSG : 0;
	if (text[0] != '/' || guest_path_set(&path, text) < 0)
		return -EBADMSG;

	int err = vfs_lookup(loader->actor, &path, WALK_NO_SYMLINKS, &node);

	if (err == 0)
		err = name_restore(socket, node);
	if (err < 0 && err != -EINVAL)
		return state_refuse(&loader->why,
				    "the socket %s cannot be bound again (%s); restore with the "
				    "same shares, and leave that file in place",
				    text, strerror(-err));
	return err < 0 ? -EBADMSG : 0;
}

static int load_socket(struct loader *loader, struct reader *payload)
{
	struct socket_record record;
	const char *path;
	int err = record_read_head(payload, &record, &path);

	if (err < 0)
		return err;

	struct entry *entry = add(&record);

	err = open_ends(entry);
	if (err == 0)
		err = socket_new(record.family, record.type, record.protocol, entry->end,
				 &entry->socket);
	if (err == 0)
		err = record_read_socket(payload, &record, entry->socket);
	if (err == 0)
		err = take_up_role(entry);
	if (err == 0)
		err = set_int_option(entry->end, SO_SNDBUF, LARGEST_BUFFER);
	if (err == 0 && record.flags & SOCKET_NAMED)
		err = take_up_name(loader, entry->socket, path);
	return err;
}

static int send_message(int from, const struct reader *data)
{
	return MIN(check_long(send(from, data->next, data->left, MSG_NOSIGNAL)), 0);
}

static int load_connection_data(const struct entry *entry, struct reader *payload)
{
	const struct entry *partner = entry_at(entry->record.partner);
	const int from = partner ? partner->end : entry->far_end;

	entry->socket->earlier_sender = record_read_pid(payload);
	if (payload->failed || !role_is_connected(entry->record.role) ||
	    (entry->record.partner && !partner))
		return -EBADMSG;
	if (partner && !are_partners(entry, partner))
		return -EBADMSG;
	if (entry->record.type == SOCK_STREAM)
		return unread_put_back(from, payload->next, payload->left);
	return send_message(from, payload);
}

static int load_datagram(const struct entry *entry, struct reader *payload)
{
	const struct origin origin = record_read_origin(payload, entry->record.family);

	if (payload->failed || payload->left > MAX_DATAGRAM)
		return -EBADMSG;
	return datagram_deliver(entry->socket, &origin, payload->next, payload->left, NULL);
}

static int load_data(uint32_t kind, struct reader *payload)
{
	const struct entry *entry = entry_at(reader_u32(payload));

	if (!entry)
		return -EBADMSG;
	if (kind == PART_SOCKET_DATA)
		return load_connection_data(entry, payload);
	if (entry->record.role != ROLE_ROUTED)
		return -EBADMSG;
	if (kind == PART_SOCKET_DATAGRAM)
		return load_datagram(entry, payload);
	return entry->record.target ? send_message(entry->end, payload) : -EBADMSG;
}

/* An end that closes with data unread leaves the other a pending ECONNRESET. */
static int close_far_end(struct entry *entry)
{
	const int err = entry->far_end >= 0 && entry->record.flags & SOCKET_RESET
				? check((int)send(entry->end, "", 1, MSG_NOSIGNAL))
				: 0;

	close_fd(&entry->far_end);
	return MIN(err, 0);
}

static int set_up_ends(struct entry *entry)
{
	const struct socket_record *record = &entry->record;
	const int end = entry->end, wire = entry->socket->wire;
	const int err = close_far_end(entry);

	if (err < 0)
		return err;
	/* The host doubles what it is given. */
	set_int_option(end, SO_SNDBUF, record->send_buffer / 2);
	set_int_option(end, SO_RCVBUF, record->receive_buffer / 2);
	set_int_option(end, SO_PEEK_OFF, record->peek_offset);
	if (wire >= 0)
		set_int_option(wire, SO_SNDBUF, record->wire_buffer / 2);
	if (record->flags & SOCKET_END_SHUT && (record->partner || record->role == ROLE_ROUTED))
		shutdown(end, SHUT_RD);
	if (record->flags & SOCKET_WIRE_SHUT && record->role == ROLE_ROUTED)
		shutdown(wire, SHUT_RD);
	return check(ioctl(end, FIONBIO, &(int){ 0 }));
}

static int tie_to_peer(struct entry *entry)
{
	const struct socket_record *record = &entry->record;
	const struct entry *partner = entry_at(record->partner), *target = entry_at(record->target);

	if (record->partner && !(partner && are_partners(entry, partner)))
		return -EBADMSG;
	if (record->target &&
	    !(target && target->record.role == ROLE_ROUTED && target->record.family == AF_UNIX))
		return -EBADMSG;
	if (partner)
		entry->socket->partner = partner->socket;
	if (target)
		datagram_aim(entry->socket, target->socket);
	return 0;
}

static int tie_to_holder(struct entry *entry)
{
	const struct socket_record *record = &entry->record;
	const struct entry *listener = entry_at(record->listener);

	if (!record->listener) {
		handle_hold(&entry->socket->handle);
		return 0;
	}
	if (!listener || listener->socket->state != SOCKET_LISTENING ||
	    listener->record.family != record->family || listener->record.type != record->type)
		return -EBADMSG;

	autoclose int end = take_fd(&entry->end);

	if (record->role == ROLE_QUEUED)
		return stream_restore_queued(listener->socket, entry->socket, end);
	return stream_restore_waiting(listener->socket, entry->socket, take_fd(&end),
				      record->flags & SOCKET_PADDED, record->padding);
}

static int for_each_entry(int (*step)(struct entry *entry))
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < loading.count; i++)
		err = step(&loading.entries[i]);
	return err;
}

static int end_sockets(const struct reader *payload)
{
	int err = reader_finish(payload);

	loading.ended = true;
	if (err == 0)
		err = for_each_entry(tie_to_peer);
	if (err == 0)
		err = for_each_entry(set_up_ends);
	return err < 0 ? err : for_each_entry(tie_to_holder);
}

static int load_part(struct loader *loader, uint32_t kind, struct reader *payload)
{
	if (kind == PART_STAND_IN)
		return stand_ins_note(payload);
	if (loading.ended)
		return -EBADMSG;

	switch (kind) {
	case PART_SOCKET:
		return load_socket(loader, payload);
	case PART_SOCKET_DATA:
	case PART_SOCKET_DATAGRAM:
	case PART_SOCKET_WRITTEN:
		return load_data(kind, payload);
	case PART_SOCKETS_END:
		return end_sockets(payload);
	default:
		return -EBADMSG;
	}
}

int sockets_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	const int err = load_part(loader, kind, payload);

	if (err == -EAGAIN || err == -EMSGSIZE)
		return state_refuse(&loader->why, "a socket has more unread data than this host "
						  "lets one hold; raise net.core.wmem_max");
	if (err == -ENFILE || err == -EMFILE || err == -ETOOMANYREFS)
		return state_refuse(&loader->why, "the checkpoint has too many sockets; raise the "
						  "hard limit on open files");
	return err;
}

int sockets_take(struct loader *loader, uint32_t index)
{
	if (!loading.ended || index >= loading.count || loading.entries[index].end < 0)
		return -EBADMSG;
	return take_fd(&loading.entries[index].end);
}

int sockets_finish(struct loader *loader)
{
	const bool complete = loading.ended || loading.count == 0;

	for (size_t i = 0; i < loading.count; i++) {
		close_fd(&loading.entries[i].end);
		close_fd(&loading.entries[i].far_end);
		socket_put(loading.entries[i].socket);
	}
	free(loading.entries);
	memset(&loading, 0, sizeof(loading));
	/* The ends that nobody took have closed, and senders find their targets full again. */
	wire_catch_up();
	return complete ? egress_restore_stand_ins() : -EBADMSG;
}
