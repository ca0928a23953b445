/* Saving sockets: finding those that no guest holds, and what the host knows of each. */
#include "fs/listing.h"
#include "net/stand_ins.h"
#include "net/unread.h"
#include "net/wire.h"
#include "sentry/checkpoint/sockets/data.h"

#include <poll.h>

struct entry {
	struct socket *socket; /* with a reference */
	int end;               /* the host socket that it stands for, or -1 once that is closed */
	bool owns_end;
	struct socket_record record;
};

struct saving {
	struct saver *saver;
	struct entry *entries;
	size_t count, capacity;
	const struct socket *listener; /* whose queue is being looked at */
};

static void saving_free(struct saving *saving)
{
	for (size_t i = 0; i < saving->count; i++) {
		struct entry *entry = &saving->entries[i];

		if (entry->owns_end)
			close_fd(&entry->end);
		entry->socket->place = 0;
		socket_put(entry->socket);
	}
	free(saving->entries);
}

int sockets_check(struct buf *why)
{
	bool suspected = false;

	list_for_each(socket, socket_list(), struct socket, link) {
		suspected |= socket->parked.count > 0;
		socket->counted = false;
	}
	if (!suspected)
		return 0;
	/* This forgets those that have arrived. */
	task_survey();
	list_for_each(socket, socket_list(), struct socket, link) {
		if (socket->parked.count > 0 && (socket->counted || socket->stream.listener))
			return socket_refuse_descriptors(why, socket);
	}
	return 0;
}

static enum socket_role role_of(const struct socket *socket)
{
	if (socket->routed)
		return socket->wire >= 0 ? ROLE_ROUTED : ROLE_SPENT;
	switch (socket->state) {
	case SOCKET_IDLE:
		return ROLE_IDLE;
	case SOCKET_LISTENING:
		return ROLE_LISTENING;
	case SOCKET_SPENT:
		return ROLE_SPENT;
	default:
		return socket->stream.attempt ? ROLE_SPENT : ROLE_CONNECTED;
	}
}

/* The entry lasts until the next is added. */
static struct entry *add(struct saving *saving, struct socket *socket, int end)
{
	if (saving->count == saving->capacity) {
		saving->capacity = saving->capacity * 2 + 1;
		saving->entries =
			xreallocarray(saving->entries, saving->capacity, sizeof(struct entry));
	}

	struct entry *entry = &saving->entries[saving->count++];

	*entry = (struct entry){
		.socket = socket_get(socket),
		.end = end,
		.record = { socket->family, socket->type, socket->protocol, role_of(socket) },
	};
	socket->place = (uint32_t)saving->count;
	return entry;
}

static int add_queued(int fd, void *context)
{
	struct saving *saving = context;
	autoclose int end = fd;
	struct stat st;

	if (fstat(end, &st) < 0)
		return last_error();

	struct socket *server = socket_of_inode(&st);

	if (!server || server->place)
		return socket_refuse(&saving->saver->why, saving->listener,
				     "has lost track of a connection; have that accepted first");

	struct entry *entry = add(saving, server, take_fd(&end));

	entry->owns_end = true;
	entry->record.role = ROLE_QUEUED;
	entry->record.listener = saving->listener->place;
	return 0;
}

/* Adds the sockets that no guest holds, but that have something for `socket`. */
static int add_dependents(struct saving *saving, struct socket *socket, int end)
{
	saving->listener = socket;

	const int err =
		socket->state == SOCKET_LISTENING ? unread_connections(end, add_queued, saving) : 0;

	list_for_each(server, &socket->stream.waiting, struct socket, stream.link) {
		struct socket_record *record = &add(saving, server, server->wire)->record;

		record->role = ROLE_WAITING;
		record->listener = socket->place;
		record->flags = server->stream.padding != UNPADDED ? SOCKET_PADDED : 0;
		record->padding = (uint32_t)server->stream.padding_size;
	}
	list_for_each(sender, &socket->mailbox.senders, struct socket, mailbox.sender_link) {
		if (sender->mailbox.closed && !sender->place)
			add(saving, sender, -1);
	}
	return err;
}

static int poll_state(int fd)
{
	struct pollfd slot = { .fd = fd, .events = POLLRDHUP | POLLPRI };

	return poll(&slot, 1, 0) < 0 ? last_error() : slot.revents;
}

/* `state` is the end's, from poll(). */
static int describe_connection(struct saving *saving, struct entry *entry, int state)
{
	const struct socket *socket = entry->socket, *partner = socket->partner;
	struct socket_record *record = &entry->record;

	if (state & POLLPRI)
		return socket_refuse(&saving->saver->why, socket,
				     "has urgent data; have that read first");
	if (partner && partner->place &&
	    role_is_connected(saving->entries[partner->place - 1].record.role)) {
		record->partner = partner->place;
		return 0;
	}
	if (state & POLLHUP)
		return 0;
	if (!partner && !socket_is_tcp(socket))
		return socket_refuse(
			&saving->saver->why, socket,
			"is connected to an end that the sandbox cannot find; close it first");
	/* The other end stays behind. As with TCP, a reader that has had the end of file keeps it.
	 */
	record->flags |= (state & POLLRDHUP ? 0 : SOCKET_RESET) |
			 (socket_is_tcp(socket) ? SOCKET_RELAYED : 0);
	return 0;
}

static int describe_wire(struct saving *saving, struct entry *entry)
{
	const struct socket *socket = entry->socket, *target = socket->mailbox.target;
	struct socket_record *record = &entry->record;
	const int state = poll_state(socket->wire);

	if (state < 0)
		return state;
	if (target && !target->place)
		return socket_refuse(
			&saving->saver->why, socket,
			"is connected to a socket that no process holds; close it first");
	record->target = target ? target->place : 0;
	record->backlog = socket->stream.backlog;
	if (socket->routed)
		record->flags |= (state & POLLRDHUP ? SOCKET_WIRE_SHUT : 0) |
				 (socket->state == SOCKET_CONNECTED ? SOCKET_AIMED : 0) |
				 (socket->state == SOCKET_SPENT ? SOCKET_CUT_OFF : 0);
	return get_int_option(socket->wire, SO_SNDBUF, &record->wire_buffer);
}

/* This comes before any look at the data, so that an end of file never stands for a cut. */
static int describe(struct saving *saving, struct entry *entry)
{
	struct socket_record *record = &entry->record;
	const int end = entry->end, state = poll_state(end);

	if (state < 0)
		return state;
	record->error = (uint32_t)-entry->socket->error;
	record->flags |=
		(state & POLLERR ? SOCKET_RESET : 0) | (state & POLLRDHUP ? SOCKET_END_SHUT : 0);
	if (entry->socket->stream.attempt) {
		record->error = ECONNRESET;
		record->flags |= SOCKET_RESET;
	}
	if (end >= 0 && (get_int_option(end, SO_SNDBUF, &record->send_buffer) < 0 ||
			 get_int_option(end, SO_RCVBUF, &record->receive_buffer) < 0 ||
			 get_int_option(end, SO_PEEK_OFF, &record->peek_offset) < 0))
		return last_error();
	if (role_is_connected(record->role))
		return describe_connection(saving, entry, state);
	return role_has_wire(record->role) ? describe_wire(saving, entry) : 0;
}

/* Some servers bind to a temporary name, link the real one beside it, and remove the first. */
static void find_other_link(struct node *node)
{
	autocred struct cred *cred = cred_new(0, 0);
	const struct actor actor = { .cred = cred };
	char name[NAME_MAX + 1];
	autonode struct node *found = NULL;

	/* The look-up notes the node's new place. */
	if (listing_find_name(node->parent, &actor, node->attr.ino, name))
		(void)node_lookup(node->parent, &actor, name, &found);
}

/* Fills `path` if one leads to the socket, and flags it if any name does. */
static int describe_name(struct saving *saving, struct entry *entry, char path[PATH_MAX])
{
	const struct socket *socket = entry->socket;
	struct node *node = socket->bound_node;

	if (!socket->named || entry->record.role == ROLE_SPENT)
		return 0;
	if (node && (node_refresh(node) < 0 || node->attr.nlink == 0))
		return 0;
	entry->record.flags |= SOCKET_NAMED;
	if (node && node->unlinked)
		find_other_link(node);
	if (node && (node->unlinked || node_path(node, NULL, path) < 0))
		return socket_refuse(
			&saving->saver->why, socket,
			"is bound to a file that the sandbox cannot find; connect to it once");
	return 0;
}

static int put_socket(struct saving *saving, struct entry *entry)
{
	autobuf struct buf payload = { 0 };
	char path[PATH_MAX] = "";
	int err = describe(saving, entry);

	if (err == 0)
		err = describe_name(saving, entry, path);
	if (err < 0)
		return err;
	record_write(&payload, &entry->record, path, entry->socket);
	return saver_put(saving->saver, PART_SOCKET, &payload);
}

static int put_stand_in(const struct buf *fields, void *saver)
{
	return saver_put(saver, PART_STAND_IN, fields);
}

int sockets_save(struct saver *saver, const struct held_socket *held, size_t count)
{
	__attribute__((cleanup(saving_free))) struct saving saving = { .saver = saver };
	int err = 0;

	/* What guests have written or closed takes effect now, as it would a moment later. */
	wire_settle();
	for (size_t i = 0; i < count; i++)
		add(&saving, held[i].socket, held[i].fd);
	for (size_t i = 0; err == 0 && i < count; i++)
		err = add_dependents(&saving, held[i].socket, held[i].fd);
	for (size_t i = 0; err == 0 && i < saving.count; i++)
		err = put_socket(&saving, &saving.entries[i]);
	for (size_t i = 0; err == 0 && i < saving.count; i++) {
		const struct entry *entry = &saving.entries[i];

		err = socket_save_data(saver, entry->socket, &entry->record, entry->end);
	}
	if (err == 0)
		err = saver_put(saver, PART_SOCKETS_END, &(struct buf){ 0 });
	return err < 0 ? err : stand_ins_visit(put_stand_in, saver);
}
