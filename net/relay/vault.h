/* The secrets and identities that the relay holds: which host gets which, and how fresh. */
#pragma once

#include "net/relay/rewrite.h"
#include "net/settings.h"
#include "platform/loop.h"

/* Takes in a setting, and ignores those that are not its own. */
int vault_set(enum setting kind, const char *text, struct buf *why);

/* After the last setting, and before the relay is confined. */
int vault_start_fetchers(void);

/* Every host that gets a credential. Returns how many. */
size_t vault_hosts(const struct pattern **hosts);

/* Whether `to` is one. If so, fills in the name or address that its certificate must have. */
bool vault_covers(const struct destination *to, char host[HOST_NAME_SIZE]);

/* Whether credentials may go there without TLS: only if --allow-net names host and port. */
bool vault_allows_cleartext(const struct destination *to);

/* One connection's claim on the vault. */
struct borrower {
	const struct destination *to;
	bool may_carry;     /* if not, it is lent nothing, but its replies are still masked */
	struct timer *wake; /* started when it is worth asking again */
	struct list link;
	int64_t waiting_since;
};

/* Nanoseconds that go on while the host is suspended, since credentials age then too. */
int64_t vault_clock(void);

/* As `lend` of struct lender, at the time `now` on that clock. */
int vault_lend(struct borrower *borrower, int64_t now, struct loan *loan, struct mask *mask,
	       struct buf *why);

/* The server has refused a request that carried a secret, so commands are asked again early. */
void vault_rejected(const struct borrower *borrower);

static inline void vault_leave(struct borrower *borrower)
{
	list_remove(&borrower->link);
}
