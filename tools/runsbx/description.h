/*
 * What a checkpoint holds besides files and processes: the little that runsbx itself must know of
 * the saved sandbox. It is stored (docs/checkpoint-format.md), and grants nothing.
 */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

/* Small enough for a socket that nobody reads. */
#define DESCRIPTION_MAX_SIZE (96u << 10)

struct run;

/* Zeroed, it is empty. */
struct description {
	/* The sandbox's own command, if it had one, perhaps cut short. NULL follows the last word.
	 */
	struct strlist command;
	/* NAME=PLACEHOLDER for each of its secrets. */
	struct strlist placeholders;
};

void description_encode(struct buf *out, const struct run *run);
int description_decode(const struct buf *bytes, struct description *description);
void description_free(struct description *description);
