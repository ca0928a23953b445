/* The host's /proc, through which the sentry looks at guests and reopens descriptors. */
#pragma once

#include "platform/buf.h"

#include <sys/stat.h>

/* Opens /proc, and checks that it shows this process. */
int procfs_init(void);
int procfs_fd(void);

/* Reads the start of /proc/TID/NAME with one read(), and terminates it. Returns its length. */
ssize_t procfs_read(pid_t tid, const char *name, char *out, size_t size);

/* Opens /proc/TID/NAME for reading. */
int procfs_open(pid_t tid, const char *name);

/* Adds all of /proc/TID/NAME to `out`, as buf_read_all() does. */
int procfs_read_all(pid_t tid, const char *name, struct buf *out, size_t limit);

/* The number after "\nKEY:" in a text such as /proc/PID/status, or -ENOENT. */
int procfs_field(const char *text, const char *key, int base, uint64_t *value);

/* The status of the inode behind a thread's descriptor, or -EBADF. */
int procfs_stat_fd(pid_t tid, int fd, struct stat *st);

/* An O_PATH descriptor for that inode, or -EBADF if it is no longer the one in `expected`. */
int procfs_pin_fd(pid_t tid, int fd, const struct stat *expected);

struct fd_info {
	int64_t position;
	int flags; /* with O_CLOEXEC */
	uint64_t ino, mount_id;
};

/* One consistent look at a thread's open file. */
int procfs_fd_info(pid_t tid, int fd, struct fd_info *info);

/* The process behind a thread's pidfd, or -EBADF. */
pid_t procfs_pid_of_fd(pid_t tid, int fd);

/* A new, close-on-exec open file for the inode behind the sentry's own `fd`. */
int procfs_reopen(int fd, int flags);

/* Whether an entry of /proc/PID/pagemap is a page that no file holds. A guard is no page. */
static inline bool pagemap_is_private(uint64_t entry)
{
	const uint64_t present = 1ULL << 63, swapped = 1ULL << 62, file = 1ULL << 61,
		       guard = 1ULL << 58;

	return entry & (present | swapped) && !(entry & (file | guard));
}

/* Whether no other process has the page mapped. */
static inline bool pagemap_is_exclusive(uint64_t entry)
{
	return entry >> 56 & 1;
}

struct process_stat {
	char state;
	pid_t parent, group, session;
	dev_t terminal;
	pid_t foreground; /* that terminal's group */
	/* In clock ticks: its own, and that of the children that it has waited for. */
	uint64_t cpu, children_cpu;
	uint64_t resident_pages;
	uint64_t stack_start, heap_start;
	int exit_signal;
	int wait_status; /* of a zombie */
};

int procfs_process_stat(pid_t pid, struct process_stat *out);
