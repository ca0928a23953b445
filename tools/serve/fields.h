/*
 * The fields of a request's JSON object. One that is absent or null leaves `*out` as it is, and one
 * of the wrong kind fails with -EINVAL. Unknown fields are ignored, as newer clients send more.
 */
#pragma once

#include "tools/serve/http.h"

/* NULL if it is absent or null. */
json_t *field_get(const json_t *object, const char *name);

int field_required(const json_t *object, const char *name, struct buf *why);
int field_bool(const json_t *object, const char *name, bool *out, struct buf *why);
int field_string(const json_t *object, const char *name, const char **out, struct buf *why);
int field_object(const json_t *object, const char *name, json_t **out, struct buf *why);
int field_integer(const json_t *object, const char *name, int64_t least, int64_t most, int64_t *out,
		  struct buf *why);

/* An object of strings; -E2BIG beyond `limit` bytes. Yields a new reference, to {} if absent. */
int field_strings(const json_t *object, const char *name, size_t limit, json_t **out,
		  struct buf *why);

/* What such an object counts for against that limit. */
size_t strings_size(json_t *strings);

/* -ENOTSUP if it asks for anything: for what must not seem to have been done. */
int field_unsupported(const json_t *object, const char *name, const char *remedy, struct buf *why);
