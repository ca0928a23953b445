#include "fs/standin.h"

#include "fs/content.h"
#include "platform/procfs.h"

#include <fcntl.h>
#include <sys/mman.h>

/* Linux opens a file for neither reading nor writing with this access mode. */
#define O_NO_ACCESS O_ACCMODE

#define KERNEL_O_LARGEFILE 0100000
#define STATUS_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK)

/* The sentry shares the offsets of the folders that were used last. */
#define MAX_SHARED 24

struct standin {
	struct handle handle;
	int shared_fd;
	struct list shared_link;
};

static struct list shared;
static size_t shared_count;

static struct standin *standin_of(struct handle *handle)
{
	return container_of(handle, struct standin, handle);
}

static void stop_sharing(struct standin *standin)
{
	if (standin->shared_fd < 0)
		return;
	close_fd(&standin->shared_fd);
	list_remove(&standin->shared_link);
	shared_count--;
}

static void share(struct standin *standin, int fd)
{
	struct standin *oldest = list_first(&shared, struct standin, shared_link);

	if (oldest && shared_count == MAX_SHARED)
		stop_sharing(oldest);
	standin->shared_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (standin->shared_fd < 0)
		return;
	list_append(&shared, &standin->shared_link);
	shared_count++;
}

static void release(struct handle *handle)
{
	stop_sharing(standin_of(handle));
	free(standin_of(handle));
}

static struct standin *standin_new(struct node *node, const struct stat *st, enum handle_kind kind,
				   int flags)
{
	struct standin *standin = xcalloc(1, sizeof(*standin));

	standin->shared_fd = -1;
	standin->handle.kind = kind;
	standin->handle.open_flags = flags;
	standin->handle.release = release;
	handle_register(&standin->handle, node, st);
	handle_hold(&standin->handle);
	return standin;
}

int standin_open(struct node *node, enum handle_kind kind, int flags)
{
	autoclose int inode = check(memfd_create("runsbx", MFD_CLOEXEC));
	struct stat st;

	if (inode < 0)
		return inode;
	if (fstat(inode, &st) < 0)
		return last_error();
	int fd = procfs_reopen(inode, O_NO_ACCESS | (flags & O_NONBLOCK));
	if (fd < 0)
		return fd;

	struct standin *standin = standin_new(node, &st, kind, flags);
	if (kind == HANDLE_DIRECTORY)
		share(standin, fd);
	return fd;
}

int standin_open_lockable(struct node *dir, int flags)
{
	int err = dir->lock_file ? 0 : content_new(&dir->lock_file);
	struct stat st;

	if (err >= 0)
		err = content_stat(dir->lock_file, &st);
	if (err < 0)
		return err;

	struct handle *handle = handle_find(st.st_dev, st.st_ino);
	if (!handle)
		handle = &standin_new(dir, &st, HANDLE_DIRECTORY, flags)->handle;
	handle->lockable = true;
	handle_hold(handle);
	return content_open(dir->lock_file, O_RDONLY);
}

int standin_status_flags(const struct handle *handle)
{
	return (handle->open_flags & STATUS_FLAGS) |
	       (handle->kind == HANDLE_PATH ? 0 : KERNEL_O_LARGEFILE);
}

int64_t standin_tell(struct handle *handle, const struct actor *actor, int fd)
{
	struct standin *standin = standin_of(handle);
	struct fd_info info;

	if (standin->shared_fd >= 0) {
		list_remove(&standin->shared_link);
		list_append(&shared, &standin->shared_link);
		return check_long(lseek(standin->shared_fd, 0, SEEK_CUR));
	}
	int err = procfs_fd_info(actor->tid, fd, &info);
	return err < 0 ? err : info.position;
}

bool standin_seek(struct handle *handle, int64_t position)
{
	int fd = standin_of(handle)->shared_fd;

	return fd >= 0 && lseek(fd, position, SEEK_SET) >= 0;
}
