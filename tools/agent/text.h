/* Between JSON and bytes that need not be text, keeping all that is. */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

/* With U+FFFD for each byte that is not UTF-8. */
json_t *text_json(const char *data, size_t size);
json_t *text_base64(const void *data, size_t size);

/*
 * Parses a client's JSON, as json_loadb() does. Half a surrogate pair, which JavaScript's slice()
 * leaves and jansson refuses, reads as U+FFFD.
 */
json_t *text_parse(const char *text, size_t size, size_t flags, json_error_t *error);

/* `size`, less a character that is cut short at the end. */
size_t text_whole_length(const char *data, size_t size);

/* The media type of a PNG, JPEG, GIF or WebP file, by its first bytes; or NULL. */
const char *text_picture_type(const char *data, size_t size);
