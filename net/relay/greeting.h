/*
 * Finds the site that a client names: the server name of a TLS ClientHello, or the Host of each
 * HTTP/1 request. It only looks on, so a protocol that it does not know is never held up. Bytes
 * that it has accepted may be sent at once, since no server acts on a greeting before its last
 * byte.
 */
#pragma once

#include "net/relay/http.h"

#define MAX_GREETING (80 << 10)

enum greeting_state {
	GREETING_AWAITED,
	GREETING_TLS,
	GREETING_FIRST_LINE, /* of what may be HTTP */
	GREETING_HTTP,
	GREETING_OTHER,   /* nothing more needs to be seen */
	GREETING_REFUSED, /* another site, or too malformed to tell */
};

/* Set the first two, and zero the rest. */
struct greeting {
	bool (*admits)(struct greeting *greeting, const char *host, size_t length);
	bool refuses_http2; /* in clear text, where the site cannot be seen */

	enum greeting_state state;
	struct buf seen;
	size_t scanned;
	struct buf hello;
	struct http_reader *http;
	bool upgrades;
	size_t held;
};

/* Takes the client's next bytes. Returns false if they must not be sent. */
bool greeting_feed(struct greeting *greeting, const void *data, size_t size);

/* Whether the client's end of file may be sent: some servers take it for the end of a head. */
bool greeting_end(struct greeting *greeting);

void greeting_free(struct greeting *greeting);
