#include "tools/serve/connect.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#define STREAM_TYPE "application/connect+json"
#define FRAME_MESSAGE 0
#define FRAME_END 2

struct frame_header {
	uint8_t flags;
	uint32_t big_endian_length;
} __attribute__((packed));

/* The first row that has a code, or a status, is the one that counts for it. */
static const struct {
	const char *code;
	enum http_status status;
} codes[] = {
	{ "invalid_argument", HTTP_BAD_REQUEST },
	{ "invalid_argument", HTTP_BAD_MEDIA_TYPE },
	{ "failed_precondition", HTTP_BAD_REQUEST },
	{ "out_of_range", HTTP_BAD_REQUEST },
	{ "unauthenticated", HTTP_UNAUTHORIZED },
	{ "permission_denied", HTTP_FORBIDDEN },
	{ "not_found", HTTP_NOT_FOUND },
	{ "already_exists", HTTP_CONFLICT },
	{ "aborted", HTTP_CONFLICT },
	{ "resource_exhausted", HTTP_TOO_MANY },
	{ "resource_exhausted", HTTP_NO_SPACE },
	{ "invalid_argument", HTTP_TOO_LARGE },
	{ "unimplemented", HTTP_NOT_IMPLEMENTED },
	{ "unavailable", HTTP_UNAVAILABLE },
	{ "unavailable", HTTP_BAD_GATEWAY },
	{ "deadline_exceeded", HTTP_TIMED_OUT },
};

const char *connect_code(enum http_status status)
{
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		if (codes[i].status == status)
			return codes[i].code;
	}
	return "internal";
}

static enum http_status status_of(const char *code)
{
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		if (streq(codes[i].code, code))
			return codes[i].status;
	}
	return HTTP_INTERNAL_ERROR;
}

/* Returns how much there was before the body ended. */
static size_t read_up_to(struct request *request, void *data, size_t size)
{
	size_t done = 0;

	for (ssize_t got; done < size; done += (size_t)got) {
		got = http_read(request, (char *)data + done, size - done);
		if (got <= 0)
			break;
	}
	return done;
}

int connect_read(struct request *request, json_t **message)
{
	struct frame_header header;
	autobuf struct buf text = { 0 };
	const size_t got = read_up_to(request, &header, sizeof(header));

	*message = NULL;
	if (got == 0)
		return 0;
	if (got < sizeof(header) || header.flags != FRAME_MESSAGE)
		return connect_fail(request, "invalid_argument",
				    "the body is not a stream of uncompressed Connect messages");

	const size_t length = be32toh(header.big_endian_length);
	if (length > MAX_JSON_BYTES)
		return connect_fail(request, "invalid_argument",
				    "the message is over the limit of %u bytes", MAX_JSON_BYTES);
	if (read_up_to(request, buf_extend(&text, length), length) < length)
		return connect_fail(request, "invalid_argument", "the message was cut short");
	return http_parse_json(request, text.data, length, message);
}

static int append_text(const char *text, size_t size, void *frame)
{
	buf_append(frame, text, size);
	return 0;
}

static int send_frame(struct request *request, uint8_t flags, json_t *message)
{
	autojson json_t *owned = message;
	autobuf struct buf frame = { 0 };
	struct frame_header header = { .flags = flags };

	buf_extend(&frame, sizeof(header));
	if (json_dump_callback(owned, append_text, &frame, JSON_COMPACT) < 0)
		return -EILSEQ;
	header.big_endian_length = htobe32((uint32_t)(frame.length - sizeof(header)));
	memcpy(frame.data, &header, sizeof(header));
	http_begin(request, HTTP_OK, STREAM_TYPE, HTTP_UNKNOWN_LENGTH);
	return http_write(request, frame.data, frame.length);
}

int connect_send(struct request *request, json_t *message)
{
	return send_frame(request, FRAME_MESSAGE, message);
}

int connect_end(struct request *request)
{
	return send_frame(request, FRAME_END, json_object());
}

int connect_fail(struct request *request, const char *code, const char *format, ...)
{
	const char *type = http_header(request, "Content-Type") ?: "";
	autofree char *message = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		fatal("out of memory");
	va_end(arguments);

	json_t *error = json_pack("{ss so}", "code", code, "message", json_of_text(message));
	if (http_has_replied(request) || skip_prefix(type, "application/connect+"))
		(void)send_frame(request, FRAME_END, json_pack("{so}", "error", error));
	else
		http_reply_json(request, status_of(code), error);
	return -EIO;
}
