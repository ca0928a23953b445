/*
 * Races against the sentry's checks. Each has a harmless side, which the sandbox allows, and a
 * forbidden one, which aims at what test/e2e/race.c has laid out in the working folder.
 */
#pragma once

#include "platform/util.h"

#include <err.h>

#define MAX_WAYS 8

/* What every marked host file holds, and every other file does not. */
#define MARK "marked"

struct race {
	const char *name;
	/* `target` is the host's process or port. */
	void (*prepare)(int target);
	/* Turns to the harmless side or the forbidden one. NULL where the host does that. */
	void (*flip)(bool forbidden);
	/* Makes one raced call, and tells whether it met the harmless side. Exits at a breach. */
	bool (*attempt)(unsigned int way);
	unsigned int ways;
};

extern const struct race path_race, descriptor_race, symlink_race;
extern const struct race address_race, owner_race;
extern const struct race stub_race, exec_race;

#define MUST(call)                           \
	({                                   \
		long result_ = (long)(call); \
		if (result_ == -1)           \
			err(1, "%s", #call); \
		result_;                     \
	})

/* Whether a call succeeded. A failure other than `refusal` ends the run. */
bool allowed(long result, int refusal);

/* Calls `flip` until the process ends. */
void start_flipping(void (*flip)(bool forbidden));

/* A path that one store changes, so that no mixture of two is ever seen. */
union short_path {
	_Atomic uint64_t word;
	char text[sizeof(uint64_t)];
};

void short_path_set(union short_path *path, const char *text);

/* The host's part in symlink_race. */
void swap_door(bool forbidden);
