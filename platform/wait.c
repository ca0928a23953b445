#include "platform/wait.h"

int wait_on(struct waiter *waiter, struct waitq *queue, int interrupted_result)
{
	list_remove(&waiter->link);
	list_append(&queue->waiters, &waiter->link);
	waiter->interrupted_result = interrupted_result;
	return -ESLEEP;
}

void waitq_wake(struct waitq *queue)
{
	list_for_each(waiter, &queue->waiters, struct waiter, link) {
		list_remove(&waiter->link);
		waiter->wake(waiter);
	}
}

void waiter_keep(struct waiter *waiter, void *state, void (*drop_state)(void *state))
{
	void *old = waiter->state;
	void (*drop_old)(void *) = waiter->drop_state;

	waiter->state = state;
	waiter->drop_state = drop_state;
	if (old && drop_old)
		drop_old(old);
}

void waiter_reset(struct waiter *waiter)
{
	list_remove(&waiter->link);
	waiter->deadline = 0;
	waiter->timed_out = false;
	waiter_keep(waiter, NULL, NULL);
}
