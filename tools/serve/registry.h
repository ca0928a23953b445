/* The sandboxes that this server has, by id. */
#pragma once

#include <pthread.h>

#include "platform/hash.h"
#include "platform/list.h"
#include "tools/serve/idle.h"
#include "tools/serve/rate.h"
#include "tools/serve/record.h"

struct sandbox {
	/* Held through each change of its state, which may take a while: see sandbox.h. */
	pthread_mutex_t change;
	/* Read it under `change`, or by sandbox_record(). What never changes needs neither. */
	struct record record;
	/* Under `change`. */
	bool ended;
	int watch;        /* see reaper.h */
	unsigned readers; /* the users that came with NEED_FILES */
	struct sleep {
		struct idleness idleness;
		/* When a checkpoint may next be tried, and how long that was put off. */
		int64_t retry_ns, delay_ns;
		/* Of the last restore. */
		int error;
		struct buf failure;
		int64_t failure_until_ns;
	} sleep;

	/* The requests that are between sandbox_acquire() and sandbox_release(). */
	atomic_uint users;
	_Atomic int64_t used_ns; /* when the last one left, on monotonic_ns() */
	struct rate rate;

	/* The registry's. */
	struct hash_link by_id;
	struct list link;
	unsigned references;
};

/* A sandbox that nobody can find yet, with a copy of `record`; or NULL at --max-sandboxes. */
struct sandbox *registry_reserve(const struct record *record);

/* The same, whatever the limit: for one that is there already. */
struct sandbox *registry_adopt(const struct record *record);

void registry_publish(struct sandbox *sandbox);

/* Gives up its place, whether or not it was published. */
void registry_remove(struct sandbox *sandbox);

/* All of the above, and this, give a reference. NULL if there is none by that id. */
struct sandbox *registry_find(const char *id);

/* A hash of an id, for where only a number fits, and a sandbox whose id has that hash. */
uint64_t registry_key(const char *id);
struct sandbox *registry_find_key(uint64_t key);

void sandbox_put(struct sandbox *const *reference);
#define autosandbox __attribute__((cleanup(sandbox_put)))

/* A copy, which waits for no change. */
struct record sandbox_record(const struct sandbox *sandbox);

/* Replaces it with a copy of `record`. Call it under `change`. */
void sandbox_set_record(struct sandbox *sandbox, const struct record *record);

struct record_list {
	struct record *items;
	size_t count;
};

/* Copies the records that `wanted` takes, in no order. It must not call the registry. */
struct record_list registry_select(bool (*wanted)(const struct record *, const void *),
				   const void *context);

void record_list_free(struct record_list *list);
#define autorecords __attribute__((cleanup(record_list_free)))
