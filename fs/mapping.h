/* The lines of the host's /proc/PID/maps, and the nodes behind them. */
#pragma once

#include "fs/node.h"

struct mapping {
	uint64_t start, end, offset;
	const char *access; /* four letters, not terminated */
	dev_t dev;
	uint64_t ino;
	const char *name;
};

/* Points into `line`. False for the lines of figures that follow a mapping in smaps. */
bool mapping_parse(const char *line, struct mapping *mapping);

/* Whether it is shared memory that never had a path. */
bool mapping_is_pathless(const struct mapping *mapping);

/* A reference to the file that is mapped, or NULL if the sandbox cannot name it. */
struct node *mapping_node(const struct actor *actor, const struct mapping *mapping);

/* Has every file that a thread has mapped count as sighted (fs/handle.h). */
void mapping_sight_all(pid_t tid);
