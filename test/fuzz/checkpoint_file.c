/*
 * A checkpoint file, which checksums keep shallow. So by its last byte, the input is also the layer
 * in a file that is sealed as it should be; or the packed bytes of a chunk; or damage to a sound
 * file, which must be refused without all of its state having been passed on.
 */
#include "fs/transfer.h"
#include "test/fuzz/fuzz.h"
#include "tools/checkpoint/sections.h"
#include "tools/runsbx/description.h"

#include <sys/mman.h>

#define MAGIC_START 0x89
#define ROOM (1u << 20)
/* So that a layer fits its socket, which is read only afterwards. */
#define MAX_INPUT_SIZE 16384

enum {
	AS_LAYER,
	AS_CHUNK,
	AS_DAMAGE,
	WAYS
};

static const struct buf no_key;
static const struct buf key = { .data = (char[]){ "0123456789abcdef0123456789abcdef" },
				.length = 32 };

static int new_file(void)
{
	const int fd = memfd_create("fuzz", MFD_CLOEXEC);

	REQUIRE(fd >= 0);
	return fd;
}

/* Whatever is sent must pass the checks of a sentry. */
static int load_files(struct chunk_reader *chunks)
{
	struct record record;
	int ends[2], heard;

	REQUIRE(transfer_pair(ends) == 0);

	const int err = load_layer(chunks, ends[0], ROOM);
	struct transfer sentry = { .socket = ends[1] };

	while ((heard = transfer_next(&sentry, &record)) == 0 && record.type == RECORD_CHANGE)
		close_fd(&record.fd);
	REQUIRE(err < 0 ? heard == -EPIPE : heard == 0 && record.type == RECORD_END);
	transfer_free(&sentry);
	return err;
}

/* Adds what was passed on of the state to `state`. */
static int load(int file, const struct buf *with_key, struct buf *state)
{
	__attribute__((cleanup(chunks_free))) struct chunk_reader chunks = { 0 };
	autobuf struct buf why = { 0 };
	autobuf struct buf bytes = { 0 };
	autoclose int out = new_file();
	struct description description = { 0 };

	REQUIRE(lseek(file, 0, SEEK_SET) == 0);

	int err = chunks_open(&chunks, file, "fuzz", with_key, &why);
	if (err == 0)
		err = load_description(&chunks, &bytes);
	(void)description_decode(&bytes, &description);
	description_free(&description);
	if (err == 0)
		err = load_files(&chunks);
	if (err == 0)
		err = load_state(&chunks, out, ROOM);
	REQUIRE((err < 0) == (why.length > 0));
	REQUIRE(lseek(out, 0, SEEK_SET) == 0 && buf_read_all(state, out, SIZE_MAX) == 0);
	return err;
}

/* The input is both the description and the state. */
static int seal_file(const struct buf *input, const struct buf *layer, const struct buf *with_key)
{
	__attribute__((cleanup(writer_free))) struct chunk_writer writer = { 0 };
	const struct buf *const sections[] = { input, layer, input };
	autobuf struct buf why = { 0 };
	const int file = new_file();

	REQUIRE(writer_open(&writer, file, "fuzz", with_key, &why) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		REQUIRE(writer_put(&writer, sections[i]->data, sections[i]->length) == 0);
		REQUIRE(writer_end_section(&writer) == 0);
	}
	return file;
}

static void try_as_file(const struct buf *input)
{
	autoclose int file = new_file();
	autobuf struct buf state = { 0 };

	REQUIRE(write_all(file, input->data, input->length) == 0);
	(void)load(file, &no_key, &state);
}

static void try_as_layer(const struct buf *input)
{
	autoclose int file = seal_file(input, input, &no_key);
	autobuf struct buf state = { 0 };

	(void)load(file, &no_key, &state);
}

/* Its first bytes are the size that it claims to unpack to. */
static void try_as_chunk(const struct buf *input)
{
	struct reader reader = reader_of(input->data, input->length);
	struct chunk_head head = { .section = SECTION_DESCRIPTION, .size = reader_u32(&reader) };
	autobuf struct buf bytes = { 0 };
	struct seal seal;

	seal_create(&seal, &no_key, &bytes);
	head.stored_size = (uint32_t)reader.left;
	head.check = seal_head_check(&seal, &head);
	buf_append(&bytes, &head, sizeof(head));

	uint8_t *body = buf_extend(&bytes, reader.left + TAG_SIZE);
	memcpy(body, reader.next, reader.left);
	seal_chunk(&seal, &head, body);
	try_as_file(&bytes);
}

static void try_as_damage(const struct buf *input, const struct buf *with_key)
{
	const struct buf empty_layer = { .data = (char[4]){ 0 }, .length = 4 };
	autoclose int file = seal_file(input, &empty_layer, with_key);
	struct reader reader = reader_of(input->data, input->length);
	autobuf struct buf state = { 0 };
	const off_t place = reader_u32(&reader) % lseek(file, 0, SEEK_END);
	char byte;

	REQUIRE(load(file, with_key, &state) == 0 && state.length == input->length &&
		memcmp(state.data, input->data, input->length) == 0);
	buf_truncate(&state, 0);
	REQUIRE(pread(file, &byte, 1, place) == 1);
	byte ^= input->data[0] ?: 1;
	REQUIRE(input->length % 2 ? pwrite(file, &byte, 1, place) == 1
				  : ftruncate(file, place) == 0);
	REQUIRE(load(file, with_key, &state) < 0 && state.length < input->length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct buf input = { .data = (char *)data, .length = size };

	if (size < sizeof(uint32_t) || size > MAX_INPUT_SIZE)
		return 0;
	if (data[0] == MAGIC_START)
		try_as_file(&input);
	switch (data[size - 1] % WAYS) {
	case AS_LAYER:
		try_as_layer(&input);
		break;
	case AS_CHUNK:
		try_as_chunk(&input);
		break;
	default:
		try_as_damage(&input, data[size - 2] & 1 ? &key : &no_key);
	}
	return 0;
}
