/*
 * File trees that are described by constant tables.
 *
 * A node is made for each look-up and lives only while something refers to it. It knows the path
 * of its namesake on the host, which is built from table entries and checked numbers, never from
 * a guest's text. So the host is never asked for "self", nor for anything that no table lists.
 */
#pragma once

#include "fs/proc/proc.h"

struct pseudo_entry;

struct pseudo_node {
	struct node node;
	const struct pseudo_entry *entry;
	/* Of a member of a series, as the host counts. */
	int number;
	/* The task that this node or a folder above it stands for, or 0. */
	pid_t tid;
	/* The process that looked it up. */
	pid_t finder;
	char host_path[96];
};

/* An operation on a node whose task, if it has one, exists and may be seen by the actor. */
struct pseudo_request {
	struct pseudo_node *node;
	const struct actor *actor;
	struct proc_task task;
};

/* Numbered names, such as "cpu0" or "1234". */
struct pseudo_series {
	/* Adds the numbers that a guest sees, in any order, with buf_put_u32(). */
	int (*list)(const struct pseudo_request *dir, const char *prefix, struct buf *numbers);
	/* The host's number for the guest's, or -ENOENT. If NULL, they are the same. */
	int (*find)(const struct pseudo_request *dir, int number);
};

enum pseudo_flag {
	/* It exists only if the host has its namesake. */
	PSEUDO_IF_HOST = 1 << 0,
	/* It is only for those who may inspect its task. */
	PSEUDO_PRIVATE = 1 << 1,
	/* Its number is a task's id. */
	PSEUDO_TASK = 1 << 2,
};

/*
 * A row of a folder's table. A row without a name ends the table; if it has `children`, the folder
 * goes on with those. A folder has one series at most.
 */
struct pseudo_entry {
	const char *name; /* of a series, the prefix */
	mode_t mode;
	unsigned int flags;
	const struct pseudo_series *series;
	const struct pseudo_entry *children;

	/* The contents of a file or link: a constant, or whatever `show` adds to `out`. */
	const char *text;
	int (*show)(const struct pseudo_request *request, struct buf *out);
	/* Opens a file for reading, in place of a snapshot of its contents. */
	int (*open)(const struct pseudo_request *request, int flags);
	/* Makes a file writable. Gets the last line that was written, some time afterwards. */
	void (*store)(const struct pseudo_request *request, const char *value);
	/* Makes a link a magic link, whose text is its target's path. */
	int (*follow)(const struct pseudo_request *request, struct node **out);
	/* Corrects the attributes. The request has no actor. */
	void (*refresh)(const struct pseudo_request *request, struct attr *attr);
};

#define PSEUDO_DIR(name_, table) .name = (name_), .mode = S_IFDIR | 0555, .children = (table)
#define PSEUDO_FILE(name_, mode_) .name = (name_), .mode = S_IFREG | (mode_)
#define PSEUDO_LINK(name_) .name = (name_), .mode = S_IFLNK | 0777
#define PSEUDO_TEXT(name_, text_) PSEUDO_FILE(name_, 0444), .text = (text_)
#define PSEUDO_SHOW(name_, show_) PSEUDO_FILE(name_, 0444), .show = (show_)
/* A snapshot of the host's file. */
#define PSEUDO_COPY(name_) PSEUDO_SHOW(name_, pseudo_read_host), .flags = PSEUDO_IF_HOST
/* The host's file itself, read-only, so that a rewind gives fresh values. */
#define PSEUDO_LIVE(name_) PSEUDO_FILE(name_, 0444), .open = pseudo_open_host

struct pseudo_fs {
	struct mount mount;
	/* A descriptor of the host's tree of the same kind, which the caller does not close. */
	int (*host_root)(void);
	/* The size that regular files claim. */
	int64_t file_size;
};

/* Completes `fs->mount` with a device number and a root. */
struct mount *pseudo_fs_init(struct pseudo_fs *fs, const struct pseudo_entry *root);

/* Fills `request`. A NULL `actor` is the sentry, which may see everything. */
int pseudo_begin(struct pseudo_request *request, struct node *node, const struct actor *actor);

/* The members that the host's folder has. */
extern const struct pseudo_series pseudo_host_series;

/* These three are about the node's namesake on the host. */
int pseudo_list_host(const struct pseudo_request *dir, const char *prefix, struct buf *numbers);
int pseudo_read_host(const struct pseudo_request *request, struct buf *out);
int pseudo_open_host(const struct pseudo_request *request, int flags);

bool pseudo_host_has(const struct mount *mount, const char *host_path);

/* Opens a snapshot of the entry's `text` or `show`. */
int pseudo_open_snapshot(const struct pseudo_request *request, int flags);
