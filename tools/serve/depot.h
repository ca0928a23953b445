/*
 * The checkpoints in the store: how much room they take, and how many are written or read at once.
 * They are written with --key-file, if the server has one.
 */
#pragma once

#include "tools/serve/record.h"

/* Of a sandbox that is saved, and of a snapshot's processes. */
#define CHECKPOINT_KIND "checkpoint"
#define MEMORY_KIND "memory"

#define MAX_TURNS 8

void depot_open(void);

/* How many checkpoints may be written at once, and how many read. */
unsigned depot_turns(void);

/* Of all the files. */
uint64_t depot_bytes(void);

/* A turn to write, and room for what is written. Zero it first. */
struct booking {
	bool has_turn;
	uint64_t bytes;
};

/* Returns whether there was a turn: at once, or with `wait` in a while. */
bool depot_book_turn(struct booking *booking, bool wait);

/* `bytes` is what --memory counts of the sandbox. -EDQUOT at --max-saved. */
int depot_book_room(struct booking *booking, uint64_t bytes, struct buf *why);

void depot_release(struct booking *booking);
#define autobooking __attribute__((cleanup(depot_release)))

/* As launch_restore(), in its turn. -EBUSY if that does not come. */
int depot_restore(const struct record *record, const char *file, bool paused, struct buf *why);
