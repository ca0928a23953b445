/* Reading a log, which may hold anything. Its chain is checked along the way. */
#pragma once

#include <jansson.h>

#include "tools/audit/chain.h"

struct reading {
	const char *name;
	int fd;
	/* KEY=VALUE, ended by NULL. */
	char *const *labels;
	const char *expected_hash; /* or "" */
	struct chain chain;

	uint64_t lines, records, runs;
	uint64_t expected_line; /* the one that has `expected_hash`, or 0 */
	/* The first thing that shows the log not to be whole and unchanged, in words. */
	struct buf fault;
	bool only_unended; /* that is no more than a run without its end */
	bool lacks_key;    /* so no hash could be checked */
	json_t *open_runs;
};

/* `selected` says whether the record has the labels. */
typedef void record_visitor(const json_t *record, bool selected, void *context);

/* Reads all of `fd`. Set the first five fields and zero the rest. `visit` may be NULL. */
int reading_run(struct reading *reading, record_visitor *visit, void *context, struct buf *why);
void reading_free(struct reading *reading);

/* A record's fields. What is missing or of another type is "", 0 or false. */
const char *field_text(const json_t *record, const char *key);
uint64_t field_number(const json_t *record, const char *key);
bool field_flag(const json_t *record, const char *key);

/* The exact bytes of a text field, or of a list's item, for the caller to free. */
char *field_exact(const json_t *record, const char *key);
char *field_exact_item(const json_t *record, const char *key, size_t index);

bool is_event(const json_t *record, const char *event);

/* Whether it tells of a change to a file that succeeded, an open for writing among them. */
bool is_file_change(const json_t *record);

/* Whether such a change made the file at its "path". */
bool is_creation(const json_t *record);
