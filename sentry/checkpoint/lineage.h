/*
 * The family tree of a sandbox's processes, and how to grow it again.
 *
 * A parent, a session and a group are had only by birth, setsid() and setpgid(). So a plan lists
 * such steps, with stand-ins for leaders that have died and for parents that left orphans behind.
 * Nothing here touches a process.
 */
#pragma once

#include "platform/buf.h"

/* Ids are those that guests see. */
struct relative {
	pid_t pid;
	pid_t parent; /* 0 for the sentry */
	pid_t session, group;
	bool signals_parent; /* with SIGCHLD, when it ends */
	bool is_zombie;
	int wait_status; /* of a zombie */
	/* Its threads other than the first: a range of the lineage's `threads`. */
	size_t first_thread, thread_count;
};

/* Zeroed, it is empty. */
struct lineage {
	pid_t sentry;
	pid_t command; /* the process with which the sandbox ends, or 0 */
	/* Oldest first. */
	struct relative *relatives;
	size_t count;
	pid_t *threads;
	size_t thread_count;
};

/* Adds a process, or a thread to the last process. */
void lineage_add(struct lineage *lineage, const struct relative *relative);
void lineage_add_thread(struct lineage *lineage, pid_t tid);
void lineage_free(struct lineage *lineage);

void lineage_encode(const struct lineage *lineage, struct buf *out);
int lineage_decode(struct reader *in, struct lineage *lineage);

/* Steps name processes by slot. The first slots are the relatives', and stand-ins follow. */
#define SLOT_FOUNDER (-1) /* a child of the sentry that is there before the first step */

enum step_kind {
	STEP_FORK,    /* `other` forks `slot`, whose parent is the sentry if that is the founder */
	STEP_SETSID,  /* by `slot` */
	STEP_SETPGID, /* `slot` joins the group of `other`, or founds its own */
	STEP_ADOPT,   /* `slot` becomes a subreaper */
	STEP_STOP_ADOPT, /* and ceases to be one */
	STEP_DISMISS,    /* the stand-in `slot` ends, and its parent `other` waits for it */
};

struct step {
	enum step_kind kind;
	int slot, other;
	pid_t id; /* what guests are to know `slot` as, or 0 */
};

struct plan {
	struct step *steps;
	size_t count, slot_count;
};

/*
 * Fails with -EBADMSG if no host could have had this tree, and with -EOPNOTSUPP if it came about in
 * a way that is not planned for. `*culprit` is then the process that cannot be placed. The caller
 * frees `plan->steps` in any case.
 */
int lineage_plan(const struct lineage *lineage, struct plan *plan, pid_t *culprit);
