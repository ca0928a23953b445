/* What the operator has chosen. It is fixed before the first thread starts. */
#pragma once

#include "tools/runsbx/options.h"

#define KEY_VARIABLE "RUNSBX_API_KEY"

struct settings {
	const char *runsbx; /* the program */
	union listen_address address;
	struct buf key, tls_cert, tls_key; /* the last two are empty without TLS */
	const char *replica;
	uint32_t max_sandboxes, max_snapshots, max_connections, max_rate;
	const char *checkpoint_key; /* a file, or NULL */
	uint64_t max_saved;
	int64_t save_idle_ns; /* or SAVE_NEVER */
	bool save_on_exit, quiet;
};

extern struct settings settings;

/* Takes the key out of the environment, so that no child gets it. `options` must last. */
int settings_load(const struct options *options, const char *runsbx, struct buf *why);
