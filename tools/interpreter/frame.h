/*
 * What a context's parts say to each other: the server, the keeper and the interpreter. A frame is
 * a line "NAME SIZE" and then SIZE bytes, which even a shell reads and writes with ease.
 *
 * A keeper may outlive an upgrade of the server, in a running sandbox or a checkpoint. So names are
 * only ever added, and test/clients/code-v1.frames must always be understood.
 */
#pragma once

#include "platform/buf.h"

#define MAX_FRAME_BYTES (16u << 20)

enum frame_kind {
	/* Requests. A connection to a keeper carries one, and perhaps an interrupt after it. */
	FRAME_ENV, /* NAME=VALUE, for the cell that follows */
	FRAME_CODE,
	FRAME_INTERRUPT,
	FRAME_DESCRIBE,
	FRAME_RESTART,
	FRAME_REMOVE,
	FRAME_READY, /* to a keeper: answer once it is so; from an interpreter: it is */

	/* The forms of a result, and then which kind it is. */
	FRAME_TEXT,
	FRAME_HTML,
	FRAME_MARKDOWN,
	FRAME_SVG,
	FRAME_LATEX,
	FRAME_JAVASCRIPT,
	FRAME_PNG,
	FRAME_JPEG,
	FRAME_PDF,
	FRAME_JSON,
	FRAME_DATA, /* a table, as a JSON object of columns */
	FRAME_DISPLAY,
	FRAME_VALUE,

	/* The parts of an error, and then its end. */
	FRAME_NAME,
	FRAME_MESSAGE,
	FRAME_TRACEBACK,
	FRAME_ERROR,

	/* An interpreter sends none of these. */
	FRAME_ACCEPTED, /* the cell runs, or waits for its turn */
	FRAME_COUNT,
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_ID,
	FRAME_LANGUAGE,
	FRAME_FOLDER,
	FRAME_CONTEXT, /* ends those three */

	/* Every answer ends with one of these. All but the first hold the cause in words. */
	FRAME_DONE,
	FRAME_ABSENT,  /* there is no such context */
	FRAME_MISSING, /* nor such a program or folder */
	FRAME_BUSY,
	FRAME_FAILED,

	FRAME_KINDS
};

struct frame {
	enum frame_kind kind;
	const char *data;
	size_t size;
};

const char *frame_name(enum frame_kind kind);

void frame_put(struct buf *out, enum frame_kind kind, const void *data, size_t size);
void frame_put_text(struct buf *out, enum frame_kind kind, const char *text);

/* Turns a stream into frames. Zeroed, it is at the start of one. */
struct frames {
	struct buf bytes;
	size_t taken;
	size_t unwanted; /* of a frame that is too large */
};

void frames_free(struct frames *frames);
void frames_add(struct frames *frames, const void *data, size_t size);

/*
 * The next frame, whose data lasts until frames_add(). Returns -EAGAIN if it is not yet whole,
 * -EBADMSG for good if this is no frame, and -EFBIG, with the kind and size, for one that it skips.
 */
int frames_next(struct frames *frames, struct frame *frame);
