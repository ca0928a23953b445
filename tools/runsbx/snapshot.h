/* What --import-tar, --export-tar and --sync-tar add to the life of a sandbox, and so does fork. */
#pragma once

#include "sentry/control.h"
#include "tools/runsbx/outfile.h"

struct run;

struct snapshot {
	/* The archive to start from, and the helper that reads it. */
	const char *source_path;
	int source;
	pid_t loader;
	/* The socket that the sandbox's first files come on. */
	int layer;
	const struct sandbox_config *parent; /* of a fork */
	struct outfile destination;
};

#define SNAPSHOT_NONE                                                  \
	{                                                              \
		.source = -1, .layer = -1, .destination = OUTFILE_NONE \
	}

/* The steps of steps.h. */
int snapshot_prepare(struct run *run, struct buf *why);
int snapshot_before_command(struct run *run, struct buf *why);
int snapshot_after_command(struct run *run, struct buf *why);

/*
 * With the command sent: waits until the archive has been read. Returns false if a signal or
 * --timeout ended the run first, which the outcome then tells.
 */
bool snapshot_await_import(struct run *run);

void snapshot_free(struct snapshot *snapshot);

/*
 * Starts a helper that sends the archive `fd` to a sentry, and gives up past `room` bytes of
 * contents. Returns the sentry's end. Progress shows on `progress_fd`, unless that is -1.
 */
int snapshot_start_loader(int fd, const char *name, uint64_t room, int progress_fd, pid_t *pid,
			  struct buf *why);
