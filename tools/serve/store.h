/*
 * The server's files, in STORE_FOLDER of the state folder, where no guest sees them. Each is
 * replaced whole. Only a `durable` one is synced: a live sandbox does not outlast the host either.
 */
#pragma once

#include "tools/runsbx/strlist.h"
#include "tools/serve/http.h"

/* With its dot, it is no sandbox's id. */
#define STORE_FOLDER "serve.d"

/* Fails while another server has the folder, and waits for the verbs that a dead one has left. */
int store_open(struct buf *why);

/* A descriptor for each verb to keep while it works, which is how the next server knows of it. */
int store_work_lock(void);

/* Files are named ID.KIND. The path is for the caller to free. */
char *store_path(const char *id, const char *kind);

/* Takes over `value`. */
int store_write(const char *id, const char *kind, json_t *value, bool durable, struct buf *why);
int store_write_text(const char *id, const char *kind, const char *text, bool durable,
		     struct buf *why);

/* Fails unless it is an object whose "version" is from 1 to `version`. */
int store_read(const char *id, const char *kind, int version, json_t **value, struct buf *why);

/* False only if it is certain that there is none. */
bool store_has(const char *id, const char *kind);

/* The sizes of all the files of that kind. */
uint64_t store_bytes(const char *kind);

/* Fields of what was read. These return whether there is one that fits. */
bool stored_text(const json_t *value, const char *key, char *out, size_t size);
bool stored_number(const json_t *value, const char *key, int64_t *number);

/* Says that the file is damaged, and returns -EBADMSG. */
int store_damaged(const char *id, const char *kind, struct buf *why);

void store_remove(const char *id, const char *kind);
int store_remove_durably(const char *id, const char *kind, struct buf *why);

/* Adds the ids that have a file of that kind. */
void store_list(const char *kind, struct strlist *ids);
