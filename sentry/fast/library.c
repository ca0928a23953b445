#include "sentry/fast/library.h"

#include "platform/hash.h"
#include "platform/loop.h"
#include "sentry/control.h"

#include <fcntl.h>

#define MAX_KNOWN 64
#define ASKS_PER_SEARCH 8

/* The searches run outside the sandbox's limits, so there is an end to them. */
#define MAX_SEARCHES 1024
#define SEARCH_PATIENCE_NS (5 * NS_PER_SEC)

/* All of a C library, and a larger file's build id. A site's own bytes are checked at each use. */
#define HASHED_BYTES (4 << 20)
#define HASH_CHUNK (32 << 10)

/* Tells that a file is the one that was hashed. */
struct stamp {
	uint64_t dev, ino;
	int64_t size;
	struct timespec mtime, ctime;
};

struct known {
	struct list link; /* the one used last is last */
	struct stamp stamp;
	uint64_t hash;
	struct library library;
};

static struct list known;
static size_t known_count, search_count, declined_count;

/* One at a time. */
static struct {
	struct known *subject;
	struct watch output;
	struct timer deadline;
	size_t received;
	struct waitq waiters;
} search;

struct waitq *library_waiters(void)
{
	return &search.waiters;
}

static void end_search(bool complete)
{
	struct library *library = &take_ptr(&search.subject)->library;
	size_t count = complete ? search.received / sizeof(struct site) : 0;

	while (library->count < count && site_is_sound(&library->sites[library->count]))
		library->count++;
	watch_stop(&search.output);
	close_fd(&search.output.fd);
	timer_stop(&search.deadline);
	waitq_wake(&search.waiters);
}

static void on_output(struct watch *watch, uint32_t events)
{
	struct library *library = &search.subject->library;
	ssize_t got = check_long(read(watch->fd, (char *)library->sites + search.received,
				      sizeof(library->sites) - search.received));

	if (got > 0)
		search.received += (size_t)got;
	else if (got != -EAGAIN)
		end_search(got == 0);
}

static void on_deadline(struct timer *timer)
{
	end_search(false);
}

static void start_search(struct known *subject, int file)
{
	int ends[2];

	if (search_count++ >= MAX_SEARCHES || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return;

	autoclose int theirs = ends[1];
	search.subject = subject;
	search.received = 0;
	search.output = (struct watch){ .fd = ends[0], .ready = on_output };
	search.deadline.fire = on_deadline;
	timer_start(&search.deadline, monotonic_ns() + SEARCH_PATIENCE_NS);
	if (watch_start(&search.output, EPOLLIN) < 0 ||
	    control_send(CONTROL_FD, CONTROL_FIND_SITES, NULL, (int[]){ file, theirs }, 2) < 0)
		end_search(false);
}

static uint64_t hash_file(int fd, int64_t size)
{
	char chunk[HASH_CHUNK];
	uint64_t hash = (uint64_t)size;
	ssize_t got;

	for (off_t at = 0; at < HASHED_BYTES && (got = pread(fd, chunk, sizeof(chunk), at)) > 0;
	     at += got)
		hash = hash_bytes(chunk, (size_t)got, hash);
	return hash;
}

static const struct library *use(struct known *entry)
{
	list_remove(&entry->link);
	list_append(&known, &entry->link);
	return entry == search.subject ? NULL : &entry->library;
}

static struct known *new_entry(const struct stamp *stamp, uint64_t hash)
{
	struct known *entry = list_first(&known, struct known, link);

	if (known_count < MAX_KNOWN) {
		entry = xcalloc(1, sizeof(*entry));
		known_count++;
	}
	entry->stamp = *stamp;
	entry->hash = hash;
	entry->library.count = 0;
	return entry;
}

const struct library *library_of(const struct actor *actor, struct node *file, bool may_search)
{
	static const struct library none;

	if (!S_ISREG(file->attr.mode) || !file->ops->open || node_refresh(file) < 0)
		return &none;

	const struct attr *attr = &file->attr;
	const struct stamp stamp = { file->mount->dev, attr->ino, attr->size, attr->mtime,
				     attr->ctime };

	list_for_each(entry, &known, struct known, link) {
		if (memcmp(&entry->stamp, &stamp, sizeof(stamp)) == 0)
			return use(entry);
	}
	/* Many short processes add up to a long one. */
	if (search.subject || (!may_search && ++declined_count % ASKS_PER_SEARCH))
		return NULL;

	autoclose int fd = file->ops->open(file, actor, O_RDONLY);
	if (fd < 0)
		return &none;

	uint64_t hash = hash_file(fd, attr->size);
	list_for_each(entry, &known, struct known, link) {
		if (entry->hash != hash)
			continue;
		entry->stamp = stamp;
		return use(entry);
	}

	struct known *entry = new_entry(&stamp, hash);
	start_search(entry, fd);
	return use(entry);
}
