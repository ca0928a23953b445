/* What a tool returns, within limits that suit a model's context. */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

#define MAX_CLIP_BYTES 20000
#define MAX_PAGE_BYTES 50000
#define MAX_PICTURES 10
/* For all of a call's pictures. In base64 that is 5 MB, which is the most that models take. */
#define MAX_PICTURE_BYTES 3750000

/* The start and the end of a text of any length. Zeroed, it is empty. */
struct clip {
	struct buf head, tail;
	uint64_t length;
};

void clip_add(struct clip *clip, const char *data, size_t size);
void clip_free(struct clip *clip);
#define autoclip __attribute__((cleanup(clip_free)))

/* Zeroed, it is empty. */
struct content {
	struct buf text; /* any bytes */
	json_t *pictures;
	size_t picture_bytes, pictures_left_out;
	bool failed;
};

/* Adds a line of the server's own, in brackets. */
void content_note(struct content *content, const char *format, ...) PRINTF_LIKE(2);

/* Adds nothing if the clip is empty. `heading` may be NULL. */
void content_add_clip(struct content *content, const char *heading, const struct clip *clip);

void content_add_picture(struct content *content, const char *type, json_t *base64);

void content_fail(struct content *content, const char *cause);

/* Returns the result of a tools/call, and frees the rest. */
json_t *content_finish(struct content *content);
