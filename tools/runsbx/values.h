/* Values as users write them. A parser returns -EINVAL for bad text, -ERANGE for too much. */
#pragma once

#include "platform/util.h"

/* "90" (seconds), "500ms", "1.5s", "10m", "2h". The result leaves room to add a clock to it. */
int parse_duration(const char *text, int64_t *ns);

/* The same, for a time that the relay gets as an int of milliseconds, at least one. */
int parse_interval(const char *text, int64_t *ns);

/* "4096" (bytes), "512M", "512MB", "512Mi", "512MiB", "1.5g": powers of 1,024, from K to T. */
int parse_size(const char *text, uint64_t *bytes);

/* The same, but not 0. */
int parse_size_limit(const char *text, uint64_t *bytes);

/* "true", "yes", "on", "1" and their opposites, in any case. */
int parse_bool(const char *text, bool *value);

/* How many insertions, deletions, changes and swaps lead from `typed` to `name`, case aside. */
size_t edit_distance(const char *typed, const char *name);
