#include "tools/serve/snapshots.h"

#include <ctype.h>

#include "tools/runsbx/message.h"
#include "tools/serve/counters.h"
#include "tools/serve/depot.h"
#include "tools/serve/launch.h"
#include "tools/serve/lock.h"
#include "tools/serve/log.h"
#include "tools/serve/settings.h"
#include "tools/serve/store.h"

#define SNAPSHOT_KIND "snapshot"
#define ARCHIVE_KIND "tar"
#define SNAPSHOT_VERSION 1

struct entry {
	struct list link;
	struct saved saved;
	json_t *env;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list entries;
static size_t places_taken; /* also by those that are being written */

static bool take_place(size_t places)
{
	HOLD(&lock);

	if (places_taken >= places)
		return false;
	places_taken++;
	return true;
}

/* The description goes first, so that none is ever without its files. */
static void discard(const char *id)
{
	store_remove(id, SNAPSHOT_KIND);
	store_remove(id, MEMORY_KIND);
	store_remove(id, ARCHIVE_KIND);

	HOLD(&lock);
	places_taken--;
}

static void publish(const struct saved *saved, json_t *env)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));
	HOLD(&lock);

	entry->saved = *saved;
	entry->env = json_incref(env);
	list_append(&entries, &entry->link);
}

static int recover(const char *id, struct buf *why)
{
	autojson json_t *value = NULL;
	struct saved saved = { 0 };
	const int err = store_read(id, SNAPSHOT_KIND, SNAPSHOT_VERSION, &value, why);

	if (err < 0)
		return err;
	format_into(saved.id, sizeof(saved.id), "%s", id);
	if (!stored_text(value, "template", saved.template, sizeof(saved.template)) ||
	    !stored_text(value, "sandbox", saved.sandbox, sizeof(saved.sandbox)) ||
	    !stored_text(value, "name", saved.name, sizeof(saved.name)) ||
	    !stored_number(value, "created_ms", &saved.created_ms) ||
	    !json_is_object(json_object_get(value, "env")))
		return store_damaged(id, SNAPSHOT_KIND, why);
	(void)take_place(SIZE_MAX);
	publish(&saved, json_object_get(value, "env"));
	return 0;
}

void snapshots_recover(void)
{
	autolist struct strlist ids = { 0 };

	store_list(ARCHIVE_KIND, &ids);
	for (size_t i = 0; i < ids.count; i++) {
		autobuf struct buf why = { 0 };
		const int err = recover(ids.items[i], &why);

		/* A server died while it made or removed this one. */
		if (err == -ENOENT) {
			store_remove(ids.items[i], MEMORY_KIND);
			store_remove(ids.items[i], ARCHIVE_KIND);
		} else if (err < 0) {
			log_trouble("%s", why.data);
		}
	}
}

static int check_name(const char *name, struct buf *why)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (length > 0 && name[length] && strchr("-_.:", name[length])))
		length++;
	if (name[length] || length >= SNAPSHOT_NAME_SIZE)
		return explain(
			why, -EINVAL,
			"name must be up to %d letters, digits and -_.: with a letter or digit "
			"first",
			SNAPSHOT_NAME_SIZE - 1);
	if (template_find(name))
		return explain(why, -EEXIST, "'%s' is the name of a template; choose another",
			       name);
	return 0;
}

static int write_memory(const struct saved *saved, struct buf *why)
{
	autofree char *file = store_path(saved->id, MEMORY_KIND);
	autobooking struct booking booking = { 0 };
	struct usage usage;

	if (!depot_book_turn(&booking, true))
		return explain(why, -EBUSY, "the server is busy with other checkpoints");
	return remote_usage(saved->sandbox, &usage, why)
		       ?: depot_book_room(&booking, usage.memory_bytes, why)
		       ?: launch_checkpoint(saved->sandbox, file, true, why);
}

/* The archive is there in any case: unlike processes, it outlasts a change of the image. */
static void add_memory(const struct saved *saved)
{
	autobuf struct buf why = { 0 };
	const int err = write_memory(saved, &why);

	count(err == 0 ? COUNT_CHECKPOINTS : COUNT_FAILED_CHECKPOINTS);
	if (err < 0)
		log_trouble("snapshot '%s' has files alone: %s", saved->id, why.data);
}

static int write_out(const struct saved *saved, json_t *env, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };
	autofree char *archive = store_path(saved->id, ARCHIVE_KIND);

	invocation_add(&invocation, "tar");
	invocation_add(&invocation, "%s", saved->sandbox);
	invocation_add(&invocation, "--file=%s", archive);

	const int err = invocation_run(&invocation, why);
	if (err < 0)
		return err;
	if (settings.max_saved)
		add_memory(saved);
	return store_write(saved->id, SNAPSHOT_KIND,
			   json_pack("{si ss ss ss sI sO}", "version", SNAPSHOT_VERSION, "template",
				     saved->template, "sandbox", saved->sandbox, "name",
				     saved->name, "created_ms", (json_int_t)saved->created_ms,
				     "env", env),
			   true, why);
}

int snapshots_take(const struct sandbox *sandbox, const char *name, struct saved *saved,
		   struct buf *why)
{
	const struct record *record = &sandbox->record;
	int err = check_name(name, why);

	if (err < 0)
		return err;
	if (!take_place(settings.max_snapshots))
		return explain(
			why, -EDQUOT,
			"the server has its limit of %u snapshots (--max-snapshots); delete one",
			settings.max_snapshots);
	*saved = (struct saved){ .created_ms = now_ms() };
	make_id(saved->id);
	memcpy(saved->template, record->template, sizeof(saved->template));
	memcpy(saved->sandbox, record->id, sizeof(saved->sandbox));
	format_into(saved->name, sizeof(saved->name), "%s", name);
	err = write_out(saved, record->env, why);
	if (err < 0)
		discard(saved->id);
	else
		publish(saved, record->env);
	return err;
}

/* Under the lock. */
static struct entry *find(const char *reference)
{
	struct entry *newest = NULL;

	list_for_each(entry, &entries, struct entry, link) {
		if (streq(entry->saved.id, reference))
			return entry;
		if (reference[0] && streq(entry->saved.name, reference) &&
		    (!newest || entry->saved.created_ms >= newest->saved.created_ms))
			newest = entry;
	}
	return newest;
}

bool snapshots_find(const char *reference, struct saved *saved, json_t **env, char **archive)
{
	HOLD(&lock);
	const struct entry *entry = find(reference);

	if (!entry)
		return false;
	*saved = entry->saved;
	*env = json_incref(entry->env);
	*archive = store_path(saved->id, ARCHIVE_KIND);
	return true;
}

static struct entry *withdraw(const char *reference)
{
	HOLD(&lock);
	struct entry *entry = find(reference);

	if (entry)
		list_remove(&entry->link);
	return entry;
}

bool snapshots_remove(const char *reference)
{
	bool found = false;

	for (struct entry *entry; (entry = withdraw(reference)); found = true) {
		discard(entry->saved.id);
		json_decref(entry->env);
		free(entry);
	}
	return found;
}

struct saved *snapshots_list(size_t *count)
{
	HOLD(&lock);
	struct saved *all = xcalloc(places_taken + 1, sizeof(*all));

	*count = 0;
	list_for_each(entry, &entries, struct entry, link)
		all[(*count)++] = entry->saved;
	return all;
}
