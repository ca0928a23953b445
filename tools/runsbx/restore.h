/* What restore and fork --memory add to the life of a sandbox. For any other these do nothing. */
#pragma once

#include "tools/runsbx/conduit.h"
#include "tools/runsbx/description.h"

struct run;

struct restore {
	bool wanted;
	const char *parent; /* the id of the sandbox to copy, or NULL to read --file */
	struct conduit conduit;
	struct description description;
};

#define RESTORE_NONE                    \
	{                               \
		.conduit = CONDUIT_NONE \
	}

/* Before all else: asks for the checkpoint, and makes the saved sandbox's command the run's. */
int restore_begin(struct run *run, struct buf *why);

/* The steps of steps.h. */
int restore_hide_key(struct run *run, struct buf *why);
int restore_before_command(struct run *run, struct buf *why);

static inline bool restore_is_pending(const struct restore *restore)
{
	return restore->conduit.sender >= 0;
}

/* Makes a sentry that still waits for the checkpoint give up. */
void restore_abandon(struct restore *restore);

/* The sandbox is up, or never will be. Gives a failure that began at the source its cause. */
void restore_end(struct run *run);

void restore_free(struct restore *restore);
