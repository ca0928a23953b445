#include "tools/interpreter/frame.h"

#define MAX_HEADER_BYTES 32

static const char *const names[FRAME_KINDS] = {
	[FRAME_ENV] = "env",
	[FRAME_CODE] = "code",
	[FRAME_INTERRUPT] = "interrupt",
	[FRAME_DESCRIBE] = "describe",
	[FRAME_RESTART] = "restart",
	[FRAME_REMOVE] = "remove",
	[FRAME_READY] = "ready",
	[FRAME_TEXT] = "text",
	[FRAME_HTML] = "html",
	[FRAME_MARKDOWN] = "markdown",
	[FRAME_SVG] = "svg",
	[FRAME_LATEX] = "latex",
	[FRAME_JAVASCRIPT] = "javascript",
	[FRAME_PNG] = "png",
	[FRAME_JPEG] = "jpeg",
	[FRAME_PDF] = "pdf",
	[FRAME_JSON] = "json",
	[FRAME_DATA] = "data",
	[FRAME_DISPLAY] = "display",
	[FRAME_VALUE] = "value",
	[FRAME_NAME] = "name",
	[FRAME_MESSAGE] = "message",
	[FRAME_TRACEBACK] = "traceback",
	[FRAME_ERROR] = "error",
	[FRAME_ACCEPTED] = "accepted",
	[FRAME_COUNT] = "count",
	[FRAME_STDOUT] = "stdout",
	[FRAME_STDERR] = "stderr",
	[FRAME_ID] = "id",
	[FRAME_LANGUAGE] = "language",
	[FRAME_FOLDER] = "folder",
	[FRAME_CONTEXT] = "context",
	[FRAME_DONE] = "done",
	[FRAME_ABSENT] = "absent",
	[FRAME_MISSING] = "missing",
	[FRAME_BUSY] = "busy",
	[FRAME_FAILED] = "failed",
};

const char *frame_name(enum frame_kind kind)
{
	return names[kind];
}

void frame_put(struct buf *out, enum frame_kind kind, const void *data, size_t size)
{
	buf_printf(out, "%s %zu\n", names[kind], size);
	buf_append(out, data, size);
}

void frame_put_text(struct buf *out, enum frame_kind kind, const char *text)
{
	frame_put(out, kind, text, strlen(text));
}

void frames_free(struct frames *frames)
{
	buf_free(&frames->bytes);
	*frames = (struct frames){ 0 };
}

void frames_add(struct frames *frames, const void *data, size_t size)
{
	struct buf *bytes = &frames->bytes;

	if (frames->taken > 0) {
		memmove(bytes->data, bytes->data + frames->taken, bytes->length - frames->taken);
		buf_truncate(bytes, bytes->length - frames->taken);
		frames->taken = 0;
	}
	buf_append(bytes, data, size);
}

static int parse_header(const char *start, size_t length, struct frame *frame)
{
	char line[MAX_HEADER_BYTES];

	memcpy(line, start, length);
	line[length] = '\0';

	char *space = strchr(line, ' ');
	const int size = space && strlen(line) == length ? parse_index(space + 1) : -EINVAL;
	if (size < 0)
		return -EBADMSG;
	*space = '\0';
	for (enum frame_kind kind = 0; kind < FRAME_KINDS; kind++) {
		if (streq(names[kind], line)) {
			*frame = (struct frame){ kind, start + length + 1, (size_t)size };
			return 0;
		}
	}
	return -EBADMSG;
}

int frames_next(struct frames *frames, struct frame *frame)
{
	const size_t skipped = MIN(frames->unwanted, frames->bytes.length - frames->taken);

	frames->taken += skipped;
	frames->unwanted -= skipped;

	const size_t left = frames->bytes.length - frames->taken;
	if (left == 0)
		return -EAGAIN;

	const char *start = frames->bytes.data + frames->taken;
	const char *newline = memchr(start, '\n', MIN(left, MAX_HEADER_BYTES));
	if (!newline)
		return left < MAX_HEADER_BYTES ? -EAGAIN : -EBADMSG;
	if (parse_header(start, (size_t)(newline - start), frame) < 0)
		return -EBADMSG;

	const size_t header = (size_t)(frame->data - start);
	if (frame->size > MAX_FRAME_BYTES) {
		frames->taken += header;
		frames->unwanted = frame->size;
		frame->data = NULL;
		return -EFBIG;
	}
	if (left - header < frame->size)
		return -EAGAIN;
	frames->taken += header + frame->size;
	return 0;
}
