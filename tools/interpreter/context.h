/* A context's interpreter and its queue of cells. keeper.c takes the requests, and does the
 * waiting. */
#pragma once

#include "tools/interpreter/caller.h"
#include "tools/interpreter/interpreter.h"

#define CHUNK_BYTES 65536

enum phase {
	DOWN,
	STARTING,
	IDLE,
	BUSY
};

struct keeper {
	const char *id;
	int listener; /* -1 once the context is removed */
	struct interpreter *interpreter;
	enum phase phase;
	bool has_worked;
	unsigned count;
	int64_t interrupted, next_interrupt; /* 0 unless the cell is to end */
	struct buf last_words;               /* what it has printed while starting */
	struct buf news;                     /* for the next cell's standard error */
	uint64_t tickets;
	struct caller callers[MAX_CALLERS];
};

/* The one who has been in that state longest, or NULL. */
struct caller *first_in(struct keeper *keeper, enum caller_state state);
size_t count_in(const struct keeper *keeper, enum caller_state state);
void turn_away_all(struct keeper *keeper, enum frame_kind kind, const char *text);

static inline struct caller *running(struct keeper *keeper)
{
	return first_in(keeper, CALLER_RUNNING);
}

/* These pass on what the interpreter has printed or sent. The second does the first too. */
void pass_outputs(struct keeper *keeper);
void pass_events(struct keeper *keeper);

/* Tells of the interpreter's end, if it has ended. */
void notice_death(struct keeper *keeper);

/* Returns its wait status. The next cell starts another. */
int stop_interpreter(struct keeper *keeper);

/* Does what is due. Returns when to look again, or 0 for never. */
int64_t advance_cells(struct keeper *keeper);
