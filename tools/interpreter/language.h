/* The languages that a context can have. */
#pragma once

#include "platform/util.h"

#define LANGUAGE_NAMES "python, javascript, bash or r"

struct language {
	const char *name;
	/* These lists end with NULL. */
	const char *aliases[4];
	const char *programs[3]; /* the first that is on PATH */
	const char *arguments[5];
	const char *defaults[3]; /* NAME=VALUE, for variables that are not set */
	/* It takes an interrupt as a frame too, since no signal reaches a cell that spins. */
	bool wants_interrupt_frame;
};

/* By name or alias, in any case; or NULL. */
const struct language *language_named(const char *name);
