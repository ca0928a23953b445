/* A guest's bytes as JSON strings that keep all that is text in them. */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

/* With U+FFFD for each byte that is not UTF-8. */
json_t *text_json(const char *data, size_t size);
json_t *text_base64(const void *data, size_t size);

/* `size`, less a character that is cut short at the end. */
size_t text_whole_length(const char *data, size_t size);

/* The media type of a PNG, JPEG, GIF or WebP file, by its first bytes; or NULL. */
const char *text_picture_type(const char *data, size_t size);
