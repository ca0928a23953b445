/* The table of flags, which drives parsing, policies, help, the man page and completions. */
#pragma once

#include "tools/runsbx/options.h"

struct flag {
	const char *heading; /* in the help, for this row and those that follow */
	const char *name;
	char letter;
	const char *help;
	/* It does not describe a sandbox, so only a verb that lists it in its row takes it. */
	bool verb_only;
	/* If set, the one verb that takes it, in place of an earlier row of the same name. */
	const char *verb;
	/* It is about this one run, so a fork does not inherit it. Nor does it any `verb_only`. */
	bool once;

	/* A flag with a value: its name in the help, what a good one is, and its setter. */
	const char *value, *expects;
	int (*set)(struct options *options, const char *value);
	/* If set, the value where none is joined by '='. The flag never takes the next word. */
	const char *implied;
	/* The value may hold a secret, so no message repeats it. */
	bool sensitive;
	/* The value is a pattern, whose reader takes care of a leading "~". */
	bool glob;
	/* For a flag that stands for others: sets those, after its own setter. */
	int (*expand)(struct options *options, const char *value, struct buf *why);

	/* A switch has no setter: it stores true, or what follows '=', in a bool of the options. */
	size_t field;
	bool inverted;
};

extern const struct flag flags[];
extern const size_t flag_count;

/* The row with that long name, or NULL. */
const struct flag *flag_named(const char *name);

/* The row that a mistyped name most likely meant, among those that `counts` takes; NULL takes all.
 */
const struct flag *flag_nearest(const char *name, bool (*counts)(const struct flag *));

/* Acts on one flag. `value` is NULL where none was given, and must outlive `options`. */
int flag_apply(struct options *options, const struct flag *flag, const char *value,
	       struct buf *why);
