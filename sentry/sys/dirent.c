/* Listing folders. */
#include "fs/standin.h"
#include "platform/buf.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

/* Bounds the work of one call. Readers loop until they get nothing. */
#define MAX_LISTING_BYTES (256 << 10)

/* How both layouts start. After it, getdents64() has the type and the name. */
struct __attribute__((packed)) record_head {
	uint64_t ino, next;
	uint16_t length;
};

struct listing {
	struct lister lister;
	struct buf records;
	size_t room;
	uint64_t position;
	bool old_layout; /* getdents(): the name, and the type in the record's last byte */
	bool full;
};

static bool add_record(struct lister *lister, const char *name, uint64_t ino, unsigned char type,
		       uint64_t next)
{
	struct listing *listing = container_of(lister, struct listing, lister);
	size_t name_size = strlen(name) + 1;
	const struct record_head head = { ino, next,
					  (uint16_t)ALIGN_UP(sizeof(head) + 1 + name_size, 8) };

	listing->full = head.length > listing->room - listing->records.length;
	if (listing->full)
		return false;

	char *record = memset(buf_extend(&listing->records, head.length), 0, head.length);
	memcpy(record, &head, sizeof(head));
	memcpy(record + sizeof(head) + !listing->old_layout, name, name_size);
	record[listing->old_layout ? head.length - 1U : sizeof(head)] = (char)type;
	listing->position = next;
	return true;
}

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

	struct listing listing = {
		.lister.emit = add_record,
		.room = MIN((uint32_t)call->arg[2], MAX_LISTING_BYTES),
		.old_layout = old_layout,
	};
	err = vfs_list(&task->actor, dir, (uint64_t)start, &listing.lister);

	autobuf struct buf records = listing.records;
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
