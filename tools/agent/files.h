/*
 * A sandbox's files, as one of its users finds them. The sandbox needs agent_add_flags(). Errors
 * are those of exec.h, -ENOKEY if the sandbox has no such user, or else the guest's, such as
 * -ENOENT.
 *
 * Where the call names a user, a relative path starts in their home folder, and otherwise in the
 * sandbox's folder. So does "~". The user "user" is made at first use if the image has none.
 *
 * Every string that comes back is a guest's, and may hold any bytes but NUL.
 */
#pragma once

#include "tools/agent/channel.h"

/* Its strings last until the next call on what it came from. */
struct agent_entry {
	const char *path; /* absolute */
	const char *name; /* the end of that */
	mode_t mode;      /* as from lstat() */
	uint64_t size;
	struct timespec modified; /* in the years 1 to 9999 */
	const char *owner, *group;
	const char *target; /* of a symlink, else "" */
	mode_t target_mode; /* 0 unless that exists */
	/* Strings of KEY=VALUE, for reader_string() while any bytes are left. */
	struct reader metadata;
};

/* Gets each entry that a function finds. A negative result ends that, and is its result. */
struct agent_visitor {
	int (*visit)(void *context, const struct agent_entry *entry);
	void *context;
};

int agent_stat(const struct agent_call *call, const char *path, struct agent_visitor visitor,
	       struct buf *why);

/* Adds the absolute path of a folder to `found`. -ENOTDIR if it is something else. */
int agent_find_folder(const struct agent_call *call, const char *path, struct buf *found,
		      struct buf *why);
/* What is in a folder, `depth` levels down, by name. -EMSGSIZE beyond AGENT_MAX_LIST_BYTES. */
int agent_list(const struct agent_call *call, const char *path, uint32_t depth,
	       struct agent_visitor visitor, struct buf *why);

/* These two make the missing folders above. -EEXIST if the first finds a folder there. */
int agent_make_folder(const struct agent_call *call, const char *path, struct agent_visitor visitor,
		      struct buf *why);
int agent_move(const struct agent_call *call, const char *from, const char *to,
	       struct agent_visitor visitor, struct buf *why);

/* With all that is below it. What is not there is no error. */
int agent_remove(const struct agent_call *call, const char *path, struct buf *why);

/* Adds a regular file's bytes to `content`. -EFBIG, with the first `limit` added, if it has more.
 */
int agent_read_file(const struct agent_call *call, const char *path, size_t limit,
		    struct buf *content, struct buf *why);

/* Makes the missing folders above. An old file keeps its bytes unless all the new ones arrive. */
int agent_write_file(const struct agent_call *call, const char *path, const void *data, size_t size,
		     struct buf *why);

/* The same two in pieces. Start with AGENT_CHANNEL_NONE, and end with channel_close(). */

int agent_download_open(struct agent_channel *channel, const struct agent_call *call,
			const char *path, struct agent_entry *entry, struct buf *why);

/* Returns the size of the next piece, or 0 at the end. That need not come at the entry's size. */
ssize_t agent_download_next(struct agent_channel *channel, const void **data, struct buf *why);

/* For any number of files in turn. Each gets `metadata`: KEY=VALUE, ended by NULL; or NULL. */
int agent_upload_open(struct agent_channel *channel, const struct agent_call *call,
		      const char *const *metadata, struct buf *why);
int agent_upload_begin(struct agent_channel *channel, const char *path, struct buf *why);
int agent_upload_add(struct agent_channel *channel, const void *data, size_t size, struct buf *why);
int agent_upload_commit(struct agent_channel *channel, struct agent_entry *entry, struct buf *why);

/* Watching a folder. `flags` are of enum wire_watch_flag. */

struct agent_change {
	enum wire_change kind;
	const char *name; /* a path from the folder */
	bool has_entry;
	struct agent_entry entry;
};

/* Returns once changes are being noticed, which lasts until channel_close(). */
int agent_watch_open(struct agent_channel *channel, const struct agent_call *call, const char *path,
		     uint32_t flags, struct buf *why);

/* Returns 1. After -ETIMEDOUT it may be called again. -ENOBUFS if changes were lost. */
int agent_watch_next(struct agent_channel *channel, struct agent_change *change, int64_t deadline,
		     struct buf *why);

/* A watcher stays in the sandbox under `id`, and collects changes. -ESRCH if there is none. */
int agent_watcher_create(const struct agent_call *call, const char *path, uint32_t flags,
			 const char *id, struct buf *why);
int agent_watcher_remove(const struct agent_call *call, const char *id, struct buf *why);

/* Asks for its changes since the last time. The second gives them, and returns 1, or 0 at last. */
int agent_watcher_fetch(struct agent_channel *channel, const struct agent_call *call,
			const char *id, struct buf *why);
int agent_watcher_next(struct agent_channel *channel, struct agent_change *change, int64_t deadline,
		       struct buf *why);

/* The decoders behind all that. They return -EBADMSG unless every field is in range. */
int agent_decode_entry(struct reader body, struct agent_entry *entry);
int agent_decode_change(struct reader body, struct agent_change *change);
