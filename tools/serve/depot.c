#include "tools/serve/depot.h"

#include <sched.h>
#include <semaphore.h>

#include "tools/runsbx/message.h"
#include "tools/serve/counters.h"
#include "tools/serve/launch.h"
#include "tools/serve/lock.h"
#include "tools/serve/settings.h"
#include "tools/serve/store.h"

#define MIN_TURNS 2
/* The SDKs give a request 60. */
#define PATIENCE_SECONDS 30

static unsigned turns;
static sem_t writers, readers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t booked_bytes;

void depot_open(void)
{
	cpu_set_t usable;
	const int cpus =
		sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 0;

	turns = (unsigned)MIN(MAX(cpus, MIN_TURNS), MAX_TURNS);
	sem_init(&writers, 0, turns);
	sem_init(&readers, 0, turns);
}

unsigned depot_turns(void)
{
	return turns;
}

/* Counted anew each time, so that a file which the operator has removed makes room. */
uint64_t depot_bytes(void)
{
	return store_bytes(CHECKPOINT_KIND) + store_bytes(MEMORY_KIND);
}

static bool await_turn(sem_t *semaphore)
{
	struct timespec deadline = wall_clock();

	deadline.tv_sec += PATIENCE_SECONDS;
	return TEMP_FAILURE_RETRY(sem_timedwait(semaphore, &deadline)) == 0;
}

bool depot_book_turn(struct booking *booking, bool wait)
{
	booking->has_turn = wait ? await_turn(&writers) : sem_trywait(&writers) == 0;
	return booking->has_turn;
}

int depot_book_room(struct booking *booking, uint64_t bytes, struct buf *why)
{
	HOLD(&lock);
	const uint64_t left =
		settings.max_saved - MIN(settings.max_saved, depot_bytes() + booked_bytes);

	if (bytes >= left)
		return explain(why, -EDQUOT, "it may take %ju bytes, and --max-saved leaves %ju",
			       (uintmax_t)bytes, (uintmax_t)left);
	booked_bytes += booking->bytes = bytes;
	return 0;
}

void depot_release(struct booking *booking)
{
	HOLD(&lock);

	booked_bytes -= booking->bytes;
	if (booking->has_turn)
		sem_post(&writers);
	*booking = (struct booking){ 0 };
}

int depot_restore(const struct record *record, const char *file, bool paused, struct buf *why)
{
	if (!await_turn(&readers))
		return explain(why, -EBUSY, "the server is busy restoring %u others; try again",
			       turns);

	const int err = launch_restore(record, file, paused, why);
	sem_post(&readers);
	count(err == 0 ? COUNT_RESTORES : COUNT_FAILED_RESTORES);
	return err;
}
