/* What `audit policy` gathers from a log, and the part of it that works out the view. */
#pragma once

#include <jansson.h>

#include "fs/veil.h"
#include "tools/runsbx/rules.h"

/* Sets are JSON objects, for their order and their keys of any bytes. */
struct trial {
	json_t *flags;   /* "name=value", as the runs had them */
	json_t *mounts;  /* destination -> {source, writable, used, changed} */
	json_t *paths;   /* of the image that were used -> true for a folder opened to be listed */
	json_t *created; /* paths that the guests made */
	json_t *hosts;   /* names that were allowed to resolve -> whether a connection followed */
	json_t *destinations, *secrets;
	json_t *links;        /* the image's symlinks that were followed */
	json_t *granted;      /* by --show, in every spelling */
	struct rule_set view; /* what --view project shows by itself */
	struct rule_set defaults;
	struct veil *credentials; /* made of those */
	bool wrote, has_own_root;
	bool saw_host, could_write; /* some run had --view host; some run had no --read-only */
};

static inline void set_add(json_t *set, const char *member)
{
	if (!json_object_get(set, member))
		json_object_set_new_nocheck(set, member, json_null());
}

/* The value for `path`, or else for the nearest folder above it that `set` has. */
static inline json_t *find_above(const json_t *set, const char *path)
{
	autofree char *folder = xstrdup(path);

	for (;;) {
		json_t *value = json_object_get(set, folder[0] ? folder : "/");
		char *slash = strrchr(folder, '/');

		if (value || !slash)
			return value;
		*slash = '\0';
	}
}

/* Notes a --show of the trial's. */
void view_note_grant(struct trial *trial, const char *typed);

/* Whether the policy needs that --show as it was typed, beside the lines of view_put(). */
bool view_keeps_grant(const struct trial *trial, const char *typed);

/* Appends the narrowest view that has what the trial used. It is never wider than the trial's. */
void view_put(const struct trial *trial, struct buf *out);
