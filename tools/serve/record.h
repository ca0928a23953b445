/*
 * All that the server knows of a sandbox. With its template, that is enough to build its flags
 * again: see launch.h. It is kept in the store, and docs/api.md has the format.
 */
#pragma once

#include "tools/runsbx/state.h"
#include "tools/serve/http.h"
#include "tools/serve/token.h"

#define RECORD_KIND "sandbox"
#define RECORD_VERSION 2

/* An id is the replica's name, a hyphen and this many hexadecimal digits. */
#define ID_DIGITS 20
#define ID_SIZE (MAX_ID_LENGTH + 1)

#define USER_SIZE 256
#define MS_PER_SEC 1000

/* Its JSON values are shared between copies, and so are replaced and never changed. */
struct record {
	/* These never change. */
	char id[ID_SIZE], template[ID_SIZE];
	char snapshot[ID_SIZE]; /* that it began as, or "" */
	char access_token[RANDOM_TEXT_SIZE], traffic_token[RANDOM_TEXT_SIZE];
	char request[RANDOM_TEXT_SIZE]; /* that made it */
	json_t *metadata, *env;         /* objects of strings */
	bool audited, auto_pause, auto_resume;
	int64_t started_ms;  /* since 1970, as is `end_ms` */
	int64_t lifetime_ms; /* its --timeout */

	int64_t end_ms;
	int64_t timeout_ms; /* the last that was asked for */
	bool paused;
	json_t *network; /* as network.h has it */
	/* The --user that it was last started with, or "". Its template may have changed since. */
	char user[USER_SIZE];

	bool saved;       /* it is its checkpoint, or on its way to or from that: see sleep.h */
	bool interrupted; /* by the server's exit, so the next one wakes it unasked */
	/* At its last checkpoint; and how much of that time was used before its last restore. */
	int64_t memory_bytes, disk_bytes, cpu_ms, earlier_cpu_ms;
};

/* Gives it an id and tokens of its own, and the present for a start. */
void record_christen(struct record *record, const char *request);

/* Sets `user` to what its template has now, if the server has that. */
void record_take_user(struct record *record);

struct record record_copy(const struct record *record);
void record_free(struct record *record);
#define autorecord __attribute__((cleanup(record_free)))

/* Until its --timeout. */
int64_t record_life_left_ms(const struct record *record);

/* That of a saved sandbox is synced. */
int record_save(const struct record *record, struct buf *why);
int record_load(const char *id, struct record *record, struct buf *why);

/* A new id that names this replica. */
void make_id(char id[ID_SIZE]);

/* The wall clock, since deadlines outlast the server. */
int64_t now_ms(void);

/* As 2026-01-31T12:00:00.000Z. */
json_t *json_of_time(int64_t ms);
