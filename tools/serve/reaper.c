#include "tools/serve/reaper.h"

#include <poll.h>
#include <sys/epoll.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/serve/sandbox.h"

#define TICK_NS (200 * NS_PER_MS)
#define EVENTS_PER_TICK 256

static int epoll = -1;
static pthread_t thread;
static atomic_bool stopping;

int reaper_open(struct buf *why)
{
	epoll = check(epoll_create1(EPOLL_CLOEXEC));
	return epoll < 0 ? explain(why, epoll, "cannot make an epoll set: %m; raise ulimit -n") : 0;
}

/* An event may outlast its sandbox, so it holds no pointer, but what to look one up by. */
int reaper_watch(struct sandbox *sandbox, struct buf *why)
{
	const char *id = sandbox->record.id;
	autoclose int connection = client_connect(id, why);
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = registry_key(id) };

	if (connection < 0)
		return connection;
	(void)control_send(connection, CONTROL_WAIT, NULL, NULL, 0);
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, connection, &event) < 0)
		return explain(why, -EIO, "cannot watch sandbox '%s': %m", id);
	sandbox->watch = take_fd(&connection);
	return 0;
}

void reaper_unwatch(struct sandbox *sandbox)
{
	/* A child that is just being started has a copy, which would keep it in the set. */
	(void)epoll_ctl(epoll, EPOLL_CTL_DEL, sandbox->watch, NULL);
	close_fd(&sandbox->watch);
}

bool reaper_saw_end(struct sandbox *sandbox, struct buf *text)
{
	automessage struct control_message answer = { 0 };
	struct sandbox_ending ending;

	if (poll(&(struct pollfd){ .fd = sandbox->watch, .events = POLLIN }, 1, 0) <= 0)
		return false;
	if (control_receive(sandbox->watch, &answer) == 0 && answer.type == CONTROL_ENDED &&
	    control_decode_ending(&answer.payload, &ending) == 0)
		buf_printf(text, "%s", ending.text);
	return true;
}

static void review(uint64_t key)
{
	autosandbox struct sandbox *sandbox = registry_find_key(key);

	if (sandbox)
		sandbox_review(sandbox);
}

static bool is_due(const struct record *record, const void *now)
{
	return (!record->paused || record->saved) && record->end_ms <= *(const int64_t *)now;
}

static void tick(void)
{
	struct epoll_event events[EVENTS_PER_TICK];
	const int64_t now = now_ms();
	autorecords struct record_list due = registry_select(is_due, &now);
	const int ended = epoll_wait(epoll, events, EVENTS_PER_TICK, 0);

	for (int i = 0; i < ended; i++)
		review(events[i].data.u64);
	for (size_t i = 0; i < due.count && !stopping; i++)
		review(registry_key(due.items[i].id));
}

static void *run(void *unused)
{
	while (!stopping) {
		tick();
		nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
	}
	return NULL;
}

int reaper_start(struct buf *why)
{
	const int err = -pthread_create(&thread, NULL, run, NULL);

	if (err < 0)
		return explain(why, err, "cannot start a thread: %s; raise ulimit -u",
			       strerror(-err));
	return 0;
}

void reaper_stop(void)
{
	stopping = true;
	pthread_join(thread, NULL);
}
