/*
 * The server's files, in STORE_FOLDER of the state folder, where no guest sees them. Each is
 * replaced whole. None is synced unless asked: a sandbox does not outlast the host either.
 */
#pragma once

#include "tools/runsbx/strlist.h"
#include "tools/serve/http.h"

/* With its dot, it is no sandbox's id. */
#define STORE_FOLDER "serve.d"

/* Fails while another server has the folder. */
int store_open(struct buf *why);

/* Files are named ID.KIND. The path is for the caller to free. */
char *store_path(const char *id, const char *kind);

/* Takes over `value`. */
int store_write(const char *id, const char *kind, json_t *value, struct buf *why);

/* Fails unless it is an object whose "version" is `version`. */
int store_read(const char *id, const char *kind, int version, json_t **value, struct buf *why);

int store_sync(const char *id, const char *kind, struct buf *why);

/* Fields of what was read. These return whether there is one that fits. */
bool stored_text(const json_t *value, const char *key, char *out, size_t size);
bool stored_time(const json_t *value, const char *key, int64_t *ms);

/* Says that the file is damaged, and returns -EBADMSG. */
int store_damaged(const char *id, const char *kind, struct buf *why);

void store_remove(const char *id, const char *kind);

/* Adds the ids that have a file of that kind. */
void store_list(const char *kind, struct strlist *ids);
