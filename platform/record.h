/*
 * Records for the audit log, on their way to its writer (tools/audit/). Each process that reports
 * has a stream socket of its own to it, and keeps nothing back, so its death loses no record.
 *
 * On the wire, in the fields of platform/buf.h: u32 size of the rest, u64 nanoseconds since 1970,
 * u64 job, the event's name, and then fields. A field is u32 type, its key, and a u64 or else
 * u32 size and bytes. docs/audit.md lists the events and their keys.
 */
#pragma once

#include "platform/buf.h"

/* Room for the longest arguments that exec takes. */
#define RECORD_MAX_SIZE (8u << 20)

enum field_type {
	FIELD_NUMBER = 1,
	FIELD_FLAG,
	FIELD_BYTES,
	FIELD_LIST,   /* strings, each ended by a NUL */
	FIELD_LABELS, /* a list of KEY=VALUE, for this record and all later ones of its job */
};

/* Takes over `socket`. `lost`, which may be NULL, is called once if the writer has gone. */
void record_open(int socket, void (*lost)(void));

/* Gives the socket back, or -1, and makes no more records. */
int record_close(void);

bool record_is_on(void);

/*
 * Starts `record` afresh. A `job` of 0 is the sandbox itself. Without a log it stays empty, and the
 * functions below do nothing to an empty one.
 */
void record_begin(struct buf *record, const char *event, uint64_t job);

void record_number(struct buf *record, const char *key, uint64_t value);
void record_flag(struct buf *record, const char *key, bool value);
void record_bytes(struct buf *record, enum field_type type, const char *key, const void *data,
		  size_t size);
/* Leaves the field out if `text` is NULL. */
void record_text(struct buf *record, const char *key, const char *text);
void record_list(struct buf *record, enum field_type type, const char *key, char *const *items,
		 size_t count);
/* Adds "error" with the errno's name, if `result` is negative. */
void record_error(struct buf *record, long result);

/* Waits while the writer is behind, which is what holds guests back. Leaves `record` empty. */
void record_send(struct buf *record);

/* For a process that reports on several sockets. One that is negative stands for no log. */
void record_begin_for(int socket, struct buf *record, const char *event, uint64_t job);
int record_send_to(int socket, struct buf *record);
