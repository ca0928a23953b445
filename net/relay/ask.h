/* --ask-net: connections that wait for a person, and the trunks over which answers come. */
#pragma once

#include "net/pattern.h"
#include "net/trunk.h"

struct asker {
	void (*answered)(struct asker *asker, bool approved);
	struct list link;
};

int ask_set_patience(const char *milliseconds);
void ask_set_sandbox(const char *name);

/* Serves the clients of this listening socket, which it takes over. */
int ask_listen(int fd);

/* Joins the request for `destination`, or makes one. -EACCES if too many wait. */
int ask_start(struct asker *asker, const struct destination *destination);
void ask_cancel(struct asker *asker);

/* Acts on the fields of a TRUNK_ANSWER. -ENOENT if that request waits no more. */
int ask_answer(struct reader *fields);
