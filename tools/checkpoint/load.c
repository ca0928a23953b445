#include "tools/checkpoint/sections.h"

#include <sys/mman.h>
#include <sys/user.h>

#include "tools/runsbx/changes.h"
#include "tools/runsbx/description.h"
#include "tools/runsbx/message.h"

#define MAX_RECORD_SIZE (3 * CHANGE_MAX_PATH + CHANGE_MAX_XATTR_BYTES)

/* What a file may hold beyond `room`, in records and in what no limit counts. */
#define OVERHEAD_BYTES (256u << 20)

int load_description(struct chunk_reader *chunks, struct buf *description)
{
	const void *data = NULL;
	ssize_t got = 0;

	while (description->length < DESCRIPTION_MAX_SIZE &&
	       (got = chunks_next(chunks, &data, DESCRIPTION_MAX_SIZE - description->length)) > 0)
		buf_append(description, data, (size_t)got);
	return got < 0 ? (int)got : chunks_end_section(chunks);
}

struct layer {
	struct chunk_reader *chunks;
	struct transfer transfer;
	/* The sentry counts too, but only what it has been given. */
	uint64_t room_for_contents, room_for_records;
};

static int corrupt(const struct layer *layer, const char *fault)
{
	return refuse_corrupt(layer->chunks->name, fault, layer->chunks->why);
}

static int spend(const struct layer *layer, uint64_t *room, uint64_t bytes)
{
	if (bytes > *room)
		return explain(layer->chunks->why, -ENOSPC,
			       "the files in the checkpoint '%s' are more than the sandbox may "
			       "hold; raise --disk and --memory",
			       layer->chunks->name);
	*room -= bytes;
	return 0;
}

static int refuse_unpacking(const struct layer *layer, int err)
{
	return explain(
		layer->chunks->why, err,
		"cannot unpack the files of '%s': %s; raise the limits that runsbx runs under",
		layer->chunks->name, strerror(-err));
}

static int load_stretch(struct layer *layer, int memfd, struct stretch_head head)
{
	while (head.length) {
		struct stretch piece = { .offset = head.offset };
		const ssize_t got = chunks_next(layer->chunks, &piece.data, head.length);

		if (got <= 0)
			return got < 0 ? (int)got : corrupt(layer, "a file's data ends too soon");
		piece.length = (size_t)got;

		const int err = stretch_write(memfd, &piece);
		if (err < 0)
			return refuse_unpacking(layer, err);
		head.offset += piece.length;
		head.length -= piece.length;
	}
	return 0;
}

static int load_contents(struct layer *layer, int memfd, uint64_t size)
{
	for (uint64_t end = 0;;) {
		struct stretch_head head;
		int err = chunks_read(layer->chunks, &head, sizeof(head));

		if (err < 0 || !head.length)
			return err;
		if (head.offset < end || head.offset > size || head.length > size - head.offset)
			return corrupt(layer, "a file's data is out of place");

		/* Memory goes by the page, however little is in it. */
		const uint64_t first_new =
			MAX(ALIGN_DOWN(head.offset, PAGE_SIZE), ALIGN_UP(end, PAGE_SIZE));
		end = head.offset + head.length;
		err = spend(layer, &layer->room_for_contents, ALIGN_UP(end, PAGE_SIZE) - first_new);
		if (err == 0)
			err = spend(layer, &layer->room_for_records, sizeof(head));
		if (err == 0)
			err = load_stretch(layer, memfd, head);
		if (err < 0)
			return err;
	}
}

/* Returns a memfd. */
static int load_file(struct layer *layer, uint64_t size)
{
	autoclose int memfd = check(memfd_create("runsbx", MFD_CLOEXEC));
	int err = memfd < 0 ? memfd : check(ftruncate(memfd, (off_t)size));

	err = err < 0 ? refuse_unpacking(layer, err) : load_contents(layer, memfd, size);
	return err < 0 ? err : take_fd(&memfd);
}

static int hand_on(struct layer *layer, const struct record *record)
{
	const int err = transfer_send(&layer->transfer, record);

	if (err == -EPIPE || err == -ECONNRESET)
		return -EPIPE;
	return err < 0 ? refuse_unpacking(layer, err) : 0;
}

static int load_change(struct layer *layer, uint32_t size)
{
	struct record record = { .type = RECORD_CHANGE, .fd = -1 };
	autobuf struct buf bytes = { 0 };
	int err = size > MAX_RECORD_SIZE ? corrupt(layer, "the record of a file is too long")
					 : spend(layer, &layer->room_for_records, size);

	if (err == 0)
		err = chunks_read(layer->chunks, buf_extend(&bytes, size), size);
	if (err < 0)
		return err;

	struct reader reader = reader_of(bytes.data, bytes.length);
	change_decode_identity(&reader, &record.change.identity);
	change_decode(&reader, &record.change);
	record.change.xattrs = reader;
	if (reader.failed || change_fault(&record.change))
		return corrupt(layer, "the record of a file is malformed");
	if (change_has_contents(&record.change)) {
		record.contents = CONTENTS_GIVEN;
		record.fd = load_file(layer, record.change.size);
		if (record.fd < 0)
			return record.fd;
	}
	return hand_on(layer, &record);
}

int load_layer(struct chunk_reader *chunks, int socket, uint64_t room)
{
	struct layer layer = { .chunks = chunks,
			       .transfer.socket = socket,
			       .room_for_contents = room,
			       .room_for_records = room + OVERHEAD_BYTES };
	uint32_t size;
	int err;

	while ((err = chunks_read(chunks, &size, sizeof(size))) == 0 && size &&
	       (err = load_change(&layer, size)) == 0)
		continue;
	if (err == 0)
		err = chunks_end_section(chunks);
	if (err == 0)
		err = hand_on(&layer, &(struct record){ .type = RECORD_END });
	transfer_free(&layer.transfer);
	return err;
}

int load_state(struct chunk_reader *chunks, int socket, uint64_t room)
{
	const void *data = NULL;
	ssize_t got;

	for (uint64_t total = 0; (got = chunks_next(chunks, &data, SIZE_MAX)) > 0;) {
		total += (uint64_t)got;
		if (total > room + OVERHEAD_BYTES)
			return explain(chunks->why, -ENOMEM,
				       "the processes in the checkpoint '%s' are more than the "
				       "sandbox may hold; raise --memory",
				       chunks->name);
		if (write_all(socket, data, (size_t)got) < 0)
			return -EPIPE;
	}
	return (int)got;
}
