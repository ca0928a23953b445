/* The table of verbs, which drives dispatch, help, the man page and completions. */
#pragma once

#include "tools/runsbx/flags.h"

enum operand_form {
	PLAIN,          /* flags may come anywhere among the operands */
	COMMAND,        /* flags end at the command's first word */
	ID_AND_COMMAND, /* the same, with an id somewhere before that */
};

#define ANY SIZE_MAX

struct verb {
	const char *name, *usage, *help;
	int (*run)(const struct options *options);
	/* The names of the flags that it takes, besides COMMON_FLAGS, with spaces between them. */
	const char *flags;
	/* How many operands it takes, not counting an id before a command. */
	size_t least, most;
	enum operand_form form;
	/* It also takes every flag that describes a sandbox. */
	bool plans_sandbox;
};

extern const struct verb verbs[];
extern const size_t verb_count;

bool verb_takes(const struct verb *verb, const struct flag *flag);
