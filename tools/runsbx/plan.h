/* The sandbox that the flags describe, worked out against this host. */
#pragma once

#include "tools/runsbx/environment.h"
#include "tools/runsbx/mounts.h"
#include "tools/runsbx/rootfs.h"

#define DEFAULT_MEMORY_PERCENT 90
#define DEFAULT_DISK_PERCENT 50
#define DEFAULT_PIDS 8192

struct plan {
	struct sandbox_config config; /* points into the rest */
	struct rootfs rootfs;
	struct environment environment;
	char *workdir; /* absolute */
	struct rule_set rules;
	struct mount_set mounts;
	/* NAME=PLACEHOLDER for the secrets that restored processes know; or NULL. */
	const struct strlist *old_placeholders;
};

/* What the flags ask for. Zero `plan` first, and free it whatever the result. */
int plan_build(struct plan *plan, const struct options *options, struct buf *why);
void plan_free(struct plan *plan);

/* Completes a built plan. It stands apart so that it can be done while the sentry loads. */
int plan_add_defaults(struct plan *plan, struct buf *why);

/* That of --disk, or of --memory, or else its default. */
uint64_t plan_disk_limit(const struct limits *given);
uint64_t plan_memory_limit(const struct limits *given);

/* Sends a completed plan as CONTROL_CONFIGURE. */
int plan_send(const struct plan *plan, int socket);
