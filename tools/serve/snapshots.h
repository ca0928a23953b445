/* Snapshots: a sandbox's files, variables and processes, in the store, to make new sandboxes of. */
#pragma once

#include "tools/serve/registry.h"

#define SNAPSHOT_NAME_SIZE 129

struct saved {
	char id[ID_SIZE], template[ID_SIZE], sandbox[ID_SIZE];
	char name[SNAPSHOT_NAME_SIZE]; /* or "" */
	int64_t created_ms;
};

/* Takes up those that are in the store. */
void snapshots_recover(void);

/* Of an acquired sandbox. `name` may be "". -EDQUOT at --max-snapshots. */
int snapshots_take(const struct sandbox *sandbox, const char *name, struct saved *saved,
		   struct buf *why);

/* By id, or else the newest of that name. Yields its variables and the path of its files. */
bool snapshots_find(const char *reference, struct saved *saved, json_t **env, char **archive);

/* By id, or else all of that name. Returns whether there was any. */
bool snapshots_remove(const char *reference);

/* A copy of them all, for the caller to free. */
struct saved *snapshots_list(size_t *count);
