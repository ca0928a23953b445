#include "tools/checkpoint/sections.h"

#include "tools/runsbx/changes.h"
#include "tools/runsbx/message.h"

#define READ_SIZE (256u << 10)

int save_description(struct chunk_writer *writer, const struct buf *description)
{
	const int err = writer_put(writer, description->data, description->length);

	return err < 0 ? err : writer_end_section(writer);
}

static int save_contents(struct chunk_writer *writer, struct change_source *source)
{
	struct stretch stretch;
	int err;

	while ((err = source->read(source, &stretch, writer->why)) > 0) {
		const struct stretch_head head = { stretch.offset, stretch.length };

		err = writer_put(writer, &head, sizeof(head));
		if (err == 0)
			err = writer_put(writer, stretch.data, stretch.length);
		if (err < 0)
			return err;
	}
	return err < 0 ? err
		       : writer_put(writer, &(struct stretch_head){ 0 },
				    sizeof(struct stretch_head));
}

static int save_change(struct chunk_writer *writer, struct change_source *source,
		       const struct change *change)
{
	autobuf struct buf record = { 0 };

	change_encode_identity(&record, &change->identity);
	change_encode(&record, change);
	buf_append(&record, change->xattrs.next, change->xattrs.left);

	const uint32_t length = (uint32_t)record.length;
	int err = writer_put(writer, &length, sizeof(length));
	if (err == 0)
		err = writer_put(writer, record.data, record.length);
	return err < 0 || !change_has_contents(change) ? err : save_contents(writer, source);
}

int save_layer(struct chunk_writer *writer, int socket)
{
	autosource struct change_source *source = changes_from_sentry(socket);
	struct change change;
	int err;

	while ((err = source->next(source, &change, writer->why)) > 0 &&
	       (err = save_change(writer, source, &change)) == 0)
		continue;
	if (err == 0)
		err = writer_put(writer, &(uint32_t){ 0 }, sizeof(uint32_t));
	return err < 0 ? err : writer_end_section(writer);
}

int save_state(struct chunk_writer *writer, int socket)
{
	autofree char *block = xreallocarray(NULL, READ_SIZE, 1);
	ssize_t got;

	while ((got = check_long(TEMP_FAILURE_RETRY(read(socket, block, READ_SIZE)))) > 0) {
		const int err = writer_put(writer, block, (size_t)got);

		if (err < 0)
			return err;
	}
	if (got < 0)
		return explain(writer->why, (int)got, "cannot take the sandbox's state: %s",
			       strerror((int)-got));
	return writer_end_section(writer);
}
