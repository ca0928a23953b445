/* Named pipes: a host pipe each, with the rendezvous of open() done by the sentry. */
#pragma once

#include "fs/node.h"

/* As the `open` of struct node_ops. */
int fifo_open(struct node *node, const struct actor *actor, int flags);

/*
 * If the actor's call has slept in fifo_open(), goes on with that and returns true. The path is not
 * walked again: the peer may have removed the name by now.
 */
bool fifo_resume_open(const struct actor *actor, int flags, int *result);

/* Keeps the readers of an open FIFO from seeing a hang-up until a writer has come and gone. */
void fifo_await_writer(struct node *node);

void fifo_free(struct fifo *fifo); /* takes NULL */
