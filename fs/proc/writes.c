#include "fs/proc/writes.h"

#include "fs/proc/snapshot.h"
#include "platform/loop.h"

#include <fcntl.h>

/* Beyond these, the sentry stops listening to the oldest writer, or to one that goes on and on. */
#define MAX_WRITERS 32
#define MAX_WRITTEN 65536

#define MAX_VALUE 256

struct writer {
	struct list link;
	struct pseudo_node *target;
	int witness;
	off_t collected;
};

static struct list writers;
static size_t writer_count;

static void drop(struct writer *writer)
{
	node_put(&writer->target->node);
	close_fd(&writer->witness);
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
	off_t end = lseek(writer->witness, 0, SEEK_END);

	if (end > writer->collected) {
		char text[MAX_VALUE + 1];
		off_t start = MAX(writer->collected, end - MAX_VALUE);
		ssize_t length = pread(writer->witness, text, (size_t)(end - start), start);

		if (length > 0)
			store_last_line(writer->target, text, (size_t)length);
		writer->collected = end;
	}
	return open && end < MAX_WRITTEN;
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
	/* Appending keeps a new value apart from the old one, wherever the guest seeks. */
	int fd = snapshot_open_shared(&self->node, text, flags | O_APPEND, &witness);

	if (fd < 0)
		return fd;
	if (writer_count == MAX_WRITERS)
		drop(list_first(&writers, struct writer, link));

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
