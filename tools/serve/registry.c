#include "tools/serve/registry.h"

#include "tools/serve/lock.h"
#include "tools/serve/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table by_id;
static struct list published;
static size_t places_taken;

uint64_t registry_key(const char *id)
{
	return hash_bytes(id, strlen(id), 0);
}

static struct sandbox *take_place(const struct record *record, size_t places)
{
	HOLD(&lock);

	if (places_taken >= places)
		return NULL;
	places_taken++;

	struct sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	pthread_mutex_init(&sandbox->change, NULL);
	sandbox->record = record_copy(record);
	sandbox->watch = -1;
	sandbox->used_ns = monotonic_ns();
	sandbox->references = 1;
	return sandbox;
}

struct sandbox *registry_reserve(const struct record *record)
{
	return take_place(record, settings.max_sandboxes);
}

struct sandbox *registry_adopt(const struct record *record)
{
	return take_place(record, SIZE_MAX);
}

void registry_publish(struct sandbox *sandbox)
{
	HOLD(&lock);

	sandbox->references++;
	hash_insert(&by_id, &sandbox->by_id, registry_key(sandbox->record.id));
	list_append(&published, &sandbox->link);
}

void registry_remove(struct sandbox *sandbox)
{
	HOLD(&lock);

	places_taken--;
	if (!list_linked(&sandbox->link))
		return;
	hash_remove(&by_id, &sandbox->by_id);
	list_remove(&sandbox->link);
	/* Never the last: the caller has one. */
	sandbox->references--;
}

struct sandbox *registry_find(const char *id)
{
	HOLD(&lock);
	const uint64_t hash = registry_key(id);

	hash_for_each_match(sandbox, &by_id, hash, struct sandbox, by_id) {
		if (streq(sandbox->record.id, id)) {
			sandbox->references++;
			return sandbox;
		}
	}
	return NULL;
}

struct sandbox *registry_find_key(uint64_t key)
{
	HOLD(&lock);
	struct sandbox *sandbox = hash_first_match(&by_id, key, offsetof(struct sandbox, by_id));

	if (sandbox)
		sandbox->references++;
	return sandbox;
}

void sandbox_put(struct sandbox *const *reference)
{
	struct sandbox *sandbox = *reference;
	HOLD(&lock);

	if (!sandbox || --sandbox->references > 0)
		return;
	pthread_mutex_destroy(&sandbox->change);
	record_free(&sandbox->record);
	buf_free(&sandbox->sleep.failure);
	free(sandbox);
}

struct record sandbox_record(const struct sandbox *sandbox)
{
	HOLD(&lock);

	return record_copy(&sandbox->record);
}

/* Only what can change is written, since the rest is read without a lock. */
void sandbox_set_record(struct sandbox *sandbox, const struct record *record)
{
	autojson json_t *old_network = sandbox->record.network;
	HOLD(&lock);

	sandbox->record.end_ms = record->end_ms;
	sandbox->record.timeout_ms = record->timeout_ms;
	sandbox->record.paused = record->paused;
	sandbox->record.network = json_incref(record->network);
	memmove(sandbox->record.user, record->user, sizeof(record->user));
	sandbox->record.saved = record->saved;
	sandbox->record.interrupted = record->interrupted;
	sandbox->record.memory_bytes = record->memory_bytes;
	sandbox->record.disk_bytes = record->disk_bytes;
	sandbox->record.cpu_ms = record->cpu_ms;
	sandbox->record.earlier_cpu_ms = record->earlier_cpu_ms;
}

struct record_list registry_select(bool (*wanted)(const struct record *, const void *),
				   const void *context)
{
	HOLD(&lock);
	struct record_list list = { .items = xcalloc(by_id.count + 1, sizeof(*list.items)) };

	list_for_each(sandbox, &published, struct sandbox, link) {
		if (wanted(&sandbox->record, context))
			list.items[list.count++] = record_copy(&sandbox->record);
	}
	return list;
}

void record_list_free(struct record_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		record_free(&list->items[i]);
	free(take_ptr(&list->items));
}
