#include "tools/serve/sleep.h"

#include "tools/runsbx/message.h"
#include "tools/serve/counters.h"
#include "tools/serve/depot.h"
#include "tools/serve/launch.h"
#include "tools/serve/log.h"
#include "tools/serve/reaper.h"
#include "tools/serve/remote.h"
#include "tools/serve/store.h"

/* The wait after a checkpoint that has failed doubles between these. */
#define FIRST_DELAY_NS (10 * NS_PER_SEC)
#define LAST_DELAY_NS (600 * NS_PER_SEC)

/* For this long a failed restore is the answer to every request, such as those that waited for it.
 */
#define FAILURE_LASTS_NS NS_PER_SEC

static atomic_bool waking_forbidden;

void sleep_forbid_waking(void)
{
	waking_forbidden = true;
}

static bool has_file(const struct sandbox *sandbox)
{
	return store_has(sandbox->record.id, CHECKPOINT_KIND);
}

/* A record that still says `saved` only makes the next server do this again. */
static int carry_on(struct sandbox *sandbox, struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);
	autobuf struct buf trouble = { 0 };
	int err = sandbox->watch < 0 ? reaper_watch(sandbox, why) : 0;

	if (err == 0 && !record.paused)
		err = remote_ask(record.id, CONTROL_RESUME, NULL, NULL, why);
	if (err < 0)
		return err;
	record.saved = record.interrupted = false;
	sandbox_set_record(sandbox, &record);
	sandbox->used_ns = monotonic_ns();
	sandbox->sleep.idleness = (struct idleness){ 0 };
	if (record_save(&record, &trouble) < 0)
		log_trouble("%s", trouble.data);
	return 0;
}

int sleep_settle(struct sandbox *sandbox, struct buf *why)
{
	autobuf struct buf ignored = { 0 };

	if (!has_file(sandbox))
		return carry_on(sandbox, why);
	reaper_unwatch(sandbox);
	(void)remote_delete(sandbox->record.id, &ignored);
	return 0;
}

/* A file from before must not be taken for this one. */
static int announce(struct sandbox *sandbox, const struct usage *usage, bool at_exit,
		    struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);

	record.saved = true;
	record.interrupted = at_exit && !record.paused;
	record.cpu_ms = record.earlier_cpu_ms + (int64_t)(usage->cpu_ns / NS_PER_MS);
	record.memory_bytes = (int64_t)usage->memory_bytes;
	record.disk_bytes = (int64_t)usage->disk_bytes;

	const int err =
		store_remove_durably(record.id, CHECKPOINT_KIND, why) ?: record_save(&record, why);
	if (err == 0)
		sandbox_set_record(sandbox, &record);
	return err;
}

static int save(struct sandbox *sandbox, struct booking *booking, bool at_exit, struct buf *why)
{
	const struct record *record = &sandbox->record;
	autofree char *file = store_path(record->id, CHECKPOINT_KIND);
	autobuf struct buf ignored = { 0 };
	struct usage usage;

	if (!at_exit && !template_find(record->template))
		return explain(why, -EIO,
			       "the server no longer has the template '%s' to wake it by",
			       record->template);

	int err = remote_usage(record->id, &usage, why)
			  ?: depot_book_room(booking, usage.memory_bytes, why)
			  ?: announce(sandbox, &usage, at_exit, why);
	if (err < 0)
		return err;
	if (!record->paused)
		err = remote_ask(record->id, CONTROL_PAUSE, NULL, NULL, why);
	if (err == 0)
		(void)launch_checkpoint(record->id, file, false, why);
	(void)sleep_settle(sandbox, &ignored);
	return has_file(sandbox) ? 0 : -EIO;
}

int sleep_enter(struct sandbox *sandbox, enum sleep_cause cause)
{
	const struct record *record = &sandbox->record;
	struct sleep *sleep = &sandbox->sleep;
	autobooking struct booking booking = { 0 };
	autobuf struct buf why = { 0 };

	if (!depot_book_turn(&booking, cause != SLEEP_AT_LEISURE))
		return -EAGAIN;

	const int64_t start = monotonic_ns();
	const int err = save(sandbox, &booking, cause == SLEEP_AT_EXIT, &why);
	count(err == 0 ? COUNT_CHECKPOINTS : COUNT_FAILED_CHECKPOINTS);
	sleep->delay_ns =
		err == 0 ? 0 : MIN(MAX(2 * sleep->delay_ns, FIRST_DELAY_NS), LAST_DELAY_NS);
	sleep->retry_ns = monotonic_ns() + sleep->delay_ns;
	if (err == 0)
		log_event("sandbox '%s' was saved in %lld ms", record->id,
			  (monotonic_ns() - start) / NS_PER_MS);
	else
		log_trouble("sandbox '%s' cannot be saved, and stays %s: %s", record->id,
			    record->paused ? "paused" : "running", why.data ?: "");
	return err;
}

/* The processor time that it had used at its checkpoint no longer shows in the new sandbox. */
static int restore(struct sandbox *sandbox, struct buf *why)
{
	autorecord struct record record = record_copy(&sandbox->record);
	autofree char *file = store_path(record.id, CHECKPOINT_KIND);
	const int64_t start = monotonic_ns();

	record.earlier_cpu_ms = record.cpu_ms;
	record_take_user(&record);
	sandbox_set_record(sandbox, &record);

	const int err = depot_restore(&record, file, true, why);
	if (err == 0)
		log_event("sandbox '%s' was restored in %lld ms", record.id,
			  (monotonic_ns() - start) / NS_PER_MS);
	return err;
}

int sleep_stand_in(struct sandbox *sandbox, struct buf *why)
{
	const struct record *record = &sandbox->record;
	struct sleep *sleep = &sandbox->sleep;
	autobuf struct buf ignored = { 0 };

	if (waking_forbidden)
		return explain(why, -EBUSY, "the server is about to exit; try again");
	if (record_life_left_ms(record) <= 0)
		return explain(why, -ENOENT, "sandbox '%s' not found: its time is up", record->id);
	if (!has_file(sandbox) || remote_state(record->id, &ignored) == SANDBOX_PAUSED)
		return 0;
	if (monotonic_ns() >= sleep->failure_until_ns) {
		buf_free(&sleep->failure);
		/* Such as a stand-in that has reached a limit. */
		(void)sleep_settle(sandbox, &ignored);
		sleep->error = restore(sandbox, &sleep->failure);
		if (sleep->error == 0)
			return 0;
		sleep->failure_until_ns = monotonic_ns() + FAILURE_LASTS_NS;
	}
	return explain(why, sleep->error, "sandbox '%s' cannot be woken, and stays saved: %s",
		       record->id, sleep->failure.data ?: "");
}

int sleep_leave(struct sandbox *sandbox, struct buf *why)
{
	autobuf struct buf ignored = { 0 };
	const int err = sleep_stand_in(sandbox, why)
				?: store_remove_durably(sandbox->record.id, CHECKPOINT_KIND, why);

	if (err == 0)
		return carry_on(sandbox, why);
	(void)sleep_settle(sandbox, &ignored);
	return err;
}
