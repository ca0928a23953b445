/* One run of runsbx-inside, from the outside: what files.h and process.h are built on. */
#pragma once

#include "tools/agent/exec.h"
#include "tools/agent/wire.h"

/* In all, for an answer that is one list. */
#define AGENT_MAX_LIST_BYTES (16u << 20)

struct agent_channel {
	struct agent_exec exec;
	const struct agent_call *call;
	struct agent_call entering;
	struct wire_inbox inbox;
	size_t received;
};

#define AGENT_CHANNEL_NONE              \
	{                               \
		.exec = AGENT_EXEC_NONE \
	}

/* `words` are the operation and its arguments, ended by NULL. `env` may be NULL. */
int channel_open(struct agent_channel *channel, const struct agent_call *call,
		 const char *const *words, const char *const *env, struct buf *why);

/* The same as root, whatever user the call names. */
int channel_open_as_root(struct agent_channel *channel, const struct agent_call *call,
			 const char *const *words, struct buf *why);

/* Opens a channel to the keeper on the socket `prefix` and `name`. -ESRCH follows if none is. */
int channel_call(struct agent_channel *channel, const struct agent_call *call, const char *prefix,
		 const char *name, struct buf *why);

int channel_send(struct agent_channel *channel, enum wire_type type, const void *data, size_t size,
		 int64_t deadline, struct buf *why);

/*
 * The next frame, which lasts until the next call. WIRE_FAILED becomes a failure, with the guest's
 * errno. After -ETIMEDOUT it may be called again.
 */
int channel_receive(struct agent_channel *channel, struct wire_frame *frame, int64_t deadline,
		    struct buf *why);

/* The same, for a frame that must be of `type`. */
int channel_expect(struct agent_channel *channel, enum wire_type type, struct wire_frame *frame,
		   int64_t deadline, struct buf *why);

/* The next of a list of `type`. Returns 1, 0 at WIRE_DONE, or -EMSGSIZE if it is too long. */
int channel_item(struct agent_channel *channel, enum wire_type type, struct wire_frame *frame,
		 int64_t deadline, struct buf *why);

/* Waits until the program has gone into the background, so that no hang-up kills it. */
int channel_release(struct agent_channel *channel, struct buf *why);

/* After the last frame: lets the program end by itself, so that the log shows no kill. */
void channel_finish(struct agent_channel *channel);

void channel_close(struct agent_channel *channel);
#define autochannel __attribute__((cleanup(channel_close)))
