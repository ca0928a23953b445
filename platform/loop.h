/* The sentry's one event loop: descriptors and timers. Callbacks never block. */
#pragma once

#include "platform/list.h"

#include <sys/epoll.h>

struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
	bool active;
	bool lasting; /* see loop_wind_down() */
};

/*
 * Starts to watch `watch->fd` for EPOLL* `events`, or changes them. Hang-ups and errors are always
 * reported. A callback may stop and free any watch.
 */
int watch_start(struct watch *watch, uint32_t events);

/* Must precede the close of the descriptor. Does nothing to an idle watch. */
void watch_stop(struct watch *watch);

/*
 * Watches for input with poll() rather than epoll, which would lose the kernel's hint to wake the
 * sentry on the caller's CPU. For the two descriptors that carry guests' calls. Only a hang-up
 * ends it.
 */
void watch_start_direct(struct watch *watch);

struct timer {
	void (*fire)(struct timer *timer);
	int64_t deadline;
	struct list link;
	bool lasting;
};

/* Fires once, at `deadline` on monotonic_ns(). A deadline of 0 is the loop's next turn. */
void timer_start(struct timer *timer, int64_t deadline);
void timer_stop(struct timer *timer);

static inline bool timer_pending(const struct timer *timer)
{
	return list_linked(&timer->link);
}

/*
 * From now on only `lasting` watches and timers run. For a callback that will never return, and
 * goes on to turn the loop itself.
 */
void loop_wind_down(void);

/* Waits for one round of events and runs their callbacks. */
void loop_turn(void);
