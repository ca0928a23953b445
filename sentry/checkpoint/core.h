/*
 * The parts of a checkpoint that make up processes. Checks, saves and loads keep the contract of
 * sentry/checkpoint/areas.h. A load that is given a task reads what follows that task's id.
 */
#pragma once

#include "sentry/checkpoint/areas.h"

/* machine.c: the processor and the kernel. */

int machine_save(struct saver *saver);

/* Comes before the first guest is spawned, since it chooses the filter. */
int machine_load(struct loader *loader, struct reader *payload);

/* For a checkpoint that turns out to hold a process: one that holds only files goes anywhere. */
int machine_check_processor(struct loader *loader);

/* Whether restored processes can have this kernel's vDSO in place of the one that they had. */
bool machine_keeps_vdso(void);

/* Otherwise they get this image. */
const struct buf *machine_vdso_standin(void);

/* Adds the monotonic and the boot clock, as the process sees them. */
void machine_put_clocks(struct buf *out, const struct process *process);

/* Sets the process's clocks ahead, if they would otherwise have gone back. */
void machine_load_clocks(struct reader *in, struct process *process);

/* family.c: which processes and threads there are. */

/* `command` is the host's id of the sandbox's own command, or 0. */
int family_check(pid_t command, struct buf *why);
int family_save(struct saver *saver, pid_t command);

/* Makes them all from `founder`, which it ends. Sets `*command`, or leaves it NULL. */
int family_load(struct loader *loader, struct reader *payload, struct task *founder,
		struct task **command);

/* space_save.c and space_load.c: address spaces. */

int space_check(const struct task *task, struct buf *why);
int space_save(struct saver *saver, struct task *task);

/* PART_SPACE begins one, PART_MAPPINGS and PART_PAGES fill it, and the last call completes it. */
int space_load(struct loader *loader, struct task *task, struct reader *payload);
int space_load_more(struct loader *loader, uint32_t kind, struct reader *payload);
int space_finish(void);

/* process.c and thread.c: what the host and the sentry keep for each. */

int process_check(const struct process *process, struct buf *why);
int process_save(struct saver *saver, struct process *process);
int process_load(struct loader *loader, struct task *task, struct reader *payload);

int thread_check(const struct task *task, struct buf *why);
int thread_save(struct saver *saver, struct task *task);
int thread_load(struct loader *loader, struct task *task, struct reader *payload);

/* Aborts a restartable sequence as the host would have. It comes before any puppet runs. */
void thread_leave_critical_section(struct task *task);

/* These add to, and read from, the parts of those two. */

/* signals.c: handlers, timers and pending signals. `task` is the process's first thread. */
int signals_put(struct buf *out, struct task *task);
int signals_load(struct reader *in, struct task *task);

/* timers.c. `*armed` counts those that are yet to fire, and will fire only once. */
int timers_check(const struct process *process, struct buf *why);
int timers_put(struct buf *out, struct task *task, size_t *armed);
int timers_load(struct reader *in, struct task *task);

/* persona.c: a thread's user, root and working folder. */
int persona_check(const struct task *task, struct buf *why);
void persona_put(struct buf *out, const struct task *task);
int persona_load(struct loader *loader, struct reader *in, struct task *task);

/* From now on a thread must be of the user `cred`, or with NULL may be of any. */
void persona_require(const struct cred *cred);

/* Adds the path by which persona_find() finds `node` again; "" for NULL, or if it has none. */
void persona_put_path(struct buf *out, struct node *node);
int persona_find(const struct loader *loader, const char *path, unsigned int flags,
		 struct node **out);

/* The first thread, which is the oldest. */
static inline struct task *leader_of(const struct process *process)
{
	return task_find(process->pid);
}
