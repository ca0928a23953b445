/* runsbx's side of the relay: starting it, attending it and seeing it out. */
#pragma once

#include "tools/runsbx/child.h"
#include "tools/runsbx/prompt.h"

#define EGRESS_SLOTS 2

struct run;

/* What a run without a relay has is EGRESS_NONE, on which these functions do nothing. */
struct egress {
	struct child relay;
	int sentry_end; /* of the trunk between those two, until the sentry has it */
	bool names_loopback;
	char *narrowing; /* what has replaced --narrow-net, or NULL */
	struct prompt prompt;
	/* The relay's last TRUNK_TALLY, and how many it still owes. */
	uint64_t connections_made, connections_open, tallies_due;

	/* With --ask-net: the socket for `runsbx approve`, in the state folder. */
	int folder, listener;
	ino_t claim;
	char token[TOKEN_SIZE];
};

#define EGRESS_NONE                                                                \
	{                                                                          \
		.relay.socket = -1, .sentry_end = -1, .folder = -1, .listener = -1 \
	}

/* Starts the relay if the flags call for one, and waits until it is ready. */
int egress_launch(struct run *run, struct buf *why);

/* Gives the sentry its trunk, between CONTROL_CONFIGURE and CONTROL_START. */
int egress_introduce(struct run *run, struct buf *why);

void egress_watch(const struct egress *egress, struct pollfd slots[EGRESS_SLOTS]);
void egress_step(struct egress *egress, const struct pollfd slots[EGRESS_SLOTS]);

/* Serves CONTROL_NARROW. */
bool egress_narrow(struct run *run, struct control_message *request, int connection);

/* Brings the counts of connections up to date. Returns false if the relay does not answer. */
bool egress_tally(struct egress *egress);

/* With the guests gone: lets the relay send what they wrote last. Fails if it had died. */
int egress_finish(struct run *run, struct buf *why);

/* On a terminal, says what the sandbox was refused and which flag would allow it. */
void egress_mention_denial(const struct run *run);
