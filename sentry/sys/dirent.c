/* Listing folders. */
#include "fs/listing.h"
#include "fs/standin.h"
#include "fs/view.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

/* Bounds the work of one call. Readers loop until they get nothing. */
#define MAX_LISTING_BYTES (256 << 10)

static long sought(struct tracee *tracee, long result)
{
	return result < 0 ? result : (long)(uintptr_t)tracee->waiter.state;
}

/* Stores the position, and returns `length` as the call's result. */
static long advance(struct task *task, struct handle *handle, int fd, uint64_t position,
		    size_t length)
{
	if (length == 0 || standin_seek(handle, (int64_t)position))
		return (long)length;
	waiter_keep(&task->tracee.waiter, (void *)(uintptr_t)length, NULL);
	return trap_substitute(&task->tracee, SYSCALL(lseek, (uint64_t)fd, position, SEEK_SET),
			       TRAP_PROMPT, sought);
}

static long list_folder(struct task *task, const struct syscall *call, bool old_layout)
{
	autonode struct node *dir = NULL;
	struct handle *handle;
	int fd = int_arg(call, 0);
	int err = node_of_fd(&task->actor, fd, &dir, &handle);

	if (err < 0)
		return err;
	if (handle->kind != HANDLE_DIRECTORY)
		return handle->kind == HANDLE_PATH ? -EBADF : -ENOTDIR;
	int64_t start = standin_tell(handle, &task->actor, fd);
	if (start < 0)
		return -EBADF;

	struct listing listing =
		listing_new(MIN((uint32_t)call->arg[2], MAX_LISTING_BYTES), old_layout);
	err = vfs_list(&task->actor, dir, (uint64_t)start, &listing.lister);

	autobuf struct buf records = listing.records;
	if (start == 0)
		view_publish_listing(&task->actor, dir);
	if (err == 0 && records.length == 0 && listing.full)
		err = -EINVAL;
	if (err == 0)
		err = task_write(task, call->arg[1], records.data, records.length);
	return err < 0 ? err : advance(task, handle, fd, listing.position, records.length);
}

long sys_getdents(struct task *task, const struct syscall *call)
{
	return list_folder(task, call, true);
}

long sys_getdents64(struct task *task, const struct syscall *call)
{
	return list_folder(task, call, false);
}
