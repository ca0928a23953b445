#include "tools/checkpoint/chunks.h"

#include "tools/runsbx/message.h"

/* Both are chosen for the speed of reading: a chunk stays in the processor's cache. */
#define CHUNK_SIZE (256u << 10)
#define COMPRESSION_LEVEL (-3)

static int emit(const struct chunk_writer *writer, const void *data, size_t size)
{
	const int err =
		write_waiting(writer->fd, &(struct buf){ .data = (char *)data, .length = size });

	if (err == 0)
		return 0;
	return explain(writer->why, err, "cannot write '%s': %s; %s", writer->name, strerror(-err),
		       err == -EPIPE ? "have its reader take all of it" : "make room there");
}

int writer_open(struct chunk_writer *writer, int fd, const char *name, const struct buf *key,
		struct buf *why)
{
	autobuf struct buf header = { 0 };

	*writer = (struct chunk_writer){
		.fd = fd,
		.name = name,
		.why = why,
		.compressor = ZSTD_createCCtx(),
		.section = SECTION_DESCRIPTION,
		.data = xreallocarray(NULL, CHUNK_SIZE, 1),
		.sealed = xreallocarray(NULL, sizeof(struct chunk_head) + CHUNK_SIZE + TAG_SIZE, 1),
	};
	if (!writer->compressor)
		fatal("out of memory");
	seal_create(&writer->seal, key, &header);
	return emit(writer, header.data, header.length);
}

static int flush(struct chunk_writer *writer, uint32_t mark)
{
	struct chunk_head head = { .section = writer->section | mark,
				   .size = (uint32_t)writer->size };
	uint8_t *body = writer->sealed + sizeof(head);
	size_t stored = ZSTD_compressCCtx(writer->compressor, body, CHUNK_SIZE, writer->data,
					  writer->size, COMPRESSION_LEVEL);

	if (ZSTD_isError(stored) || stored >= writer->size) {
		stored = writer->size;
		memcpy(body, writer->data, stored);
	}
	head.stored_size = (uint32_t)stored;
	head.check = seal_head_check(&writer->seal, &head);
	memcpy(writer->sealed, &head, sizeof(head));
	seal_chunk(&writer->seal, &head, body);
	writer->size = 0;
	return emit(writer, writer->sealed, sizeof(head) + stored + TAG_SIZE);
}

/* A full chunk waits for more, so that a section's last bytes are in the chunk that is marked. */
int writer_put(struct chunk_writer *writer, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		const int err = writer->size == CHUNK_SIZE ? flush(writer, 0) : 0;
		const size_t taken = MIN(size - done, CHUNK_SIZE - writer->size);

		if (err < 0)
			return err;
		memcpy(writer->data + writer->size, (const char *)data + done, taken);
		writer->size += taken;
		done += taken;
	}
	return 0;
}

int writer_end_section(struct chunk_writer *writer)
{
	const int err = flush(writer, CHUNK_IS_LAST);

	writer->section++;
	return err;
}

void writer_free(struct chunk_writer *writer)
{
	ZSTD_freeCCtx(writer->compressor);
	free(writer->data);
	free(writer->sealed);
	explicit_bzero(writer, sizeof(*writer));
}
