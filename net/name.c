/* The names of Unix and netlink sockets. */
#include "net/name.h"

#include "fs/refusal.h"
#include "fs/vfs.h"
#include "platform/alias.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)
#define AUTOBIND_NAMES 0x100000

/* Abstract names and netlink ports. Paths lead to their sockets through the file system. */
static struct hash_table names;

static uint64_t name_hash(const struct socket *socket, const struct address *address)
{
	if (socket->family == AF_NETLINK)
		return hash_number(address->nl.nl_pid, socket->protocol);
	return hash_bytes(address->bytes, address->length, socket->type);
}

/* Each Unix type, and each netlink protocol, has names of its own. */
static struct socket *lookup(const struct socket *like, const struct address *address)
{
	hash_for_each_match(other, &names, name_hash(like, address), struct socket, name_link) {
		if (other->family != like->family || other->protocol != like->protocol)
			continue;
		if (like->family == AF_NETLINK) {
			if (other->local.nl.nl_pid == address->nl.nl_pid)
				return other;
		} else if (other->type == like->type && address_equal(&other->local, address)) {
			return other;
		}
	}
	return NULL;
}

static int claim(struct socket *socket, const struct address *address)
{
	if (lookup(socket, address))
		return -EADDRINUSE;
	socket->local = *address;
	socket->named = true;
	hash_insert(&names, &socket->name_link, name_hash(socket, address));
	return 0;
}

/* There are fewer sockets than names, so these two loops end. */
static int choose_unix(struct socket *socket)
{
	static unsigned int next;
	struct address address = address_unbound(AF_UNIX);

	do {
		int length = format_into(address.un.sun_path + 1, sizeof(address.un.sun_path) - 1,
					 "%05x", next++ % AUTOBIND_NAMES);

		address.length = PATH_OFFSET + 1 + length;
	} while (claim(socket, &address) < 0);
	return 0;
}

static int choose_netlink(struct socket *socket)
{
	static uint32_t next;
	struct address address = socket->local;

	address.nl.nl_pid = pid_to_guest(socket->cred.pid);
	while (claim(socket, &address) < 0)
		address.nl.nl_pid = UINT32_MAX - next++ % INT32_MAX;
	return 0;
}

static bool has_unix_name(const struct socket *socket)
{
	return socket->local.length > PATH_OFFSET;
}

int name_choose(struct socket *socket)
{
	if (socket_is_inet(socket))
		return port_choose(socket);
	if (socket->family == AF_NETLINK)
		return socket->named ? 0 : choose_netlink(socket);
	return has_unix_name(socket) ? 0 : choose_unix(socket);
}

static int check_unix(const struct address *address)
{
	if (address->length <= PATH_OFFSET || address->length > sizeof(address->un))
		return -EINVAL;
	return address->family == AF_UNIX ? 0 : -EINVAL;
}

/* A path may fill sun_path, and the zeros that follow an address end it then. */
static const char *path_of(const struct address *address)
{
	return address->bytes + PATH_OFFSET;
}

static int bind_path(struct socket *socket, const struct actor *actor, const char *text)
{
	struct node_spec spec = { .mode = S_IFSOCK | (socket->node.attr.mode & 07777) };
	struct guest_path path;
	int err = guest_path_set(&path, text);

	if (err < 0)
		return err;
	err = vfs_create(actor, &path, spec, &socket->bound_node);
	if (err < 0)
		return err == -EEXIST ? -EADDRINUSE : err;

	socket->bound_node->socket = socket;
	socket->named = true;
	socket->local.length = PATH_OFFSET + strlen(text) + 1;
	memcpy(socket->local.bytes + PATH_OFFSET, text, strlen(text));
	return 0;
}

static int bind_unix(struct socket *socket, const struct actor *actor,
		     const struct address *address)
{
	if (address->length == PATH_OFFSET && address->family == AF_UNIX)
		return name_choose(socket);
	if (check_unix(address) < 0 || has_unix_name(socket))
		return -EINVAL;
	if (address->un.sun_path[0])
		return bind_path(socket, actor, path_of(address));
	return claim(socket, address);
}

static int bind_netlink(struct socket *socket, const struct address *address)
{
	struct address wanted = address_unbound(AF_NETLINK);
	int err = 0;

	if (address->length < sizeof(address->nl) || address->family != AF_NETLINK)
		return -EINVAL;

	wanted.nl.nl_pid = address->nl.nl_pid;
	if (!socket->named)
		err = wanted.nl.nl_pid ? claim(socket, &wanted) : choose_netlink(socket);
	else if (wanted.nl.nl_pid != socket->local.nl.nl_pid)
		err = -EINVAL;
	if (err == 0)
		socket->local.nl.nl_groups = address->nl.nl_groups;
	return err;
}

int name_bind(struct socket *socket, const struct actor *actor, const struct address *address)
{
	if (socket_is_inet(socket))
		return port_bind(socket, actor, address);
	if (socket->family == AF_NETLINK)
		return bind_netlink(socket, address);

	int err = bind_unix(socket, actor, address);

	/* Nothing would tell when this one is closed, and nobody can connect to it anyway. */
	if (socket->wire < 0)
		name_release(socket);
	if (err == 0 && socket->partner)
		socket->partner->peer = socket->local;
	return err;
}

int name_restore(struct socket *socket, struct node *node)
{
	const struct address address = socket->local;

	if (socket_is_inet(socket))
		return node ? -EINVAL : port_restore(socket);
	if (socket->wire < 0)
		return -EINVAL;
	if (socket->family == AF_NETLINK)
		return node ? -EINVAL : claim(socket, &address);
	if (!has_unix_name(socket) || !node != !address.un.sun_path[0])
		return -EINVAL;
	if (!node)
		return claim(socket, &address);
	if (!S_ISSOCK(node->attr.mode) || node->socket || node->mount->read_only)
		return -EADDRINUSE;
	socket->bound_node = node_get(node);
	node->socket = socket;
	socket->named = true;
	return 0;
}

void name_release(struct socket *socket)
{
	if (!socket->named)
		return;
	if (socket_is_inet(socket)) {
		port_release(socket);
	} else if (socket->bound_node) {
		socket->bound_node->socket = NULL;
		node_put(take_ptr(&socket->bound_node));
	} else {
		hash_remove(&names, &socket->name_link);
	}
	socket->named = false;
}

static int find_path(const struct actor *actor, const char *text, struct socket **out)
{
	autonode struct node *node = NULL;
	struct guest_path path;
	int err = guest_path_set(&path, text);

	if (err == 0)
		err = vfs_lookup(actor, &path, WALK_FOLLOW, &node);
	if (err == 0)
		err = node_permission(node, actor->cred, W_OK);
	if (err == 0 && node->inert && S_ISSOCK(node->attr.mode))
		refuse_inert(node);
	if (err == 0)
		*out = node->socket;
	return err;
}

int name_find(const struct socket *socket, const struct actor *actor, const struct address *address,
	      struct socket **out)
{
	int err = check_unix(address);

	if (err < 0)
		return err;
	if (address->un.sun_path[0])
		err = find_path(actor, path_of(address), out);
	else
		*out = lookup(socket, address);
	if (err < 0)
		return err;
	if (!*out)
		return -ECONNREFUSED;
	return (*out)->type == socket->type ? 0 : -EPROTOTYPE;
}
