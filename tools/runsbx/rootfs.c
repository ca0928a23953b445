#include "tools/runsbx/rootfs.h"

#include <sys/stat.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

/* The caller's own PATH describes the host. */
#define IMAGE_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

int rootfs_prepare(struct rootfs *rootfs, const struct options *options, struct buf *why)
{
	autofree char *path = NULL;
	struct stat st;

	if (!options->rootfs)
		return 0;

	int err = path_make_absolute(options->rootfs, "--rootfs", &path, why);
	if (err < 0)
		return err;
	if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return explain(why, -ENOTDIR, "--rootfs %s is no folder; name one",
			       options->rootfs);
	rootfs->path = path_resolve(path);
	if (streq(rootfs->path, "/"))
		return 0;
	if (options->config.project_view)
		return explain(why, -EINVAL,
			       "--view project narrows the host's root, which --rootfs replaces; "
			       "leave it out, and --mount what the command needs");
	strlist_add(&rootfs->env, xstrdup(IMAGE_PATH));
	rootfs->spec = (struct rootfs_spec){ ROOTFS_FOLDER, rootfs->path };
	return 0;
}

void rootfs_free(struct rootfs *rootfs)
{
	if (rootfs->spec.kind == ROOTFS_UNPACKED)
		close_fd(&rootfs->lock);
	strlist_free(&rootfs->env);
	free(take_ptr(&rootfs->workdir));
	free(take_ptr(&rootfs->path));
}
