/*
 * Reads what a context sends back (tools/interpreter/frame.h), with no I/O. Any guest can stand in
 * for a context, so every byte is hostile: it is checked, bounded, and written anew as an event.
 *
 *	"type"			Other fields
 *	accepted
 *	number_of_executions	execution_count
 *	stdout, stderr		text
 *	result			is_main_result, and one or more of: text, html, markdown, svg, latex
 *				and javascript as text; png, jpeg and pdf in base64; json and data
 *	error			name, value, traceback
 *	context			id, language, cwd
 *
 * A cell has at most one count, one main result and one error, all after `accepted`.
 */
#pragma once

#include <jansson.h>

#include "tools/interpreter/frame.h"

#define MAX_RESULT_BYTES (32u << 20)
/* A parsed value takes up to fifty times its text. */
#define MAX_JSON_FORM_BYTES (2u << 20)
#define MAX_JSON_FORM_DEPTH 100
#define MAX_CONTEXT_ID_LENGTH 64

/* Zeroed, it is at the start. Feed it with frames_add(). */
struct code_answer {
	struct frames frames;
	json_t *result, *error, *context; /* those that are not yet whole */
	size_t result_bytes;
	struct buf cut[2]; /* the start of a character, for stdout and stderr */
	bool seen[FRAME_KINDS];
	int outcome; /* once it has ended: 1, or the error */
};

void code_answer_free(struct code_answer *answer);

/*
 * Returns 1 and an event for the caller to release, 0 at the end, or -EAGAIN for more bytes. These
 * end it too, with words in `why`: -EBADMSG; -ESRCH, there is no such context; -ENOENT, no such
 * program or folder; -EBUSY, too many cells or contexts; -EIO, any other failure.
 */
int code_answer_next(struct code_answer *answer, json_t **event, struct buf *why);

bool code_is_context_id(const char *text);

static inline bool code_event_is(const json_t *event, const char *type)
{
	return streq(json_string_value(json_object_get(event, "type")), type);
}
