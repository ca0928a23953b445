/*
 * A passage is one TCP connection through the relay: the guest's side, which is a Unix stream, and
 * a socket of the host's. Once both are there, it is either intercepted or spliced.
 */
#pragma once

#include "net/pattern.h"
#include "net/relay/journal.h"
#include "platform/list.h"

struct passage {
	struct list link;
	int guest, server; /* non-blocking, and not watched */
	/* The name that the guest looked up, if any. Behind a proxy, the address may be unknown. */
	struct destination to;

	/*
	 * Whether the first byte to be read from `guest` is a marker, which is not for the server.
	 * To close a Unix stream with a byte unread is the only way to give its peer ECONNRESET.
	 */
	bool marked;
	/* Whether the server has reset it. What it sent before that can still be read. */
	bool server_broke;
	/* Whether server names and Host headers are checked, and whether they must match `site`. */
	bool checked, bound;
	struct pattern site;
	struct journey journey;
};

/* Copies both ways until the end, under the check of server names. Takes over `passage`. */
void passage_splice(struct passage *passage);

/* Reads the marker, if there is one, so that `guest` holds only what the guest wrote. */
void passage_unmark(struct passage *passage);

/* Whether the guest may name this HOST[:PORT] in a greeting or a request. Reports a refusal. */
bool passage_admits(const struct passage *passage, const char *host, size_t length);

/* Closes both sides, where they are not -1, and frees it. Stop their watches first. */
void passage_close(struct passage *passage);

/* The same, but the server gets a reset, and so does the guest if any of its bytes are unread. */
void passage_reset(struct passage *passage);

/* The rest is for the relay's core. */

/* NULL if there are too many. */
struct passage *passage_new(void);
void passages_set_limit(size_t limit);
size_t passage_count(void);

/* Breaks the outward ones that --narrow-net refuses by now. */
void passages_narrow(void);

/* How many there have been, and how many can still bring a guest something. */
uint64_t passages_made(void);
uint64_t passages_open(void);
