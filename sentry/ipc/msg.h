/* Message queues, for checkpoints. */
#pragma once

#include "sentry/ipc/object.h"

struct message {
	struct list link;
	size_t size;
	/* From here on, as in the guest's memory. */
	long type;
	char text[];
};

struct queue {
	struct ipc_object object;
	struct list messages;
	uint64_t count, bytes, capacity;
	pid_t last_sender, last_receiver;
	time_t stime, rtime;
};

extern struct ipc_table msg_table;

static inline struct queue *queue_of(const struct ipc_object *object)
{
	return container_of(object, struct queue, object);
}

/* Adds a message as msgsnd() does, but even past the queue's capacity, which may have shrunk. */
int msg_restore(struct queue *queue, long type, const void *text, size_t size);
