/* The table of flags, which drives parsing and help. */
#pragma once

#include "tools/runsbx/options.h"

struct flag {
	const char *heading; /* in the help, for this row and those that follow */
	const char *name;
	char letter;
	const char *help;
	/* It does not describe a sandbox, so only a verb that lists it in main.c takes it. */
	bool verb_only;
	/* It is about this one run, so a fork does not inherit it. Nor does it any `verb_only`. */
	bool once;

	/* A flag with a value: its name in the help, what a good one is, and its setter. */
	const char *value, *expects;
	int (*set)(struct options *options, const char *value);
	/* If set, the value where none is joined by '='. The flag never takes the next word. */
	const char *implied;
	/* The value may hold a secret, so no message repeats it. */
	bool sensitive;

	/* A switch has no setter: it stores true, or what follows '=', in a bool of the options. */
	size_t field;
	bool inverted;
};

extern const struct flag flags[];
extern const size_t flag_count;
