/* flock(), POSIX and open file description locks, which /proc/PID/fdinfo lists. */
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/file.h>

/* Stored. */
enum lock_type {
	LOCK_TYPE_FLOCK,
	LOCK_TYPE_POSIX,
	LOCK_TYPE_OFD,
};

struct lock {
	uint32_t type;
	bool exclusive;
	/* A length of 0 reaches past any end. */
	uint64_t start, length;
};

/* Takes "lock:\t1: POSIX  ADVISORY  WRITE 12 00:01:34 0 EOF" apart. */
static bool parse_lock(char *line, struct lock *lock)
{
	enum {
		TYPE = 2,
		ACCESS = 4,
		START = 7,
		END,
		WORD_COUNT
	};
	const char *words[WORD_COUNT];
	char *rest = NULL;

	for (int i = 0; i < WORD_COUNT; i++) {
		words[i] = strtok_r(i == 0 ? line : NULL, " \t", &rest);
		if (!words[i] || !streq(words[0], "lock:"))
			return false;
	}
	lock->type = streq(words[TYPE], "FLOCK")   ? LOCK_TYPE_FLOCK
		     : streq(words[TYPE], "POSIX") ? LOCK_TYPE_POSIX
						   : LOCK_TYPE_OFD;
	lock->exclusive = streq(words[ACCESS], "WRITE");
	lock->start = strtoull(words[START], NULL, 10);
	lock->length =
		streq(words[END], "EOF") ? 0 : strtoull(words[END], NULL, 10) - lock->start + 1;
	return lock->type != LOCK_TYPE_OFD || streq(words[TYPE], "OFDLCK");
}

static int put_locks(struct saver *saver, const struct descriptor *descriptor, struct buf *fields)
{
	autobuf struct buf info = { 0 };
	int err = descriptor_read_info(descriptor, &info);
	struct lock lock;

	for (char *rest = info.data, *line; err >= 0 && (line = strsep(&rest, "\n"));) {
		/* A POSIX lock is its process's, and the others are their open file's. */
		if (!parse_lock(line, &lock) ||
		    (lock.type != LOCK_TYPE_POSIX && descriptor->file != descriptor))
			continue;
		holder_put(fields, descriptor);
		buf_put_u32(fields, lock.type);
		buf_put_u32(fields, lock.exclusive);
		buf_put_u64(fields, lock.start);
		buf_put_u64(fields, lock.length);
		err = put_list(saver, PART_LOCKS, fields, 0, false);
	}
	return MIN(err, 0);
}

int locks_save(struct saving *saving)
{
	autobuf struct buf fields = { 0 };
	int err = 0;

	for (size_t i = 0; err == 0 && i < saving->table.count; i++) {
		const struct descriptor *descriptor = &saving->table.all[i];

		if (descriptor->has_locks && descriptor->type != FILE_OUTSIDE)
			err = put_locks(saving->saver, descriptor, &fields);
	}
	return err < 0 ? err : put_list(saving->saver, PART_LOCKS, &fields, 0, true);
}

static long take_lock(struct holder holder, const struct lock *lock)
{
	const struct flock range = { .l_type = lock->exclusive ? F_WRLCK : F_RDLCK,
				     .l_whence = SEEK_SET,
				     .l_start = (off_t)lock->start,
				     .l_len = (off_t)lock->length };
	const uint64_t fd = (uint64_t)holder.number;

	if (lock->type == LOCK_TYPE_FLOCK)
		return puppet_call(
			&holder.task->tracee,
			SYSCALL(flock, fd, (lock->exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB));

	const int err = task_write(holder.task, puppet_data(), &range, sizeof(range));
	const uint64_t command = lock->type == LOCK_TYPE_POSIX ? F_SETLK : F_OFD_SETLK;
	return err < 0 ? err
		       : puppet_call(&holder.task->tracee,
				     SYSCALL(fcntl, fd, command, puppet_data()));
}

static int load_lock(struct loader *loader, struct reader *fields)
{
	const struct holder holder = holder_take(fields);
	struct lock lock = { .type = reader_u32(fields) };
	autonode struct node *node = NULL;
	struct handle *handle;

	lock.exclusive = reader_u32(fields);
	lock.start = reader_u64(fields);
	lock.length = reader_u64(fields);
	if (fields->failed || lock.type > LOCK_TYPE_OFD ||
	    node_of_fd(&holder.task->actor, holder.number, &node, &handle) < 0)
		return -EBADMSG;
	/* As for a guest, a file that is the host's too is not locked: see sentry/lock.c. */
	if (!handle->lockable)
		return 0;

	const long err = take_lock(holder, &lock);
	if (err == -EAGAIN || err == -EACCES)
		return inode_refuse(
			&loader->why, holder.task, node,
			"whose lock another program now holds; end that, or the sandbox "
			"that was checkpointed");
	return err < 0 && err != -ESRCH ? -EBADMSG : (int)err;
}

int locks_load(struct loader *loader, struct reader *fields)
{
	int err = 0;

	while (err == 0 && fields->left)
		err = load_lock(loader, fields);
	return err;
}
