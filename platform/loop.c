#include "platform/loop.h"

#include <limits.h>
#include <poll.h>

#define MAX_DIRECT 2
#define BATCH 64

static struct watch *direct[MAX_DIRECT];
static size_t direct_count;
static int epoll_fd = -1;

/* The events being handled, so that watch_stop() can strike a watch from them. */
static struct epoll_event batch[BATCH];
static int batch_count;

/* Soonest first. */
static struct list timers, due;

static bool wound_down;

int watch_start(struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_fd < 0)
		epoll_fd = check(epoll_create1(EPOLL_CLOEXEC));
	if (epoll_fd < 0)
		return epoll_fd;
	if (epoll_ctl(epoll_fd, watch->active ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd, &event))
		return last_error();
	watch->active = true;
	return 0;
}

void watch_stop(struct watch *watch)
{
	if (!watch->active)
		return;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	watch->active = false;
	for (int i = 0; i < batch_count; i++) {
		if (batch[i].data.ptr == watch)
			batch[i].data.ptr = NULL;
	}
}

void watch_start_direct(struct watch *watch)
{
	if (direct_count == MAX_DIRECT)
		fatal("too many direct watches");
	watch->active = true;
	direct[direct_count++] = watch;
}

void timer_start(struct timer *timer, int64_t deadline)
{
	struct list *before = &timers;

	list_remove(&timer->link);
	timer->deadline = deadline;
	/* From the back, where most new deadlines belong. */
	while (before->prev && before->prev != &timers &&
	       container_of(before->prev, struct timer, link)->deadline > deadline)
		before = before->prev;
	list_append(before, &timer->link);
}

void timer_stop(struct timer *timer)
{
	list_remove(&timer->link);
}

static int poll_timeout(void)
{
	const struct timer *first = list_first(&timers, struct timer, link);

	if (!first)
		return -1;
	int64_t left = first->deadline - monotonic_ns();
	return left <= 0 ? 0 : (int)MIN((left - 1) / NS_PER_MS + 1, INT_MAX);
}

static void run_timers(void)
{
	if (list_empty(&timers) && list_empty(&due))
		return;
	/* Set aside first, so that a timer which restarts itself waits for the next turn. */
	int64_t now = monotonic_ns();
	list_for_each(timer, &timers, struct timer, link) {
		if (timer->deadline > now)
			break;
		list_remove(&timer->link);
		list_append(&due, &timer->link);
	}
	for (struct timer *timer; (timer = list_first(&due, struct timer, link));) {
		list_remove(&timer->link);
		if (!wound_down || timer->lasting)
			timer->fire(timer);
	}
}

static void run_watches(void)
{
	batch_count = epoll_wait(epoll_fd, batch, BATCH, 0);
	for (int i = 0; i < batch_count; i++) {
		struct watch *watch = batch[i].data.ptr;

		if (watch && wound_down && !watch->lasting)
			watch_stop(watch);
		else if (watch)
			watch->ready(watch, batch[i].events);
	}
	batch_count = 0;
}

void loop_wind_down(void)
{
	wound_down = true;
	direct_count = 0;
	run_timers();
}

void loop_turn(void)
{
	struct pollfd fds[MAX_DIRECT + 1];
	size_t count = direct_count;

	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){ .fd = direct[i]->active ? direct[i]->fd : -1,
					  .events = POLLIN };
	fds[count] = (struct pollfd){ .fd = epoll_fd, .events = POLLIN };

	if (poll(fds, count + 1, poll_timeout()) < 0 && errno != EINTR)
		fatal("the sentry cannot wait for events: %s", strerror(errno));
	for (size_t i = 0; i < count; i++) {
		if (fds[i].revents & POLLIN)
			direct[i]->ready(direct[i], POLLIN);
		else if (fds[i].revents & POLLHUP)
			direct[i]->active = false;
	}
	if (fds[count].revents)
		run_watches();
	run_timers();
}
