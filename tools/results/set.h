/*
 * A sandbox's changes, read to their end and laid beside the host's files. What is shown and what
 * is applied both come from this one copy.
 */
#pragma once

#include "platform/hash.h"
#include "tools/runsbx/changes.h"
#include "tools/runsbx/results.h"

enum result_kind {
	RESULT_NONE, /* no change, or out of scope */
	RESULT_ADDED = 'A',
	RESULT_MODIFIED = 'M',
	RESULT_DELETED = 'D',
};

/* Why applying a change could lose something of the host's. */
enum conflict {
	CONFLICT_NONE,
	CONFLICT_CHANGED,
	CONFLICT_REMOVED,
	CONFLICT_UNSEEN,
	CONFLICT_HIDDEN,
	CONFLICT_UNREADABLE,
	CONFLICT_UNRECORDED,
};

/* `size` bytes of `fd`, from `offset` on. */
struct contents {
	int fd; /* not its own; -1 if they were not needed */
	uint64_t offset, size;
	uint64_t stored; /* the size without the holes */
};

/* One path. Each has a result for its parent, up to the root. */
struct result {
	struct hash_link link;
	struct result *parent;

	/* What the sandbox has there. A `mode` of 0 is nothing. */
	mode_t mode;
	struct timespec mtime;
	char *target;
	struct contents contents;
	bool capable; /* it has file capabilities */
	bool passage; /* a folder that only leads to changes */
	bool opaque;  /* nothing that the host has below it stays */
	struct change_base base;

	/* The rest is set by survey_set(). A `host.st_mode` of 0 is nothing. */
	struct stat host;
	/* The nearest folder above it that was removed or replaced, if any. */
	const struct result *cover;
	enum result_kind kind;
	enum conflict conflict;
	bool stale;     /* a folder to be emptied, in which the host may have anything by now */
	bool identical; /* the host has it so already */
	bool settled;   /* there is nothing to apply */
	bool chosen;    /* to be applied */

	char path[]; /* absolute */
};

/* Zero it and set `request`. */
struct result_set {
	const struct results_request *request;
	int root; /* the request's base */
	/* Parents first. After survey_set(), in the order of a listing. */
	struct result **items;
	size_t count, capacity;
	struct hash_table by_path;

	/* Small files share one memfd. A sandbox's large ones are read where they are. */
	int spool;
	uint64_t spool_end, used;
	struct buf borrowed_fds;
};

/* Free the set whatever the result. */
int set_load(struct result_set *set, struct change_source *source, struct buf *why);
void set_free(struct result_set *set);

struct result *set_find(const struct result_set *set, const char *path);

/* Adds a result with nothing in the sandbox, at a `path` directly in `parent`. */
struct result *set_add(struct result_set *set, struct result *parent, const char *path);

bool set_has_in_scope(const struct result_set *set, const char *path);

bool set_leads_to_scope(const struct result_set *set, const char *path);

/* The host's status of `path`, reached through no symlink. `st` is zeroed where it fails. */
int set_stat_host(const struct result_set *set, const char *path, struct stat *st);

/* Returns an O_PATH descriptor of the host's folder. */
int set_open_folder(const struct result_set *set, const struct result *folder);

/* Opens the host's regular file for reading. -ESTALE unless it is still as in `result->host`. */
int set_open_host(const struct result_set *set, const struct result *result);

/* Adds the text of the host's symlink. */
int set_read_host_link(const struct result_set *set, const struct result *result, struct buf *out);

/* Whether nothing about a file has changed between two looks at it. */
bool same_status(const struct stat *a, const struct stat *b);

/* Reads `size` bytes from `offset` within the contents. A file that has shrunk ends in zeros. */
int contents_read(const struct contents *contents, uint64_t offset, void *out, size_t size);

/* For two of one size. False too if either cannot be read. Holes that both have are not read. */
bool contents_equal(const struct contents *a, const struct contents *b);

/* Writes them to the empty file `fd`, holes and all. */
int contents_write(const struct contents *contents, int fd);
