#include "tools/runsbx/relay.h"

#include <sys/socket.h>

#include "tools/runsbx/signals.h"

/* The longest that a blocking device keeps signals and the timeout waiting. */
#define PATIENCE_NS (20 * NS_PER_MS)

static void on_wake(int signal)
{
}

/*
 * poll() promises room for one byte only, and another process may be first to a device's input.
 * The timer repeats, in case it first fires before the call has begun.
 */
static int set_wake_timer(long interval_ns)
{
	static timer_t timer;
	static bool created;
	const struct timespec interval = { .tv_nsec = interval_ns };

	if (!created) {
		struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
					  .sigev_signo = WAKE_SIGNAL };

		if (sigaction(WAKE_SIGNAL, &(struct sigaction){ .sa_handler = on_wake }, NULL) <
			    0 ||
		    timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
			return last_error();
		created = true;
	}
	return check(timer_settime(timer, 0, &(struct itimerspec){ interval, interval }, NULL));
}

static ssize_t transfer(struct port port, char *data, size_t size, bool writing)
{
	if (port.kind == PORT_SOCKET)
		return check_long(writing ? send(port.fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
					  : recv(port.fd, data, size, MSG_DONTWAIT));

	/* Where no timer is to be had, a late signal is better than lost output. */
	bool timed = port.kind == PORT_BLOCKING && set_wake_timer(PATIENCE_NS) == 0;
	ssize_t result =
		check_long(writing ? write(port.fd, data, size) : read(port.fd, data, size));

	if (timed)
		(void)set_wake_timer(0);
	return result == -EINTR ? -EAGAIN : result;
}

struct relay relay_between(struct port from, struct port to)
{
	/* Not zeroed, so that a silent command touches none of its pages. */
	return (struct relay){
		.from = from,
		.to = to,
		.data = xreallocarray(NULL, RELAY_CAPACITY, 1),
	};
}

void relay_free(struct relay *relay)
{
	free(take_ptr(&relay->data));
	relay->start = relay->end = 0;
}

ssize_t relay_fill(struct relay *relay, size_t most)
{
	if (relay_is_empty(relay))
		relay->start = relay->end = 0;

	size_t room = MIN(most, RELAY_CAPACITY - relay->end);
	ssize_t got = room ? transfer(relay->from, relay->data + relay->end, room, false) : -EAGAIN;

	if (got > 0)
		relay->end += (size_t)got;
	return got;
}

void relay_charge(struct relay *relay, struct allowance *allowance)
{
	if (relay->end - relay->start > allowance->left) {
		relay->end = relay->start + allowance->left;
		allowance->exceeded = true;
	}
	allowance->left -= relay->end - relay->start;
}

int relay_flush(struct relay *relay)
{
	if (relay_is_empty(relay))
		return 0;

	ssize_t sent =
		transfer(relay->to, relay->data + relay->start, relay->end - relay->start, true);
	if (sent < 0)
		return sent == -EAGAIN ? 0 : (int)sent;
	relay->start += (size_t)sent;
	relay->delivered += (uint64_t)sent;
	return 0;
}

void relay_watch(const struct relay *relay, struct pollfd slots[RELAY_SLOTS])
{
	bool empty = relay_is_empty(relay);

	slots[RELAY_FROM] = (struct pollfd){ .fd = empty ? relay->from.fd : -1, .events = POLLIN };
	slots[RELAY_TO] = (struct pollfd){ .fd = relay->to.fd, .events = empty ? 0 : POLLOUT };
}
