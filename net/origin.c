#include "net/origin.h"

/* Entries for messages that have left the queue, and whose receivers have yet to ask. */
#define SLACK 32
#define MAX_ENTRIES_IN_ALL (1 << 18)

struct origin_entry {
	int64_t since;
	struct origin origin;
};

static size_t entries_in_all;

static int64_t nanoseconds(const struct timespec *time)
{
	return (int64_t)((uint64_t)time->tv_sec * NS_PER_SEC + (uint64_t)time->tv_nsec);
}

/* `age` is 0 for the newest. */
static struct origin_entry *entry(const struct origins *origins, size_t age)
{
	return &origins->ring[(origins->next + origins->capacity - 1 - age) % origins->capacity];
}

bool origins_current(const struct origins *origins, const struct origin *origin)
{
	if (origins->count == 0)
		return false;

	const struct origin *last = &entry(origins, 0)->origin;

	return address_equal(&last->from, &origin->from) && last->cred.pid == origin->cred.pid &&
	       last->cred.uid == origin->cred.uid && last->cred.gid == origin->cred.gid &&
	       ip_equal(&last->to, &origin->to) && last->hops == origin->hops &&
	       last->traffic_class == origin->traffic_class && last->is_error == origin->is_error;
}

static int grow(struct origins *origins)
{
	size_t capacity = MAX(origins->capacity * 2, 1);

	if (entries_in_all + capacity - origins->capacity > MAX_ENTRIES_IN_ALL)
		return -ENOBUFS;

	struct origin_entry *ring = xcalloc(capacity, sizeof(*ring));

	for (size_t age = 0; age < origins->count; age++)
		ring[origins->count - 1 - age] = *entry(origins, age);
	free(origins->ring);
	entries_in_all += capacity - origins->capacity;
	origins->ring = ring;
	origins->capacity = capacity;
	origins->next = origins->count;
	return 0;
}

int origins_add(struct origins *origins, const struct origin *origin, size_t unread)
{
	struct timespec now;

	if (origins->count == origins->capacity && origins->count < unread + SLACK &&
	    grow(origins) < 0 && origins->count <= unread)
		return -ENOBUFS;

	clock_gettime(CLOCK_REALTIME, &now);
	origins->ring[origins->next] = (struct origin_entry){ nanoseconds(&now), *origin };
	origins->next = (origins->next + 1) % origins->capacity;
	origins->count = MIN(origins->count + 1, origins->capacity);
	return 0;
}

void origins_undo(struct origins *origins)
{
	origins->next = (origins->next + origins->capacity - 1) % origins->capacity;
	origins->count--;
}

const struct origin *origins_find(const struct origins *origins, const struct timespec *stamp)
{
	size_t age = 0;

	if (origins->count == 0)
		return NULL;
	while (age < origins->count - 1 && entry(origins, age)->since > nanoseconds(stamp))
		age++;
	return &entry(origins, age)->origin;
}

void origins_clear(struct origins *origins)
{
	entries_in_all -= origins->capacity;
	free(origins->ring);
	*origins = (struct origins){ 0 };
}
