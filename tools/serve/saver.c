#include "tools/serve/saver.h"

#include "tools/runsbx/message.h"
#include "tools/serve/depot.h"
#include "tools/serve/lock.h"
#include "tools/serve/log.h"
#include "tools/serve/sandbox.h"
#include "tools/serve/settings.h"
#include "tools/serve/sleep.h"

#define TICK_NS (200 * NS_PER_MS)

/* So that one slow sandbox does not hold up the rest. */
#define THREADS 2

/* Most of what a checkpoint refuses passes within a moment. */
#define ROUNDS_AT_EXIT 3

static pthread_t threads[THREADS];
static atomic_bool stopping;

/* Under --idle-timeout a sandbox is to end when it is not used, which a checkpoint would not. */
static bool is_ripe(struct sandbox *sandbox)
{
	const struct record *record = &sandbox->record;

	if (!settings.max_saved || sandbox->readers > 0 || monotonic_ns() < sandbox->sleep.retry_ns)
		return false;
	if (record->paused)
		return true;
	return sandbox->users == 0 && !record_template(record)->options.idle_timeout_ns &&
	       idle_look(&sandbox->sleep.idleness, record->id, sandbox->used_ns) &&
	       sandbox->users == 0;
}

/* It gets one try. After that it waits for a request, as others do. */
static void wake_interrupted(struct sandbox *sandbox)
{
	autorecord struct record record = record_copy(&sandbox->record);
	autobuf struct buf why = { 0 };

	record.interrupted = false;
	sandbox_set_record(sandbox, &record);
	if (!record.paused && now_ms() < record.end_ms && sleep_leave(sandbox, &why) < 0)
		log_trouble("%s", why.data);
}

static void attend(struct sandbox *sandbox)
{
	if (sandbox->ended)
		return;
	if (sandbox->record.interrupted)
		wake_interrupted(sandbox);
	else if (!sandbox->record.saved && is_ripe(sandbox))
		(void)sleep_enter(sandbox, SLEEP_AT_LEISURE);
}

static bool needs_attention(const struct record *record, const void *unused)
{
	return !record->saved || record->interrupted;
}

static void tick(void)
{
	autorecords struct record_list list = registry_select(needs_attention, NULL);

	for (size_t i = 0; i < list.count && !stopping; i++) {
		autosandbox struct sandbox *sandbox = registry_find(list.items[i].id);

		if (!sandbox || pthread_mutex_trylock(&sandbox->change) != 0)
			continue;
		attend(sandbox);
		pthread_mutex_unlock(&sandbox->change);
	}
}

static void *run(void *unused)
{
	while (!stopping) {
		tick();
		nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
	}
	return NULL;
}

int saver_start(struct buf *why)
{
	for (size_t i = 0; i < THREADS; i++) {
		const int err = -pthread_create(&threads[i], NULL, run, NULL);

		if (err < 0)
			return explain(why, err, "cannot start a thread: %s; raise ulimit -u",
				       strerror(-err));
	}
	return 0;
}

struct round {
	struct record_list list;
	atomic_size_t next, failures;
};

static int save_for_exit(struct sandbox *sandbox)
{
	HOLD(&sandbox->change);

	return sandbox->ended || sandbox->record.saved ? 0 : sleep_enter(sandbox, SLEEP_AT_EXIT);
}

static void *work_through(void *context)
{
	struct round *round = context;

	for (size_t i; (i = round->next++) < round->list.count;) {
		autosandbox struct sandbox *sandbox = registry_find(round->list.items[i].id);

		if (sandbox && save_for_exit(sandbox) < 0)
			round->failures++;
	}
	return NULL;
}

static bool is_any(const struct record *record, const void *unused)
{
	return true;
}

/* Even those that seem saved, since one may be on its way in or out. Returns how many failed. */
static size_t save_all(void)
{
	struct round round = { .list = registry_select(is_any, NULL) };
	pthread_t helpers[MAX_TURNS];
	size_t started = 0;

	while (started + 1 < depot_turns() &&
	       pthread_create(&helpers[started], NULL, work_through, &round) == 0)
		started++;
	work_through(&round);
	while (started > 0)
		pthread_join(helpers[--started], NULL);
	record_list_free(&round.list);
	return round.failures;
}

size_t saver_stop(void)
{
	size_t failures = 0;

	stopping = true;
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	if (!settings.save_on_exit)
		return 0;
	sleep_forbid_waking();
	for (int round = 1; (failures = save_all()) > 0 && round < ROUNDS_AT_EXIT; round++)
		nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
	return failures;
}
