/* Text files as editors on any system save them. */
#pragma once

#include "platform/buf.h"

#define TEXTFILE_MAX_BYTES (1u << 20)

/*
 * Fills `text`, which must be empty, with a string that has no byte-order mark and ends its lines
 * with "\n". UTF-16 with a mark becomes UTF-8; other bytes stay as they are. `why` gets the file's
 * name and the line, but never any of its content.
 */
int textfile_read(const char *path, struct buf *text, struct buf *why);

/* The same, for bytes that came from `path`. */
int textfile_decode(const char *path, const void *data, size_t size, struct buf *text,
		    struct buf *why);
