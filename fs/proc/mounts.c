/* mounts and mountinfo: the sandbox's own mounts, as far as they lie below the task's root. */
#include "fs/proc/task.h"

#include <sys/sysmacros.h>

#define SEPARATORS " \t\n\\"

unsigned int proc_mount_id(const struct mount *mount)
{
	unsigned int id = 0;

	list_for_each(other, mount_table(), struct mount, link) {
		id++;
		if (other == mount)
			return id;
	}
	return 0;
}

static const char *access_of(const struct mount *mount)
{
	return mount->read_only ? "ro" : "rw";
}

static void append_mount(struct buf *out, const struct mount *mount, const char *path)
{
	proc_append_escaped(out, mount->source, SEPARATORS);
	buf_printf(out, " ");
	proc_append_escaped(out, path, SEPARATORS);
	buf_printf(out, " %s %s,nosuid,relatime 0 0\n", mount->type, access_of(mount));
}

static void append_mountinfo(struct buf *out, const struct mount *mount, const char *path)
{
	const struct node *above = mount->root->parent;

	buf_printf(out, "%u %u %u:%u / ", proc_mount_id(mount),
		   proc_mount_id(above ? above->mount : mount), major(mount->dev),
		   minor(mount->dev));
	proc_append_escaped(out, path, SEPARATORS);
	buf_printf(out, " %s,nosuid,relatime - %s ", access_of(mount), mount->type);
	proc_append_escaped(out, mount->source, SEPARATORS);
	buf_printf(out, " %s\n", access_of(mount));
}

static int show_each(const struct pseudo_request *request, struct buf *out,
		     void (*append)(struct buf *out, const struct mount *mount, const char *path))
{
	if (!request->task.actor)
		return -EINVAL;

	const struct node *root = request->task.actor->fs->root;

	list_for_each(mount, mount_table(), struct mount, link) {
		char path[PATH_MAX];

		if (node_is_within(mount->root, root) && node_path(mount->root, root, path) >= 0)
			append(out, mount, path);
	}
	return 0;
}

int proc_show_mounts(const struct pseudo_request *request, struct buf *out)
{
	return show_each(request, out, append_mount);
}

int proc_show_mountinfo(const struct pseudo_request *request, struct buf *out)
{
	return show_each(request, out, append_mountinfo);
}
