#include "tools/serve/sandbox.h"

#include "tools/runsbx/message.h"
#include "tools/serve/counters.h"
#include "tools/serve/depot.h"
#include "tools/serve/launch.h"
#include "tools/serve/lock.h"
#include "tools/serve/log.h"
#include "tools/serve/network.h"
#include "tools/serve/reaper.h"
#include "tools/serve/remote.h"
#include "tools/serve/settings.h"
#include "tools/serve/sleep.h"
#include "tools/serve/store.h"

/* So that one sandbox's client cannot take every connection. */
#define MAX_USERS 256

/* The least that a request which wakes a sandbox gives it to live. */
#define AUTO_RESUME_TIMEOUT_MS (300 * MS_PER_SEC)

const struct template *record_template(const struct record *record)
{
	return template_find(record->template) ?: template_find(DEFAULT_TEMPLATE);
}

static int refuse_ended(const struct sandbox *sandbox, struct buf *why)
{
	return explain(why, -ENOENT, "sandbox '%s' not found: it has just ended",
		       sandbox->record.id);
}

static int64_t end_after(const struct record *record, int64_t timeout_ms)
{
	return MIN(now_ms() + timeout_ms, record->started_ms + record->lifetime_ms);
}

/* The static functions from here on are called under `change`. */

static int commit(struct sandbox *sandbox, const struct record *record, struct buf *why)
{
	const int err = record_save(record, why);

	if (err == 0)
		sandbox_set_record(sandbox, record);
	return err;
}

static void forget(struct sandbox *sandbox)
{
	sandbox->ended = true;
	reaper_unwatch(sandbox);
	store_remove(sandbox->record.id, RECORD_KIND);
	registry_remove(sandbox);
}

static int destroy(struct sandbox *sandbox, enum counter cause, struct buf *why)
{
	const char *id = sandbox->record.id;

	/* First, and for good: no crash is to bring back what was killed. */
	if (sandbox->record.saved && store_remove_durably(id, CHECKPOINT_KIND, why) < 0)
		return -EIO;

	const int err = remote_delete(id, why);
	/* After -EIO it is gone too, though not all went well. */
	if (err < 0 && err != -ENOENT && err != -EIO)
		return -EIO;
	forget(sandbox);
	count(cause);
	return 0;
}

/* Not every process can be copied, and the files alone serve most who fork. */
static int start_fork(const struct record *record, struct origin *origin, struct buf *why)
{
	const char *parent = origin->parent->record.id;
	autobuf struct buf obstacle = { 0 };

	origin->got_memory = launch_fork(record, parent, true, &obstacle) == 0;
	if (origin->got_memory)
		return 0;
	log_event("request=%s forks files alone: %s", record->request, obstacle.data ?: "");
	return launch_fork(record, parent, false, why);
}

/* As for a fork. The image or the policy may have changed, too. */
static int start_afresh(const struct record *record, struct origin *origin, struct buf *why)
{
	if (origin->archive && store_has(record->snapshot, MEMORY_KIND)) {
		autofree char *file = store_path(record->snapshot, MEMORY_KIND);
		autobuf struct buf obstacle = { 0 };

		origin->got_memory = depot_restore(record, file, false, &obstacle) == 0;
		if (origin->got_memory)
			return 0;
		log_trouble("request=%s gets the snapshot's files alone: %s", record->request,
			    obstacle.data ?: "");
	}
	return launch_sandbox(record, origin->archive, why);
}

/* The record comes first, so that a server that dies here leaves no sandbox without one. */
static int start(struct sandbox *sandbox, struct origin *origin, struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);

	record.end_ms = end_after(&record, record.timeout_ms);

	int err = commit(sandbox, &record, why);
	if (err == 0)
		err = origin->parent ? start_fork(&record, origin, why)
				     : start_afresh(&record, origin, why);
	return err < 0 ? err : reaper_watch(sandbox, why);
}

int sandbox_create(const struct record *record, struct origin *origin, struct sandbox **created,
		   struct buf *why)
{
	autosandbox struct sandbox *sandbox = registry_reserve(record);
	autobuf struct buf ignored = { 0 };

	if (!sandbox)
		return explain(
			why, -EDQUOT,
			"the server has its limit of %u sandboxes (--max-sandboxes); kill one",
			settings.max_sandboxes);

	HOLD(&sandbox->change);
	if (start(sandbox, origin, why) < 0) {
		(void)remote_delete(record->id, &ignored);
		forget(sandbox);
		count(COUNT_FAILED_STARTS);
		return -EIO;
	}
	registry_publish(sandbox);
	count(COUNT_CREATED);
	*created = take_ptr(&sandbox);
	return 0;
}

static int recover_saved(const struct record *record, struct buf *why)
{
	autosandbox struct sandbox *sandbox = registry_adopt(record);
	HOLD(&sandbox->change);

	registry_publish(sandbox);

	const int err = sleep_settle(sandbox, why);
	if (err != -ENOENT)
		return err;
	forget(sandbox);
	return 0;
}

static int recover(const char *id, struct buf *why)
{
	autorecord struct record record = { 0 };
	int err = record_load(id, &record, why);

	if (err < 0)
		return err;
	if (record.saved)
		return recover_saved(&record, why);
	store_remove(id, CHECKPOINT_KIND);

	/* The last server may have died between a pause and its record. */
	const int state = remote_state(id, why);
	if (state == -ENOENT) {
		store_remove(id, RECORD_KIND);
		return 0;
	}
	if (state >= 0)
		record.paused = state == SANDBOX_PAUSED;

	autosandbox struct sandbox *sandbox = registry_adopt(&record);
	HOLD(&sandbox->change);
	registry_publish(sandbox);
	err = reaper_watch(sandbox, why);
	if (err == -ENOENT)
		forget(sandbox);
	return err;
}

void sandboxes_recover(void)
{
	autolist struct strlist ids = { 0 };

	store_list(RECORD_KIND, &ids);
	for (size_t i = 0; i < ids.count; i++) {
		autobuf struct buf why = { 0 };

		if (recover(ids.items[i], &why) < 0)
			log_trouble("%s", why.data);
	}
}

/* `record` is what the sandbox is to become. A record that is behind is put right by recover(). */
static int set_paused(struct sandbox *sandbox, const struct record *record, struct buf *why)
{
	if (record->saved)
		return commit(sandbox, record, why);

	const int err = remote_ask(record->id, record->paused ? CONTROL_PAUSE : CONTROL_RESUME,
				   NULL, NULL, why);
	if (err < 0)
		return err;
	sandbox_set_record(sandbox, record);
	return record_save(record, why);
}

static int hold_still(struct sandbox *sandbox, struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);

	record.paused = true;
	record.end_ms = record.started_ms + record.lifetime_ms;
	return set_paused(sandbox, &record, why);
}

/* Makes it live, if it is saved. */
static int rouse(struct sandbox *sandbox, struct buf *why)
{
	const int err = sandbox->record.saved ? sleep_leave(sandbox, why) : 0;
	autobuf struct buf ignored = { 0 };

	if (err == -ENOENT)
		(void)destroy(sandbox, COUNT_ENDED, &ignored);
	sandbox->used_ns = monotonic_ns();
	return err;
}

static int wake(struct sandbox *sandbox, int64_t timeout_ms, struct buf *why)
{
	const int err = rouse(sandbox, why);

	if (err < 0)
		return err;

	autorecord struct record record = record_copy(&sandbox->record);
	record.paused = false;
	record.timeout_ms = timeout_ms;
	record.end_ms = end_after(&record, timeout_ms);
	return set_paused(sandbox, &record, why);
}

static int retime(struct sandbox *sandbox, int64_t timeout_ms, bool extend, struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);
	const int64_t end_ms = end_after(&record, timeout_ms);

	if (extend && end_ms <= record.end_ms)
		return 0;
	record.timeout_ms = timeout_ms;
	record.end_ms = end_ms;
	return commit(sandbox, &record, why);
}

static int refuse_paused(const struct sandbox *sandbox, struct buf *why)
{
	return explain(why, -EHOSTDOWN, "sandbox '%s' is paused; connect to it to resume it",
		       sandbox->record.id);
}

static int make_ready(struct sandbox *sandbox, enum need need, struct buf *why)
{
	const struct record *record = &sandbox->record;
	HOLD(&sandbox->change);

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	if (need == NEED_FILES) {
		const int err = record->saved ? sleep_stand_in(sandbox, why) : 0;

		sandbox->readers += err == 0;
		return err;
	}
	if (!record->paused)
		return rouse(sandbox, why);
	if (!record->auto_resume)
		return refuse_paused(sandbox, why);
	return wake(sandbox, MAX(record->timeout_ms, AUTO_RESUME_TIMEOUT_MS), why);
}

/* Those that wait for a checkpoint or a restore count too. */
int sandbox_acquire(struct sandbox *sandbox, enum need need, struct buf *why)
{
	const int err =
		++sandbox->users <= MAX_USERS
			? make_ready(sandbox, need, why)
			: explain(why, -EBUSY, "sandbox '%s' has its limit of %d requests at once",
				  sandbox->record.id, MAX_USERS);

	if (err < 0)
		sandbox->users--;
	return err;
}

static void stop_reading(struct sandbox *sandbox)
{
	autobuf struct buf ignored = { 0 };
	HOLD(&sandbox->change);

	if (--sandbox->readers == 0 && sandbox->record.saved && !sandbox->ended)
		(void)sleep_settle(sandbox, &ignored);
}

void sandbox_release(struct sandbox *sandbox, enum need need)
{
	if (need == NEED_FILES)
		stop_reading(sandbox);
	else
		sandbox->used_ns = monotonic_ns();
	sandbox->users--;
}

int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool extend, struct buf *why)
{
	HOLD(&sandbox->change);

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	if (sandbox->record.paused)
		return refuse_paused(sandbox, why);
	return retime(sandbox, timeout_ms, extend, why);
}

int sandbox_pause(struct sandbox *sandbox, struct buf *why)
{
	HOLD(&sandbox->change);

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	if (sandbox->record.paused)
		return explain(why, -EALREADY, "sandbox '%s' is already paused",
			       sandbox->record.id);

	const int err = hold_still(sandbox, why);
	/* Otherwise, and after a failure, it is left to the saver. */
	if (err == 0 && settings.max_saved && !sandbox->record.saved && sandbox->readers == 0)
		(void)sleep_enter(sandbox, SLEEP_ON_REQUEST);
	return err;
}

int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, struct buf *why)
{
	HOLD(&sandbox->change);

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	if (!sandbox->record.paused)
		return retime(sandbox, timeout_ms, true, why) ?: rouse(sandbox, why);

	const int err = wake(sandbox, timeout_ms, why);
	return err < 0 ? err : 1;
}

int sandbox_set_network(struct sandbox *sandbox, json_t *network, struct buf *why)
{
	autofree char *narrowing = network_narrowing(network);
	autobuf struct buf payload = { 0 };
	HOLD(&sandbox->change);
	struct record record = sandbox->record;

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	record.network = network;
	buf_put_string(&payload, narrowing);

	const int err = remote_ask(record.id, CONTROL_NARROW, &payload, NULL, why);
	/* One that is saved gets them from its record, but its stand-in must have them too. */
	if (err < 0 && !(err == -ENOENT && record.saved))
		return err;
	buf_free(why);
	sandbox_set_record(sandbox, &record);
	return record_save(&record, why);
}

int sandbox_kill(struct sandbox *sandbox, struct buf *why)
{
	HOLD(&sandbox->change);

	if (sandbox->ended)
		return refuse_ended(sandbox, why);
	return destroy(sandbox, COUNT_KILLED, why);
}

static int review(struct sandbox *sandbox, struct buf *why)
{
	const struct record *record = &sandbox->record;
	autobuf struct buf ending = { 0 };

	if (sandbox->ended)
		return 0;
	if (reaper_saw_end(sandbox, &ending)) {
		log_event("sandbox '%s' has ended%s%s", record->id, ending.length ? ": " : "",
			  ending.data ?: "");
		return destroy(sandbox, COUNT_ENDED, why);
	}
	/* A live one ends by itself at its --timeout, which is when a paused one is due. */
	if ((record->paused && !record->saved) || now_ms() < record->end_ms)
		return 0;
	log_event("sandbox '%s' has reached its timeout", record->id);
	return record->auto_pause && !record->paused ? hold_still(sandbox, why)
						     : destroy(sandbox, COUNT_EXPIRED, why);
}

void sandbox_review(struct sandbox *sandbox)
{
	autobuf struct buf why = { 0 };

	/* One that is being changed must not hold up the others, and its turn comes again. */
	if (pthread_mutex_trylock(&sandbox->change) != 0)
		return;
	if (review(sandbox, &why) < 0)
		log_trouble("%s", why.data);
	pthread_mutex_unlock(&sandbox->change);
}
