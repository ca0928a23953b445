#include "net/relay/passage.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "net/narrowing.h"
#include "net/relay/relay.h"

static struct list passages;
static size_t count, most;
static uint64_t made;

void passages_set_limit(size_t limit)
{
	most = limit;
}

size_t passage_count(void)
{
	return count;
}

struct passage *passage_new(void)
{
	if (count >= most)
		return NULL;

	struct passage *passage = xcalloc(1, sizeof(*passage));

	passage->guest = passage->server = -1;
	passage->journey = journey_new();
	list_append(&passages, &passage->link);
	count++;
	made++;
	return passage;
}

/* Whoever has the passage then finds that it has ended, and closes it. */
void passages_narrow(void)
{
	list_for_each(passage, &passages, struct passage, link) {
		const bool is_outward = passage->to.has_ip || passage->to.name[0];

		if (is_outward && passage->server >= 0 &&
		    narrowing_refuses(&relay.policy, &passage->to)) {
			(void)shutdown(passage->server, SHUT_RDWR);
			(void)shutdown(passage->guest, SHUT_RDWR);
		}
	}
}

uint64_t passages_made(void)
{
	return made;
}

/* A client's pool may hold such a one for ever. While the guest has room, the relay holds nothing.
 */
static bool is_spent(const struct passage *passage)
{
	struct pollfd slots[] = { { .fd = passage->server, .events = POLLRDHUP },
				  { .fd = passage->guest, .events = POLLOUT } };
	int unread;

	return poll(slots, ARRAY_SIZE(slots), 0) == ARRAY_SIZE(slots) &&
	       ioctl(passage->server, FIONREAD, &unread) == 0 && unread == 0;
}

uint64_t passages_open(void)
{
	uint64_t open = 0;

	list_for_each(passage, &passages, struct passage, link)
		open += !is_spent(passage);
	return open;
}

void passage_unmark(struct passage *passage)
{
	char marker;

	if (passage->marked)
		(void)recv(passage->guest, &marker, 1, MSG_DONTWAIT);
	passage->marked = false;
}

static void release(struct passage *passage)
{
	journal_close(&passage->journey, &passage->to);
	close_fd(&passage->guest);
	close_fd(&passage->server);
	list_remove(&passage->link);
	free(passage);
	count--;
}

void passage_close(struct passage *passage)
{
	static char sink[1 << 16];

	/* The guest can add no more, and what is left unread would look like a reset to it. */
	if (passage->guest >= 0 && shutdown(passage->guest, SHUT_RD) == 0) {
		while (recv(passage->guest, sink, sizeof(sink), MSG_DONTWAIT) > 0)
			continue;
	}
	release(passage);
}

void passage_reset(struct passage *passage)
{
	const struct linger at_once = { .l_onoff = 1 };

	if (passage->server >= 0)
		(void)setsockopt(passage->server, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	release(passage);
}

static bool may_name(const struct passage *passage, const struct destination *named)
{
	if (policy_decide(&relay.policy, named, false).ground == GROUND_DENY_RULE)
		return false;
	return !passage->bound || pattern_matches(&passage->site, named);
}

bool passage_admits(const struct passage *passage, const char *host, size_t length)
{
	autofree char *text = xasprintf("%.*s", (int)length, host);
	struct destination named;

	if (!passage->checked)
		return true;
	if (strlen(text) != length || destination_parse(text, &named) < 0) {
		relay_report_denial(&passage->journey, &passage->to);
		return false;
	}
	named.at.port = passage->to.at.port;
	if (may_name(passage, &named))
		return true;
	relay_report_denial(&passage->journey, &named);
	return false;
}
