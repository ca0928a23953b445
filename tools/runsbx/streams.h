/*
 * The command's descriptors. A guest may hold a pipe, /dev/null or a read-only file; for anything
 * else of the caller's it gets a pipe or a pty, and runsbx copies the bytes.
 */
#pragma once

#include "tools/runsbx/options.h"
#include "tools/runsbx/terminal.h"

#define STREAMS_SLOTS (STANDARD_STREAMS * PUMP_SLOTS + TERMINAL_SLOTS)

/* A standard stream that goes through a pipe. */
struct piped_stream {
	struct pump pump;
	int our_end; /* -1 unless the pump is running */
	int guest_end;
	/* How much more to take from the pipe: all, or what it held when an entered command ended.
	 */
	size_t left;
	int kept_end; /* `our_end`, after that much */
	int error;    /* why bytes were lost, if the user must be told */
};

enum streams_use {
	STREAMS_FIRST,    /* for the command that the sandbox ends with */
	STREAMS_ENTERING, /* for a later one: no guest gets a pipe that the caller reads */
	STREAMS_UNUSED,   /* there is no command */
};

struct streams {
	/* What to attach to CONTROL_START, and the number that each has in the guest. */
	int fds[CONTROL_MAX_FDS], numbers[CONTROL_MAX_FDS];
	uint32_t count;
	int terminal_number; /* -1 for none */

	struct terminal *terminal; /* NULL for none */
	struct piped_stream piped[STANDARD_STREAMS];
	/* For output and error together. If `counted`, neither goes past the pumps. */
	struct allowance allowance;
	bool counted;
	/* The sandbox outlasts the command, so other guests may keep its descriptors. */
	bool entering, draining;
	int null_fd;
	int reopened_input; /* a read-only view of a writable standard input, or -1 */
};

/*
 * Call this before anything else is opened for good, while descriptors are still as the caller
 * left them. Afterwards 0, 1 and 2 are open. Call streams_close() whatever the result.
 */
int streams_open(struct streams *streams, const struct options *options, enum streams_use use,
		 struct buf *why);
void streams_close(struct streams *streams);

/* Once its output is drained: gives the pipes that guests still hold, and returns their count. */
uint32_t streams_still_written(const struct streams *streams, int pipes[STANDARD_STREAMS]);

/* Lets go of what has been sent, so that a guest's close() is seen at the other end. */
void streams_handed_over(struct streams *streams);

/* Fills the slots, and returns how many nanoseconds may pass until streams_step(), or -1. */
int64_t streams_watch(const struct streams *streams, struct pollfd slots[STREAMS_SLOTS]);
void streams_step(struct streams *streams, const struct pollfd slots[STREAMS_SLOTS]);

/* With the command gone: ends the input, delivers what it can, and says whether more remains. */
bool streams_drain(struct streams *streams);

/* Fails if a stream could not be read or written, other than because its other end had left. */
int streams_check(const struct streams *streams, struct buf *why);
