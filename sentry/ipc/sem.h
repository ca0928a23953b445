/* Semaphore sets, for the code that operates on them. */
#pragma once

#include "sentry/ipc/object.h"

#define SEM_MAX_VALUE 32767
#define SEM_MAX_OPERATIONS 500 /* in one call */

struct semaphore {
	int value;
	pid_t last_user;
};

struct sem_set {
	struct ipc_object object;
	time_t otime;
	struct list undos;
	int count;
	struct semaphore semaphores[];
};

/* sem.c */

int sem_set_find(const struct task *task, int id, int want, struct sem_set **out);

/* sem_op.c */

/* Carries out the sleeping calls that the set's values now allow. */
void sem_run_sleepers(struct sem_set *set);

/* How many calls wait for semaphore `number` to be zero, or else to rise. */
int sem_count_sleepers(const struct sem_set *set, int number, bool for_zero);

/* Forgets every task's adjustments for `count` semaphores, from `first` on. */
void sem_clear_undos(struct sem_set *set, int first, int count);
void sem_free_undos(struct sem_set *set);
