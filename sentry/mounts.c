#include "sentry/mounts.h"

#include "fs/device.h"
#include "fs/overlay.h"
#include "fs/pty.h"
#include "sentry/proc_source.h"
#include "sentry/sandbox.h"

/* Makes the mount point if the image lacks it, so that listings show it. */
static void mount_in(struct node *dir, const char *name, struct mount *mount)
{
	const struct node_spec folder = { .mode = S_IFDIR | 0755 };
	autonode struct node *point = NULL;

	if (node_lookup(dir, NULL, name, &point) == -ENOENT)
		dir->ops->create(dir, name, &folder, &point);
	mount_attach(mount, dir, name);
}

struct node *mounts_build(int image_fd, const struct sandbox_config *config)
{
	struct mount *image, *dev = dev_fs_new();
	int err = overlay_new(image_fd, &image);

	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot use the root folder as an image: %s",
			     strerror(-err));
	mount_attach(image, NULL, "");
	mount_in(image->root, "proc", proc_fs_new(&sentry_proc_source));
	mount_in(image->root, "sys", sys_fs_new());
	mount_in(image->root, "dev", dev);
	pty_mount(dev);
	mount_in(dev->root, "shm", memory_fs_new("tmpfs", S_ISVTX | ACCESSPERMS));
	image->read_only = config->read_only;
	return image->root;
}
