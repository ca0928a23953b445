#include "sentry/mounts.h"

#include "fs/device.h"
#include "fs/layer.h"
#include "fs/origin.h"
#include "fs/overlay.h"
#include "fs/pty.h"
#include "fs/share.h"
#include "fs/vfs.h"
#include "sentry/proc_source.h"
#include "sentry/rootfs.h"
#include "sentry/sandbox.h"
#include "sentry/trust.h"

static bool is_in_memory(const struct node *dir)
{
	return dir->ops->create && !dir->ops->watch_host;
}

static int make_scaffold(struct node *dir, const char *name, mode_t type, struct node **out)
{
	int err = dir->ops->create(dir, name, &(struct node_spec){ .mode = type | 0755 }, out);

	if (err == 0)
		layer_mark_scaffold(dir, *out);
	return err;
}

/* Makes the mount point if the image lacks it, so that listings show it. The host never gets it. */
static void mount_in(struct node *dir, const char *name, struct mount *mount)
{
	autonode struct node *point = NULL;

	if (node_lookup(dir, NULL, name, &point) == -ENOENT && is_in_memory(dir))
		make_scaffold(dir, name, mount->root->attr.mode & S_IFMT, &point);
	mount_attach(mount, dir, name);
}

/* Looks up the first `length` bytes of `text`. */
static int look_up(const struct actor *actor, const char *text, size_t length, struct node **out)
{
	struct guest_path path;

	guest_path_set(&path, text);
	path.text[MAX(length, 1)] = '\0';
	return vfs_lookup(actor, &path, WALK_FOLLOW, out);
}

/* Finds the folder that is to hold the last name of `text`, making in memory those it lacks. */
static int make_parents(const struct actor *actor, const char *text, struct node **dir)
{
	const char *name = text + 1;

	*dir = node_get(actor->fs->root);
	for (const char *end; (end = strchr(name, '/')); name = end + 1) {
		autofree char *copy = xasprintf("%.*s", (int)(end - name), name);
		autonode struct node *next = NULL;
		int err = look_up(actor, text, (size_t)(end - text), &next);

		if (err == -ENOENT && is_in_memory(*dir) &&
		    node_lookup(*dir, actor, copy, &next) == -ENOENT)
			err = make_scaffold(*dir, copy, S_IFDIR, &next);
		if (err < 0)
			return err;
		node_put(*dir);
		*dir = take_ptr(&next);
	}
	return S_ISDIR((*dir)->attr.mode) ? 0 : -ENOTDIR;
}

static int attach_at(const struct actor *actor, const char *destination, struct mount *mount)
{
	autonode struct node *point = NULL;
	autonode struct node *made = NULL;
	const char *name = strrchr(destination, '/') + 1;
	int err = look_up(actor, destination, strlen(destination), &point);

	if (err == -ENOENT)
		err = make_parents(actor, destination, &made);
	if (err < 0)
		return err;
	if (point && S_ISDIR(point->attr.mode) != S_ISDIR(mount->root->attr.mode))
		return S_ISDIR(point->attr.mode) ? -EISDIR : -ENOTDIR;

	struct node *dir = point ? point->parent : made;
	if (!dir || !dir->ops->create || (point && point->mount->anonymous))
		return -EBUSY;
	mount_in(dir, point ? point->name : name, mount);
	return 0;
}

/* Rules apply by where a file is on the host, and by where the guest finds it. */
static struct veil *veil_for(const struct tree *tree, const struct mount_spec *spec)
{
	autoveil struct veil *at_source = NULL;
	autoveil struct veil *at_destination = NULL;
	bool hidden;

	if (veil_descend_path(tree->veil, spec->source, &at_source) < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot mount '%s', which is hidden (%s); name something else",
			     spec->source, veil_take_reason(&hidden));
	veil_descend_path(tree->veil, spec->destination, &at_destination);
	return veil_merge(at_source, at_destination);
}

static void add_share(struct tree *tree, const struct mount_spec *spec)
{
	autocred struct cred *root = cred_new(0, 0);
	struct fs_context fs = { .root = tree->root, .cwd = tree->root };
	const struct actor actor = { .cred = root, .fs = &fs };
	int fd = check(open(spec->source, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	struct mount *mount;

	if (fd >= 0 && !spec->read_only) {
		tree->writable[tree->writable_count++] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		origin_expect_swaps();
	}
	int err = fd < 0 ? fd : share_new(fd, veil_for(tree, spec), spec->read_only, &mount);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot share '%s': %s; name a folder or a regular file outside /proc "
			     "and /sys",
			     spec->source, strerror(-err));
	err = attach_at(&actor, spec->destination, mount);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot mount '%s' on '%s': %s; choose another destination",
			     spec->source, spec->destination, strerror(-err));
}

/* Shorter destinations first, so that a mount inside another is not covered by it. */
static void add_shares(struct tree *tree, const struct sandbox_config *config)
{
	for (size_t length = 0, done = 0; done < config->mount_count; length++) {
		for (size_t i = 0; i < config->mount_count; i++) {
			if (strlen(config->mounts[i].destination) != length)
				continue;
			add_share(tree, &config->mounts[i]);
			done++;
		}
	}
}

static void supply_hosts(const struct tree *tree)
{
	static const char path[] = "/etc/hosts";
	autocred struct cred *root = cred_new(0, 0);
	struct fs_context fs = { .root = tree->root, .cwd = tree->root };
	const struct actor actor = { .cred = root, .fs = &fs };
	autonode struct node *own = NULL;
	int err = look_up(&actor, path, strlen(path), &own);

	if (err == 0 ? !S_ISREG(own->attr.mode) || own->attr.size > 0 : err != -ENOENT)
		return;

	struct mount *hosts = rootfs_new_hosts(&actor);
	/* It names this host, so a checkpoint takes it along only once a guest has written it. */
	layer_mark_scaffold(hosts->root, hosts->root);
	err = attach_at(&actor, path, hosts);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot make %s: %s; repair the image's /etc",
			     path, strerror(-err));
}

/* A folder's files are the host's too, and a rule may name them by either path. */
static struct veil *veil_for_root(const struct tree *tree, const struct rootfs_spec *rootfs)
{
	if (rootfs->kind != ROOTFS_FOLDER)
		return veil_merge(tree->veil, NULL);
	return veil_for(tree, &(struct mount_spec){ .source = rootfs->path, .destination = "/" });
}

struct tree mounts_build(int image_fd, const struct sandbox_config *config)
{
	struct tree tree = {
		.veil = veil_compile(config->rules, config->rule_count, config->project_view),
	};
	struct mount *image, *dev = dev_fs_new();
	autoveil struct veil *veil = veil_for_root(&tree, &config->rootfs);
	int err = overlay_new(image_fd, veil, &image);

	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot use the root folder as an image: %s",
			     strerror(-err));
	tree.root = image->root;
	mount_attach(image, NULL, "");
	mount_in(image->root, "proc", proc_fs_new(&sentry_proc_source));
	mount_in(image->root, "sys", sys_fs_new());
	mount_in(image->root, "dev", dev);
	pty_mount(dev);
	mount_in(dev->root, "shm", memory_fs_new("tmpfs", S_ISVTX | ACCESSPERMS));
	if (config->rootfs.kind != ROOTFS_HOST)
		supply_hosts(&tree);
	add_shares(&tree, config);
	if (config->certificates)
		mount_in(dev->root, skip_prefix(TRUST_FOLDER, "/dev/"),
			 trust_fs_new(tree.root, config->certificates));
	image->read_only = config->read_only;
	return tree;
}
