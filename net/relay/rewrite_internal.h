/* What the two halves of the rewriter share. */
#pragma once

#include "net/relay/rewrite.h"

#include <strings.h>

static inline bool field_is(const struct http_field *field, const char *name)
{
	return strcasecmp(field->name, name) == 0;
}

/* Whether the field shapes the connection, so that only the rewriter may write it. */
bool field_is_framing(const struct http_field *field);

/* Adds the header that announces a body. */
void put_framing(struct buf *head, enum http_framing framing, uint64_t length);

void put_body(struct buf *out, enum http_framing framing, struct reader data);

/* Ends the conversation, and tells the guest why unless a reply to it has begun. */
void rewriter_refuse(struct rewriter *rewriter, enum http_status status, const char *format, ...)
	PRINTF_LIKE(3);

/* Moves on to the next exchange, if both halves of this one are through. */
void rewriter_advance(struct rewriter *rewriter);
