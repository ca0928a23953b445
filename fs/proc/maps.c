/* maps and smaps: the host's, with each file named as the sandbox knows it. */
#include "fs/handle.h"
#include "fs/proc/snapshot.h"
#include "fs/proc/task.h"
#include "fs/vfs.h"
#include "platform/x86_64/stub_abi.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

/* The column before the one where names start. */
#define NAME_COLUMN 72

struct mapping {
	uint64_t start, end, offset;
	const char *access; /* four letters, not terminated */
	dev_t dev;
	uint64_t ino;
	const char *name;
};

/* A host file as the guest is to see it. A file has several mappings in a row, so one is kept. */
struct shown_file {
	dev_t host_dev, dev;
	uint64_t host_ino, ino;
	char name[PATH_MAX];
};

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

/* False for the lines of figures that follow a mapping in smaps. */
static bool parse_mapping(const char *line, struct mapping *mapping)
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

/* What the kernel calls shared memory that never had a path. */
static bool is_pathless(const char *name)
{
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

/* A file that the sandbox cannot name shows as anonymous memory, never by the host's path. */
static void identify(const struct actor *actor, const struct mapping *mapping,
		     struct shown_file *file)
{
	const struct handle *handle = handle_find(mapping->dev, mapping->ino);

	*file = (struct shown_file){ .host_dev = mapping->dev, .host_ino = mapping->ino };
	if (!handle && is_pathless(mapping->name)) {
		file->dev = mapping->dev;
		file->ino = mapping->ino;
		format_into(file->name, sizeof(file->name), "%s", mapping->name);
		return;
	}

	autonode struct node *node =
		handle ? node_get(handle->node) : find_by_path(actor, mapping->name);

	if (!node || node_path(node, actor->fs->root, file->name) < 0) {
		file->name[0] = '\0';
		return;
	}
	file->dev = node->mount->dev;
	file->ino = node->attr.ino;
}

static void append_mapping(struct buf *out, const struct mapping *mapping,
			   const struct shown_file *file)
{
	size_t line_start = out->length;

	buf_printf(out, "%08" PRIx64 "-%08" PRIx64 " %.4s %08" PRIx64 " %02x:%02x %" PRIu64 " ",
		   mapping->start, mapping->end, mapping->access, file->ino ? mapping->offset : 0,
		   major(file->dev), minor(file->dev), file->ino);
	if (file->name[0]) {
		size_t width = out->length - line_start;

		buf_printf(out, "%*s ", width < NAME_COLUMN ? (int)(NAME_COLUMN - width) : 0, "");
		proc_append_escaped(out, file->name, "\n");
	}
	buf_append(out, "\n", 1);
}

static bool is_stub(const struct mapping *mapping)
{
	return mapping->end <= STUB_END || mapping->start == STUB_DATA;
}

int proc_show_maps(const struct pseudo_request *request, struct buf *out)
{
	static const struct shown_file anonymous;
	autobuf struct buf host = { 0 };
	struct shown_file file = { 0 };
	int err = pseudo_read_host(request, &host);

	if (err < 0)
		return err;
	for (char *cursor = host.data, *line; (line = proc_next_line(&cursor));) {
		struct mapping mapping;

		if (out->length > SNAPSHOT_MAX_SIZE)
			return -ENOMEM;
		if (!parse_mapping(line, &mapping) || (!mapping.dev && !is_stub(&mapping))) {
			buf_append(out, line, strlen(line));
			buf_append(out, "\n", 1);
		} else if (is_stub(&mapping)) {
			append_mapping(out, &mapping, &anonymous);
		} else {
			if (mapping.dev != file.host_dev || mapping.ino != file.host_ino)
				identify(request->actor, &mapping, &file);
			append_mapping(out, &mapping, &file);
		}
	}
	return 0;
}
