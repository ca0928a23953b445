/* A surveyed set, for people and for programs. All of these write to `fd`. */
#pragma once

#include "tools/results/set.h"

/* The kind of thing through which it would run code later, or NULL. */
const char *result_risk(const struct result *result);

/* Adds "K PATH" and its remarks, with no newline. PATH starts from `folder`, unless that is NULL.
 */
void show_result(struct buf *line, const struct result *result, const char *folder,
		 bool with_conflict);

/* A line for each change, or with `chosen_only` for each that is chosen. */
int show_list(const struct result_set *set, int fd, bool chosen_only, const char *folder,
	      struct buf *why);

int show_json(const struct result_set *set, int fd, struct buf *why);

/* The chosen changes, from the host's files as they are now. */
int show_patch(const struct result_set *set, int fd, struct buf *why);

/* Writes `text` and empties it. */
int show_text(int fd, struct buf *text, struct buf *why);

/* What follows `folder` in `path`; or all of `path` if it is not below that. */
const char *path_from(const char *path, const char *folder);
