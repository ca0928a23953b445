/* A share's files. Guests get the host's own descriptors. */
#include "fs/handle.h"
#include "fs/share/internal.h"
#include "platform/procfs.h"

#include <sys/xattr.h>

#define KEPT_OPEN_FLAGS (O_ACCMODE | O_APPEND | O_SYNC | O_TRUNC)

/*
 * The kernel drops a file's privileges at a write(), but not at a store through a mapping. So
 * they go before the guest gets to write, or it does not get to.
 */
static int drop_privileges(struct node *node)
{
	char path[SHARE_PATH_SIZE];
	int err = share_refresh(node);

	share_path(path, node, NULL);
	if (err < 0 || getxattr(path, "security.capability", NULL, 0) >= 0)
		return -EPERM;
	if (node->attr.mode & (S_ISUID | S_ISGID) &&
	    fchmodat(AT_FDCWD, path, share_safe_mode(node->attr.mode), 0) < 0)
		return -EPERM;
	return 0;
}

int share_open_host(struct node *node, int flags)
{
	const struct content *pin = share_node_of(node)->pin;
	bool writing = flags & (O_ACCMODE | O_TRUNC);

	if (!pin || !S_ISREG(node->attr.mode))
		return -EACCES;
	if (writing && node->mount->read_only)
		return -EROFS;
	int err = writing ? drop_privileges(node) : 0;
	if (err < 0)
		return err;
	/* O_NONBLOCK, or a host process's lease would stall the sentry. */
	return open_with_status(content_open(pin, (flags & KEPT_OPEN_FLAGS) | O_NONBLOCK), flags);
}

/* Whoever makes a file may use it, whatever its mode. */
static int open_despite_mode(struct node *node, int flags)
{
	char path[SHARE_PATH_SIZE];
	mode_t mode = share_safe_mode(node->attr.mode);

	if (fchmodat(AT_FDCWD, share_path(path, node, NULL), mode | S_IRUSR | S_IWUSR, 0) < 0)
		return -EACCES;
	autoclose int fd = share_open_host(node, flags);
	return fchmodat(AT_FDCWD, path, mode, 0) < 0 ? -EACCES : take_fd(&fd);
}

static int open_file(struct node *node, const struct actor *actor, int flags)
{
	autoclose int fd = share_open_host(node, flags);

	if (fd == -EACCES && share_node_of(node)->just_made)
		fd = open_despite_mode(node, flags);
	share_node_of(node)->just_made = false;

	/* Locks in a writable share are the host's, so that both sides can use one database. */
	int err = fd < 0 ? fd : handle_new(node, fd, !node->mount->read_only);
	return err < 0 ? err : take_fd(&fd);
}

static int read_link(struct node *node, const struct actor *actor, char out[PATH_MAX])
{
	autoclose int fd = share_watch_host(node);
	long length = fd < 0 ? fd : check_long(readlinkat(fd, "", out, PATH_MAX - 1));

	if (length >= 0)
		out[length] = '\0';
	return (int)length;
}

/* So that the host gets a deleted file's space back at the guests' last close. */
static void idle(struct node *node)
{
	content_free(take_ptr(&share_node_of(node)->pin));
}

static void seen(struct node *base, const struct actor *actor, int fd, const struct stat *st)
{
	struct share_node *node = share_node_of(base);

	if (node->pin || !S_ISREG(st->st_mode))
		return;
	autoclose int pin = procfs_pin_fd(actor->tid, fd, st);
	/* With a link it is another file, which has been given the deleted one's number. */
	if (pin >= 0 && st->st_nlink == 0)
		content_adopt(take_fd(&pin), &node->pin);
	base->idled = false;
}

const struct node_ops share_file_ops = {
	.refresh = share_refresh,
	.change = share_change,
	.readlink = read_link,
	.open = open_file,
	.watch_host = share_watch_host,
	.idle = idle,
	.seen = seen,
	.destroy = share_destroy,
};
