#include "tools/runsbx/pump.h"

#include <sys/socket.h>

#include "tools/runsbx/audit_io.h"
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

struct pump pump_between(struct port from, struct port to, int stream)
{
	/* Not zeroed, so that a silent command touches none of its pages. */
	return (struct pump){
		.from = from,
		.to = to,
		.stream = stream,
		.data = xreallocarray(NULL, PUMP_CAPACITY, 1),
	};
}

void pump_free(struct pump *pump)
{
	free(take_ptr(&pump->data));
	pump->start = pump->end = 0;
}

ssize_t pump_fill(struct pump *pump, size_t most)
{
	if (pump_is_empty(pump))
		pump->start = pump->end = 0;

	size_t room = MIN(most, PUMP_CAPACITY - pump->end);
	ssize_t got = room ? transfer(pump->from, pump->data + pump->end, room, false) : -EAGAIN;

	if (got <= 0)
		return got;
	audit_io_note(pump->stream, pump->data + pump->end, (size_t)got);
	pump->end += (size_t)got;
	return got;
}

void pump_charge(struct pump *pump, struct allowance *allowance)
{
	if (pump->end - pump->start > allowance->left) {
		pump->end = pump->start + allowance->left;
		allowance->exceeded = true;
	}
	allowance->left -= pump->end - pump->start;
}

int pump_flush(struct pump *pump)
{
	if (pump_is_empty(pump))
		return 0;

	ssize_t sent = transfer(pump->to, pump->data + pump->start, pump->end - pump->start, true);
	if (sent < 0)
		return sent == -EAGAIN ? 0 : (int)sent;
	pump->start += (size_t)sent;
	pump->delivered += (uint64_t)sent;
	return 0;
}

void pump_watch(const struct pump *pump, struct pollfd slots[PUMP_SLOTS])
{
	bool empty = pump_is_empty(pump);

	slots[PUMP_FROM] = (struct pollfd){ .fd = empty ? pump->from.fd : -1, .events = POLLIN };
	slots[PUMP_TO] = (struct pollfd){ .fd = pump->to.fd, .events = empty ? 0 : POLLOUT };
}
