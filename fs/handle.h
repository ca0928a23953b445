/*
 * From a guest's descriptor to its node.
 *
 * The sentry sees no close or dup, so it knows a descriptor by the host inode behind it. A handle
 * ties such an inode to a node. A held handle keeps its node alive, until a census of the guests'
 * descriptors has twice found nobody with it.
 */
#pragma once

#include "fs/node.h"
#include "platform/hash.h"

enum handle_kind {
	HANDLE_DATA,      /* reads and writes reach the node's contents */
	HANDLE_DIRECTORY, /* a stand-in, whose offset is the position in the listing */
	HANDLE_PATH,      /* a stand-in for O_PATH */
};

/* Zero it, or get one from handle_new(). */
struct handle {
	struct hash_link link;
	struct list held_link;
	dev_t dev;
	ino_t ino;
	struct node *node;
	enum handle_kind kind;
	bool registered;
	/* Whether a lock on the host inode stays within the sandbox. */
	bool lockable;
	bool is_content; /* the inode is the memfd that has the node's size and times */
	unsigned char misses;
	unsigned int sighting; /* see handle_was_sighted() */
	/* Of a stand-in: the flags that the guest opened it with. */
	int open_flags;
	/* If set, runs when the census lets go, and frees the handle. */
	void (*release)(struct handle *handle);
	/* If set, runs when a census finds it behind a thread's descriptor. It may hold others. */
	void (*counted)(struct handle *handle, pid_t tid, int fd);
};

/*
 * Ties the host inode in `st` to `node`, in place of any earlier tie of that inode. It takes no
 * reference, so the owner calls handle_unregister() before the node goes.
 */
void handle_register(struct handle *handle, struct node *node, const struct stat *st);
void handle_unregister(struct handle *handle);

/* Notes that a guest is about to get a descriptor of this inode. */
void handle_hold(struct handle *handle);

/* Lets go at once, where the owner knows that no guest has the descriptor any more. */
void handle_let_go(struct handle *handle);

/* Registers and holds a HANDLE_DATA handle for the sentry's `fd`. The census frees it. */
int handle_new(struct node *node, int fd, bool lockable);
struct handle *handle_new_for(struct node *node, const struct stat *st, bool lockable);

struct handle *handle_find(dev_t dev, ino_t ino);

/*
 * The node behind the actor's descriptor, or -EBADF. Pipes, eventfds and whatever else the sentry
 * did not make get a node too. `handle` may be NULL; it is valid while the handler runs. A guest
 * can swap the descriptor at any time, so this never justifies continuing a call.
 */
int node_of_fd(const struct actor *actor, int fd, struct node **node, struct handle **handle);

/* As node_of_fd(), but O_PATH descriptors give -EBADF. */
int node_of_open_fd(const struct actor *actor, int fd, struct node **node);

/* Whether guests hold so many distinct files that no more may be opened. */
bool handle_table_full(void);

/* Whether enough handles have been held since the last census to pay for another. */
bool handle_census_due(void);

/* A census: call handle_census_visit() for a thread of each process, then handle_census_end(). */
void handle_census_visit(pid_t tid);
void handle_census_end(void);

/* Whether it was held, counted or marked as sighted since the last handle_forget_sightings(). */
bool handle_was_sighted(const struct handle *handle);
void handle_sight(struct handle *handle);
void handle_forget_sightings(void);

/* Ends a census that was only to look: it counts no misses, and lets go of nothing. */
void handle_census_abandon(void);
