/*
 * The two ends between which a checkpoint passes: a sentry that saves and runsbx-checkpoint, that
 * helper and a sentry that restores, or two sentries. runsbx joins them by a pair of sockets for
 * the layer and one for the state, and reads neither.
 *
 * The helper speaks on a channel, in the frames of sentry/control.h. To save, it says ADMITTED once
 * it has its key, and is sent DESCRIBE. To load, it sends DESCRIBE. It ends with DONE or FAILED.
 */
#pragma once

#include "tools/runsbx/options.h"

#define CHECKPOINT_HELPER "runsbx-checkpoint"

struct conduit_end {
	int layer, state;
};

struct conduit {
	struct conduit_end sending, receiving;
	/* What the sender says: a connection to its sandbox, or the helper's channel. */
	int sender;
	pid_t helper; /* or 0 */
	bool helper_sends;
};

#define CONDUIT_NONE                                                         \
	{                                                                    \
		.sending = { -1, -1 }, .receiving = { -1, -1 }, .sender = -1 \
	}

int conduit_open(struct conduit *conduit, struct buf *why);

/*
 * Makes the sandbox `id` the sender, with CHECKPOINT_* `flags`. Returns once its guests are frozen,
 * with its description (description.h). They stay so until `sender` is closed.
 */
int conduit_ask_sandbox(struct conduit *conduit, const char *id, uint32_t flags,
			struct buf *description, struct buf *why);

/* Makes the helper the sender, reading `file` as the options say. */
int conduit_ask_file(struct conduit *conduit, int file, const struct options *options,
		     struct buf *description, struct buf *why);

/* Makes the helper the receiver, writing `file`. Returns its channel, once it is ready. */
int conduit_start_writer(struct conduit *conduit, int file, const struct options *options,
			 struct buf *why);

/* As client_await(), on the helper's channel. */
int conduit_await_helper(struct conduit *conduit, int channel, struct control_message *answer,
			 struct buf *why);

/*
 * The receiver has failed, as `why` says. If that only followed from the sender's failure, this
 * puts the sender's words in its place. The receiving end must still be open here.
 */
void conduit_find_cause(struct conduit *conduit, struct buf *why);

/* Ends the helper too. A sandbox that was held goes on. */
void conduit_close(struct conduit *conduit);
#define autoconduit __attribute__((cleanup(conduit_close)))
