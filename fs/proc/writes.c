#include "fs/proc/writes.h"

#include "fs/proc/snapshot.h"
#include "fs/quota.h"
#include "platform/loop.h"

#include <fcntl.h>

/* Each is watched until it is closed, since nothing else would count the memory that it takes. */
#define MAX_WRITERS 128

#define MAX_VALUE 256

struct writer {
	struct list link;
	struct pseudo_node *target;
	int witness;
	off_t collected;
	uint64_t charged;
};

static struct list writers;
static size_t writer_count;

static void drop(struct writer *writer)
{
	node_put(&writer->target->node);
	close_fd(&writer->witness);
	quota_set(&writer->charged, 0);
	list_remove(&writer->link);
	writer_count--;
	free(writer);
}

static void store_last_line(struct pseudo_node *target, char *text, size_t length)
{
	struct pseudo_request request;

	if (text[length - 1] == '\n')
		length--;
	text[length] = '\0';

	const char *newline = strrchr(text, '\n');

	if (pseudo_begin(&request, &target->node, NULL) == 0)
		target->entry->store(&request, newline ? newline + 1 : text);
}

/* Returns whether there may be more to come. */
static bool collect(struct writer *writer)
{
	/* Asked first, or a write just before the close could be lost. */
	bool open = snapshot_in_use(writer->witness);
	struct stat st;

	if (fstat(writer->witness, &st) < 0)
		return open;
	quota_set(&writer->charged, (uint64_t)st.st_blocks * S_BLKSIZE);

	off_t end = st.st_size;

	if (end > writer->collected) {
		char text[MAX_VALUE + 1];
		off_t start = MAX(writer->collected, end - MAX_VALUE);
		ssize_t length = pread(writer->witness, text, (size_t)(end - start), start);

		if (length > 0)
			store_last_line(writer->target, text, (size_t)length);
		writer->collected = end;
	}
	return open;
}

static void collect_later(struct timer *timer)
{
	proc_collect_writes();
	if (writer_count)
		timer_start(timer, monotonic_ns() + NS_PER_SEC);
}

void proc_collect_writes(void)
{
	list_for_each(writer, &writers, struct writer, link)
		if (!collect(writer))
			drop(writer);
}

int writes_open(struct pseudo_node *self, const struct buf *text, int flags)
{
	static struct timer timer = { .fire = collect_later };
	int witness;

	if (writer_count == MAX_WRITERS)
		return -ENFILE;

	/* Appending keeps a new value apart from the old one, wherever the guest seeks. */
	int fd = snapshot_open_shared(&self->node, text, flags | O_APPEND, &witness);

	if (fd < 0)
		return fd;

	struct writer *writer = xcalloc(1, sizeof(*writer));

	node_get(&self->node);
	writer->target = self;
	writer->witness = witness;
	writer->collected = (off_t)text->length;
	list_append(&writers, &writer->link);
	writer_count++;
	timer_start(&timer, monotonic_ns() + NS_PER_SEC);
	return fd;
}
