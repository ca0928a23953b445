/* A share's nodes and their attributes. */
#include "fs/share.h"

#include "fs/host.h"
#include "fs/share/internal.h"

static struct hash_table by_inode;

static struct share *share_of(const struct mount *mount)
{
	return container_of(mount, struct share, mount);
}

static void take_status(struct node *node, const struct stat *st)
{
	node->attr = attr_from_host(st);
	node->attr.ino = host_ino(share_of(node->mount)->host_dev, st->st_dev, st->st_ino);
}

static struct share_node *find(const struct mount *mount, const struct stat *st)
{
	hash_for_each_match(node, &by_inode, hash_number(st->st_ino, st->st_dev), struct share_node,
			    link) {
		if (node->node.mount == mount && node->dev == st->st_dev && node->ino == st->st_ino)
			return node;
	}
	return NULL;
}

static void forget(struct share_node *node)
{
	if (node->indexed)
		hash_remove(&by_inode, &node->link);
	node->indexed = false;
}

/* Takes over `fd`, which may be -1. */
static int node_for(struct mount *mount, int fd, const struct stat *st, struct node **out)
{
	struct content *pin = NULL;
	int err = fd < 0 ? 0 : content_adopt(fd, &pin);

	if (err < 0)
		return err;
	struct share_node *node =
		node_new(sizeof(*node), S_ISDIR(st->st_mode) ? &share_folder_ops : &share_file_ops,
			 mount, 0);
	node->pin = pin;
	node->dev = st->st_dev;
	node->ino = st->st_ino;
	node->node.inert = true;
	node->indexed = true;
	hash_insert(&by_inode, &node->link, hash_number(st->st_ino, st->st_dev));
	take_status(&node->node, st);
	*out = &node->node;
	return 0;
}

int share_node_get(struct node *dir, const char *name, int fd, struct node **out)
{
	autoclose int pin = fd;
	autoveil struct veil *veil = NULL;
	struct stat st;

	if (pin < 0)
		return pin;
	if (fstat(pin, &st) < 0)
		return last_error();
	int err = name ? veil_descend(share_node_of(dir)->veil, name, &veil) : 0;
	if (err < 0)
		return err;
	if (st.st_dev != share_node_of(dir)->dev && host_is_pseudo_fs(pin))
		close_fd(&pin);

	struct share_node *known = find(dir->mount, &st);
	/* Without a pin its number may have been reused, and no folder may end up inside itself. */
	if (known && (!known->pin || &known->node == dir->mount->root ||
		      node_is_within(dir, &known->node))) {
		forget(known);
		known = NULL;
	}
	if (known)
		take_status(*out = node_get(&known->node), &st);
	else
		err = node_for(dir->mount, take_fd(&pin), &st, out);
	if (err < 0)
		return err;

	veil_put(share_node_of(*out)->veil);
	share_node_of(*out)->veil = take_ptr(&veil);
	node_place(*out, dir, name ? name : "#");
	return 0;
}

const char *share_path(char path[SHARE_PATH_SIZE], struct node *node, const char *name)
{
	const struct content *pin = share_node_of(node)->pin;
	char own[CONTENT_PATH_SIZE];

	path[0] = '\0';
	if (pin)
		format_into(path, SHARE_PATH_SIZE, "%s%s%s", content_path(pin, own),
			    name ? "/" : "", name ? name : "");
	return path;
}

mode_t share_safe_mode(mode_t mode)
{
	return mode & (ACCESSPERMS | S_ISVTX | (S_ISDIR(mode) ? S_ISGID : 0));
}

int share_refresh(struct node *node)
{
	const struct content *pin = share_node_of(node)->pin;
	struct stat st;
	int err = pin ? content_stat(pin, &st) : 0;

	if (pin && err == 0)
		take_status(node, &st);
	return err;
}

static int set_size(struct node *node, int64_t size)
{
	autoclose int fd = share_open_host(node, O_WRONLY);

	return fd < 0 ? fd : check(ftruncate(fd, size));
}

int share_change(struct node *node, const struct actor *actor, unsigned int fields,
		 const struct attr *attr)
{
	mode_t mode = share_safe_mode((node->attr.mode & S_IFMT) | (attr->mode & ALLPERMS));
	struct timespec times[2];
	char path[SHARE_PATH_SIZE];

	/* What the guest makes is the caller's, so naming the present owner is all that can work.
	 */
	if ((fields & ATTR_UID && attr->uid != node->attr.uid) ||
	    (fields & ATTR_GID && attr->gid != node->attr.gid))
		return -EPERM;
	if (S_ISCHR(node->attr.mode) || S_ISBLK(node->attr.mode))
		return -EPERM;

	share_path(path, node, NULL);
	if (fields & ATTR_MODE && fchmodat(AT_FDCWD, path, mode, 0) < 0)
		return last_error();
	if (attr_times(fields, attr, times) && utimensat(AT_FDCWD, path, times, 0) < 0)
		return last_error();
	return fields & ATTR_SIZE ? set_size(node, attr->size) : 0;
}

int share_watch_host(struct node *node)
{
	const struct content *pin = share_node_of(node)->pin;

	return pin ? content_open(pin, O_PATH) : -ENOENT;
}

void share_destroy(struct node *base)
{
	struct share_node *node = share_node_of(base);

	forget(node);
	content_free(node->pin);
	veil_put(node->veil);
}

static void measure(const struct mount *mount, struct statfs *fs)
{
	autoclose int fd = share_watch_host(mount->root);
	struct statfs host;

	if (fd < 0 || fstatfs(fd, &host) < 0)
		return;
	host.f_fsid = fs->f_fsid;
	host.f_flags = fs->f_flags;
	*fs = host;
}

int share_new(int fd, struct veil *veil, bool read_only, struct mount **out)
{
	autoclose int pin = fd;
	autoveil struct veil *hiding = veil;
	autofree struct share *share = xcalloc(1, sizeof(*share));
	struct mount *mount = &share->mount;
	struct stat st;

	if (fstat(pin, &st) < 0)
		return last_error();
	if (host_is_pseudo_fs(pin) || (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode)))
		return -EINVAL;
	share->host_dev = st.st_dev;
	mount->type = mount->source = "share";
	mount->dev = mount_new_dev();
	mount->read_only = read_only;
	mount->measure = measure;

	int err = node_for(mount, take_fd(&pin), &st, &mount->root);
	if (err < 0)
		return err;
	share_node_of(mount->root)->veil = take_ptr(&hiding);
	*out = &take_ptr(&share)->mount;
	return 0;
}
