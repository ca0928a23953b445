/*
 * The cgroup that runsbx runs in, and the one that it makes for a sandbox where it may.
 *
 * `root` is where the hierarchies are mounted, and `membership` is the text of /proc/self/cgroup.
 */
#pragma once

#include "sentry/control.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_MEMBERSHIP_SIZE 8192

/* Leaves an empty text on a host without cgroups. */
void cgroup_read_membership(char membership[CGROUP_MEMBERSHIP_SIZE]);

/* The lowest memory limit at or above the caller, in version 1 or 2; UINT64_MAX for none. */
uint64_t cgroup_memory_ceiling(const char *root, const char *membership);

/* The caller's own cgroup, from malloc(), if a sandbox's can be made in it as it is; else NULL. */
char *cgroup_find_delegated(const char *root, const char *membership);

/* Fails unless `parent` is writable, and gives its children the controllers for `limits`. */
int cgroup_check_parent(const char *parent, const struct limits *limits, struct buf *why);

struct cgroup {
	char *path;      /* NULL for none */
	int pids_events; /* polls with POLLPRI once cgroup_limit_reached() may have news */
};

#define CGROUP_NONE ((struct cgroup){ .pids_events = -1 })

/* Makes an empty child of `parent`, after removing those that dead runs have left there. */
int cgroup_create(struct cgroup *cgroup, const char *parent, struct buf *why);

/* Sets the limits, and moves the sentry in. It must not have started a guest yet. */
int cgroup_confine(struct cgroup *cgroup, const struct limits *limits, pid_t sentry,
		   struct buf *why);

/* The limit that the kernel has enforced, if any. These two accept CGROUP_NONE. */
enum limit_kind cgroup_limit_reached(const struct cgroup *cgroup);
void cgroup_remove(struct cgroup *cgroup);
