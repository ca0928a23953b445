#include "tools/checkpoint/chunks.h"

#include <poll.h>

#include "tools/runsbx/message.h"

/* Returns how many bytes it got, which is less than `size` only at the end of the file. */
static ssize_t take(const struct chunk_reader *chunks, void *out, size_t size)
{
	size_t done = 0;

	while (done < size) {
		const ssize_t got = check_long(read(chunks->fd, (char *)out + done, size - done));

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (got == -EAGAIN || got == -EINTR)
			(void)poll(&(struct pollfd){ .fd = chunks->fd, .events = POLLIN }, 1, -1);
		else
			return explain(chunks->why, (int)got,
				       "cannot read '%s': %s; name a checkpoint that you can read",
				       chunks->name, strerror((int)-got));
	}
	return (ssize_t)done;
}

static int take_all(const struct chunk_reader *chunks, void *out, size_t size)
{
	const ssize_t got = take(chunks, out, size);

	if (got < 0)
		return (int)got;
	return (size_t)got < size ? refuse_cut(chunks->name, chunks->why) : 0;
}

static int corrupt(const struct chunk_reader *chunks, const char *fault)
{
	return refuse_corrupt(chunks->name, fault, chunks->why);
}

int chunks_open(struct chunk_reader *chunks, int fd, const char *name, const struct buf *key,
		struct buf *why)
{
	char header[FILE_HEADER_SIZE];

	*chunks = (struct chunk_reader){
		.fd = fd,
		.name = name,
		.why = why,
		.decompressor = ZSTD_createDCtx(),
		.section = SECTION_DESCRIPTION,
		.sealed = xreallocarray(NULL, MAX_CHUNK_SIZE + TAG_SIZE, 1),
		.data = xreallocarray(NULL, MAX_CHUNK_SIZE, 1),
	};
	if (!chunks->decompressor)
		fatal("out of memory");

	const ssize_t got = take(chunks, header, sizeof(header));
	return got < 0 ? (int)got : seal_accept(&chunks->seal, key, header, (size_t)got, name, why);
}

static int take_head(const struct chunk_reader *chunks, struct chunk_head *head)
{
	const int err = take_all(chunks, head, sizeof(*head));

	if (err < 0)
		return err;
	if (head->check != seal_head_check(&chunks->seal, head))
		return corrupt(chunks, "the head of a chunk fails its checksum");
	if ((head->section & ~CHUNK_IS_LAST) != chunks->section)
		return corrupt(chunks, "its sections are out of order");
	if (head->size > MAX_CHUNK_SIZE || head->stored_size > head->size ||
	    (!head->size && !(head->section & CHUNK_IS_LAST)))
		return corrupt(chunks, "a chunk has an impossible size");
	return 0;
}

static int check_end_of_file(const struct chunk_reader *chunks)
{
	char byte;
	const ssize_t got = take(chunks, &byte, 1);

	return got > 0 ? corrupt(chunks, "something follows its end") : (int)got;
}

static int take_chunk(struct chunk_reader *chunks)
{
	struct chunk_head head;
	int err = take_head(chunks, &head);

	if (err == 0)
		err = take_all(chunks, chunks->sealed, head.stored_size + TAG_SIZE);
	if (err < 0)
		return err;
	if (!seal_open_chunk(&chunks->seal, &head, chunks->sealed))
		return corrupt(chunks, chunks->seal.encrypts ? "a chunk fails its authentication"
							     : "a chunk fails its checksum");

	const bool compressed = head.stored_size < head.size;
	if (compressed && ZSTD_decompressDCtx(chunks->decompressor, chunks->data, head.size,
					      chunks->sealed, head.stored_size) != head.size)
		return corrupt(chunks, "a chunk does not unpack to its size");
	if (head.section == (SECTION_STATE | CHUNK_IS_LAST))
		err = check_end_of_file(chunks);
	if (err < 0)
		return err;
	chunks->in_last_chunk = head.section & CHUNK_IS_LAST;
	chunks->rest = reader_of(compressed ? chunks->data : (char *)chunks->sealed, head.size);
	return 0;
}

ssize_t chunks_next(struct chunk_reader *chunks, const void **data, size_t most)
{
	const int err = chunks->rest.left || chunks->in_last_chunk ? 0 : take_chunk(chunks);

	if (err < 0)
		return err;

	const size_t size = MIN(most, chunks->rest.left);
	*data = reader_bytes(&chunks->rest, size);
	return (ssize_t)size;
}

int chunks_read(struct chunk_reader *chunks, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		const void *data = NULL;
		const ssize_t got = chunks_next(chunks, &data, size - done);

		if (got <= 0)
			return got < 0 ? (int)got : corrupt(chunks, "a section ends too soon");
		memcpy((char *)out + done, data, (size_t)got);
		done += (size_t)got;
	}
	return 0;
}

int chunks_end_section(struct chunk_reader *chunks)
{
	const void *data;
	const ssize_t got = chunks_next(chunks, &data, 1);

	if (got)
		return got < 0 ? (int)got : corrupt(chunks, "a section is too long");
	chunks->section++;
	chunks->in_last_chunk = false;
	return 0;
}

void chunks_free(struct chunk_reader *chunks)
{
	ZSTD_freeDCtx(chunks->decompressor);
	free(chunks->sealed);
	free(chunks->data);
	explicit_bzero(chunks, sizeof(*chunks));
}
