/*
 * The fields of a request, as Protocol Buffers spell them in JSON: under a name in camelCase or in
 * snake_case, and with null or nothing for the default. So `object` may be NULL too.
 *
 * A field of the wrong kind reads as its default, and the first is described in `why`. A handler so
 * reads all its fields and asks proto_check() once.
 */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

/* NULL if it is not there. */
json_t *proto_find(const json_t *object, const char *name);

json_t *proto_object(const json_t *object, const char *name, struct buf *why);
json_t *proto_array(const json_t *object, const char *name, struct buf *why);
const char *proto_string(const json_t *object, const char *name, struct buf *why);
bool proto_flag(const json_t *object, const char *name, struct buf *why);
uint32_t proto_number(const json_t *object, const char *name, uint32_t most, struct buf *why);
void proto_bytes(const json_t *object, const char *name, struct buf *bytes, struct buf *why);

/* A string that must not be empty. */
const char *proto_required(const json_t *object, const char *name, struct buf *why);

/* Notes that `name` must be `expected`, unless an earlier field was wrong. */
void proto_refuse(const char *name, const char *expected, struct buf *why);

/* -EINVAL if any was wrong. */
int proto_check(const struct buf *why);

/* Adds the bytes, in either alphabet and with or without padding. -EINVAL if it is not base64. */
int decode_base64(const char *text, struct buf *bytes);

/* A guest's string, with U+FFFD for each byte that is not UTF-8. */
json_t *json_of_name(const char *text);

/* An object of the strings of KEY=VALUE in `pairs`, which a decoder has checked. */
json_t *json_of_pairs(struct reader pairs);
