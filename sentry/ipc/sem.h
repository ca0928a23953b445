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

struct undo_list {
	unsigned int refs;
	struct list undos;
};

/* What one list adds to each semaphore of one set, when its last task exits. */
struct undo {
	struct list list_link, set_link;
	const struct undo_list *list;
	struct sem_set *set;
	int16_t adjustments[];
};

/* sem.c */

extern struct ipc_table sem_table;

static inline struct sem_set *set_of(const struct ipc_object *object)
{
	return container_of(object, struct sem_set, object);
}

int sem_set_find(const struct task *task, int id, int want, struct sem_set **out);

/* sem_op.c */

/* Carries out the sleeping calls that the set's values now allow. */
void sem_run_sleepers(struct sem_set *set);

/* How many calls wait for semaphore `number` to be zero, or else to rise. */
int sem_count_sleepers(const struct sem_set *set, int number, bool for_zero);

/* Forgets every task's adjustments for `count` semaphores, from `first` on. */
void sem_clear_undos(struct sem_set *set, int first, int count);
void sem_free_undos(struct sem_set *set);

/* Adds adjustments for the set, all 0, to the list. NULL if there is no room for them. */
struct undo *sem_undo_new(struct undo_list *list, struct sem_set *set);

/* Takes NULL. The last reference applies it, in the name of the process that guests call `pid`. */
void sem_put_undo_list(struct undo_list *list, pid_t pid);
