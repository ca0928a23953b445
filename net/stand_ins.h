/*
 * Which name each stand-in address is for. The relay decides that, and tells the sentry, which
 * keeps a copy only for checkpoints: guests remember addresses. Knowing a name grants nothing,
 * since the rules are asked about it at each connection.
 */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

/* They follow the sandbox's own address. Past this many, the oldest is given to a new name. */
#define MAX_STAND_INS 65000

/* As fields: u32 index, string name. */
struct stand_in {
	uint32_t index;
	char name[HOST_NAME_SIZE];
};

void buf_put_stand_in(struct buf *buf, uint32_t index, const char *name);

/* -EBADMSG unless the index is in range and the name is a host's. */
int reader_stand_in(struct reader *reader, struct stand_in *stand_in);

/* Adds the one stand-in in `fields` to the sentry's copy, as the newest. */
int stand_ins_note(struct reader *fields);

/* Visits the fields of each, oldest first. An error ends the visit, and is its result. */
int stand_ins_visit(int (*visit)(const struct buf *fields, void *context), void *context);
