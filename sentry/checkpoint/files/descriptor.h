/*
 * What the files that save and load descriptors share.
 *
 * A descriptor leads to an open file, and some open files to an object that they have in common: a
 * pipe or a pty. A restore makes each in that order, gives it away and closes it, so the sentry
 * never holds many. What ties descriptors together, or would disturb the others, comes last.
 */
#pragma once

#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/files/inode.h"

#include <linux/major.h>
#include <sys/sysmacros.h>

#define MAX_DESCRIPTORS (1u << 20)
#define MAX_FD_NUMBER (1 << 20)

/* The kernel sets it at every open(), but not in a pipe(). libc defines O_LARGEFILE as 0. */
#define KERNEL_O_LARGEFILE 0100000

static inline bool is_pty_slave(dev_t device)
{
	return major(device) == UNIX98_PTY_SLAVE_MAJOR;
}

struct descriptor {
	struct task *task;
	int number;
	bool close_on_exec, has_locks;
	int flags;
	int64_t position;
	dev_t dev, rdev;
	ino_t ino;
	enum file_type type;
	uint64_t object;
	/* The one among those of its open file that stands for them all. */
	struct descriptor *file;
	size_t place; /* in `sorted` */
};

/* table.c */

#define TAKEN_AT_ONCE 32

struct table {
	struct descriptor *all; /* by process, then by number */
	/* By type and object, and then so that those that could share an open file are together. */
	struct descriptor **sorted;
	size_t count;

	struct {
		const struct descriptor *of[TAKEN_AT_ONCE];
		int fds[TAKEN_AT_ONCE];
		size_t count;
	} taken;
};

/* Looks at every descriptor, and refuses those of no known type. It disturbs nothing. */
int table_survey(struct table *table, struct buf *why);
void table_free(struct table *table);
#define autotable __attribute__((cleanup(table_free)))

/* Sorts it again, after a type, an object or a `file` has changed. */
void table_sort(struct table *table);

/* Whether nothing that /proc shows tells their open files apart. */
bool descriptors_look_alike(const struct descriptor *a, const struct descriptor *b);

struct descriptor *table_find(const struct table *table, const struct task *task, int number);

/* A descriptor of the sentry's for the very open file. */
int table_take(struct table *table, const struct descriptor *descriptor);

/* Opens, to be read, a regular file that some guest has open. Else -ENODATA. */
int table_open_inode(const struct table *table, dev_t dev, ino_t ino);

/* Adds all of the descriptor's /proc/PID/fdinfo to `text`. */
int descriptor_read_info(const struct descriptor *descriptor, struct buf *text);

/* NULL if the sentry has never looked at it. */
struct handle *descriptor_handle(const struct descriptor *descriptor);

/* The text goes on from "process 12 (python3) holds descriptor 3, ". */
int descriptor_refuse(struct buf *why, const struct descriptor *descriptor, const char *reason);

/* sharing.c */

/* Sets each `file`, and sorts the table so that one open file's descriptors are together. */
int sharing_find(struct table *table);

/* Refuses a thread with a table of its own. */
int sharing_check_tables(const struct table *table, struct buf *why);

/* save.c and load.c */

/* Descriptors that are next to each other in `sorted`. */
struct group {
	struct descriptor **members;
	size_t count;
};

struct saving {
	struct saver *saver;
	struct table table;
	uint32_t sockets; /* how many have been put */
	uint64_t effort;  /* spent in search of what epolls watch */
};

struct open_file {
	int flags;
	int64_t position;
};

/* All but `load` may be NULL. */
struct file_kind {
	int (*check)(const struct descriptor *descriptor, struct buf *why);
	/* For the descriptors of one object: may find that they are of another type. */
	int (*settle)(struct saving *saving, struct group group);
	int (*save_object)(struct saving *saving, struct group group);
	/* Adds the type's own fields of an open file, which the sentry has as `fd`. */
	int (*save)(struct saving *saving, const struct descriptor *descriptor, int fd,
		    struct buf *fields);
	/* Takes them, and returns the open file. Its offset and status flags are set afterwards. */
	int (*load)(struct loader *loader, const struct open_file *file, struct reader *fields);
};

extern const struct file_kind inode_kind, device_kind, folder_kind, path_kind, outside_kind,
	pipe_kind, socket_kind, eventfd_kind, timerfd_kind, signalfd_kind, pidfd_kind, epoll_kind,
	inotify_kind, pty_kind;
extern const struct file_kind *const file_kinds[FILE_TYPE_COUNT];

/* A descriptor that a restored process has, or is to get. */
struct holder {
	struct task *task;
	int number;
};

void holder_put(struct buf *fields, const struct descriptor *descriptor);

/* Fails the reader unless the process lives and the number is one that a guest could use. */
struct holder holder_take(struct reader *fields);

/* A descriptor of the sentry's for its open file. */
int holder_open_file(struct holder holder);

/* file.c */

/* Opens /dev/null or one of its kin. */
int device_open_minor(struct loader *loader, unsigned int minor, int flags);

/* given.c */

#define STREAM_COUNT 3

/* The `object` of what leads outside: a standard stream's number, or one of these. */
enum {
	OUTSIDE_NOWHERE = 3,
	/* Added to a stream's number, for a descriptor that follows the terminal where there is
	 * one. */
	OUTSIDE_TERMINAL = 4,
};

/* The `object` of a descriptor of an inode that the sandbox's own command was given, or -ENOENT. */
int outside_stream(const struct descriptor *descriptor);

/* Whether some command was given the inode. Pipes and ptys are not remembered. */
bool outside_was_given(const struct descriptor *descriptor);

/* The device of the terminal that the sandbox's own command was given, or 0. */
dev_t outside_terminal(void);

/* outside.c */

void outside_make(struct group group);

/* Takes the restoring command's streams for the sandbox's own. It may be called again. */
int outside_adopt(struct loader *loader);
void outside_finish(void);

/* pipe.c */

int pipe_load_object(struct loader *loader, struct reader *fields);

/* Lets go of the last one loaded, which is then the guests' alone. */
void pipe_finish(void);

/* pty.c */

int pty_load_object(struct loader *loader, struct reader *fields);
int pty_load_outer(struct loader *loader, struct reader *fields);

/* The master of the pty that guests know by `number`. It is made if need be, and stays ours. */
int pty_keep_master(struct loader *loader, uint32_t number);
int pty_open_slave(int master, int flags);
void pty_finish(void);

/* session.c */

int session_save_foregrounds(struct saving *saving);
int session_load_foreground(struct loader *loader, struct reader *fields);
void session_finish(void);

/* epoll.c */

int epoll_save_interests(struct saving *saving, struct group holders);
int epoll_load_interests(struct loader *loader, struct reader *fields);

/* inotify.c */

int inotify_save_state(struct saving *saving, const struct descriptor *descriptor);
int inotify_load_watches(struct loader *loader, struct reader *fields);
int inotify_load_events(struct reader *fields);

/* owner.c */

/* Adds an entry of PART_OWNER, if the open file sends signals or is set up to. */
void owner_put(struct buf *fields, const struct descriptor *descriptor, int fd);
int owner_save(struct saver *saver, const struct buf *entries);
int owner_load(struct reader *fields);

/* locks.c */

int locks_save(struct saving *saving);
int locks_load(struct loader *loader, struct reader *fields);
