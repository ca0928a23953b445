/* The keeper's connections. Each brings one request, and is closed after the answer. */
#pragma once

#include "tools/interpreter/frame.h"

#define MAX_WAITING_CELLS 32
/* With room for those who ask something else, or are told that the queue is full. */
#define MAX_CALLERS (2 * MAX_WAITING_CELLS)

enum caller_state {
	CALLER_FREE,
	CALLER_ASKING,
	CALLER_WAITING, /* for its turn, or without a cell for the interpreter to be ready */
	CALLER_RUNNING,
	CALLER_ANSWERED,
};

/* Zeroed, it is free. */
struct caller {
	enum caller_state state;
	int fd;
	uint64_t ticket;
	struct frames request;
	struct buf cell, unsent;
};

/* Takes a connection from the keeper's own user, or from root. */
void caller_accept(struct caller *caller, int listener);
void caller_close(struct caller *caller);

/* These do nothing for NULL, which stands for one that has gone. */
void caller_tell(struct caller *caller, enum frame_kind kind, const char *text);
void caller_answer(struct caller *caller, enum frame_kind kind, const char *text);
/* Ends a cell with an error. */
void caller_fail(struct caller *caller, const char *name, const char *message);

/* Adds what `fd` has, up to `most` bytes, to `out`. -EPIPE at its end; -EAGAIN if it has nothing.
 */
ssize_t read_some(int fd, struct buf *out, size_t most);
/* Writes what `fd` takes of `unsent`, and removes that. */
int write_some(int fd, struct buf *unsent);
