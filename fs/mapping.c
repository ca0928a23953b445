#include "fs/mapping.h"

#include "fs/handle.h"
#include "fs/vfs.h"
#include "platform/buf.h"
#include "platform/procfs.h"

#include <sys/sysmacros.h>

#define MAX_MAPS_BYTES (16u << 20)

/* Reads a number that `separator` must follow. Leaves NULL in `*text` if that fails. */
static uint64_t take_number(const char **text, int base, char separator)
{
	char *end;

	if (!*text)
		return 0;

	uint64_t value = strtoull(*text, &end, base);

	*text = end != *text && *end == separator ? end + 1 : NULL;
	return value;
}

bool mapping_parse(const char *line, struct mapping *mapping)
{
	const size_t access_length = strlen("rwxp ");

	mapping->start = take_number(&line, 16, '-');
	mapping->end = take_number(&line, 16, ' ');
	if (!line || strnlen(line, access_length) < access_length)
		return false;
	mapping->access = line;
	line += access_length;
	mapping->offset = take_number(&line, 16, ' ');

	unsigned int major = (unsigned int)take_number(&line, 16, ':');
	unsigned int minor = (unsigned int)take_number(&line, 16, ' ');

	mapping->dev = makedev(major, minor);
	mapping->ino = take_number(&line, 10, ' ');
	if (!line)
		return false;
	mapping->name = line + strspn(line, " ");
	return true;
}

bool mapping_is_pathless(const struct mapping *mapping)
{
	const char *name = mapping->name;

	if (handle_find(mapping->dev, mapping->ino))
		return false;
	return name[0] != '/' || skip_prefix(name, "/dev/zero ") ||
	       skip_prefix(name, "/anon_hugepage ") || skip_prefix(name, "/memfd:");
}

/*
 * Under the host's overlayfs or btrfs, maps and stat() may disagree on a file's device, and then
 * no handle matches. The image shows such a file at the host's path, unless it was replaced.
 */
static struct node *find_by_path(const struct actor *actor, const char *name)
{
	struct guest_path path;
	struct node *node = NULL;

	if (guest_path_set(&path, name) < 0 ||
	    vfs_lookup(actor, &path, WALK_NO_SYMLINKS, &node) < 0)
		return NULL;
	return node;
}

struct node *mapping_node(const struct actor *actor, const struct mapping *mapping)
{
	const struct handle *handle = handle_find(mapping->dev, mapping->ino);

	if (handle)
		return node_get(handle->node);
	return mapping_is_pathless(mapping) ? NULL : find_by_path(actor, mapping->name);
}

void mapping_sight_all(pid_t tid)
{
	autofree char *path = xasprintf("%d/maps", tid);
	autoclose int fd = openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC);
	autobuf struct buf maps = { 0 };
	struct mapping mapping;

	if (fd >= 0)
		(void)buf_read_all(&maps, fd, MAX_MAPS_BYTES);
	for (char *rest = maps.data; rest;) {
		struct handle *handle = mapping_parse(strsep(&rest, "\n"), &mapping)
						? handle_find(mapping.dev, mapping.ino)
						: NULL;

		if (handle)
			handle_sight(handle);
	}
}
