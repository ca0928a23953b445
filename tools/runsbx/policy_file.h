/* --policy: flags in a file, in the format that docs/policies.md describes. */
#pragma once

#include "tools/runsbx/options.h"

/* The newest format. A file without a `version` line is of version 1. */
#define POLICY_VERSION 1

/* Acts on each line of the file as on the flag that it names. */
int policy_read(struct options *options, const char *path, struct buf *why);

/* The same, for text that textfile_read() took from `path`. */
int policy_parse(struct options *options, const char *path, const char *text, struct buf *why);

/*
 * Adds the line "NAME = VALUE", quoted where it must be for policy_parse() to give back `value`,
 * and with no raw control character. A leading "~" still means the home folder, and what is a
 * pattern to the flag stays one. `value` is not empty; NULL writes a switch.
 */
void policy_append(struct buf *out, const char *name, const char *value);
