/* Starts a sandbox's first guest: confined, traced, and about to run the stub. */
#pragma once

#include "platform/util.h"

#include <linux/filter.h>
#include <sys/resource.h>

#define SPAWN_MAX_FDS 80

struct spawn_fd {
	int source, number;
};

struct spawn_request {
	const char *const *argv, *const *envp;
	/* All that the guest gets. */
	struct spawn_fd fds[SPAWN_MAX_FDS];
	size_t fd_count;
	int terminal; /* the sentry's descriptor of its controlling terminal, or -1 */
	uint64_t ignored_signals, blocked_signals;
	struct rlimit open_files;
	struct sock_fprog filter;
	bool wants_listener;
	/* If set, the new process runs this, with a descriptor of the stub, in place of an exec. */
	void (*stay)(int stub);
};

enum spawn_step {
	SPAWN_STUB,
	SPAWN_FORK,
	SPAWN_TRACE,
	SPAWN_SESSION,
	SPAWN_CONFINE,
	SPAWN_FILTER,
	SPAWN_DESCRIPTORS,
	SPAWN_EXEC,
};

struct spawn_result {
	pid_t pid;
	int listener; /* if one was wanted */
	enum spawn_step failed_step;
};

/* Returns once the guest is stopped at its exec. After a failure, no process is left. */
int spawn_guest(const struct spawn_request *request, struct spawn_result *result);

bool spawn_uses_number(const struct spawn_request *request, int number);

/* Makes a process that is confined and filtered already the guest. Returns only if `*step` fails.
 */
int spawn_exec(const struct spawn_request *request, int stub, enum spawn_step *step);
