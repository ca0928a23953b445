/* maps and smaps: the host's, with each file named as the sandbox knows it. */
#include "fs/mapping.h"
#include "fs/proc/snapshot.h"
#include "fs/proc/task.h"
#include "fs/view.h"
#include "platform/x86_64/stub_abi.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

/* The column before the one where names start. */
#define NAME_COLUMN 72

/* A host file as the guest is to see it. A file has several mappings in a row, so one is kept. */
struct shown_file {
	dev_t host_dev, dev;
	uint64_t host_ino, ino;
	char name[PATH_MAX];
};

/* A file that the sandbox cannot name shows as anonymous memory, never by the host's path. */
static void identify(const struct actor *actor, const struct mapping *mapping,
		     struct shown_file *file)
{
	*file = (struct shown_file){ .host_dev = mapping->dev, .host_ino = mapping->ino };
	if (mapping_is_pathless(mapping)) {
		file->dev = mapping->dev;
		file->ino = mapping->ino;
		format_into(file->name, sizeof(file->name), "%s", mapping->name);
		return;
	}

	autonode struct node *node = mapping_node(actor, mapping);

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
	return mapping->end <= STUB_END || mapping->start == STUB_DATA ||
	       view_has_inode(mapping->dev, mapping->ino);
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
		if (!mapping_parse(line, &mapping) || (!mapping.dev && !is_stub(&mapping))) {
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
