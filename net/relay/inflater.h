/* Unpacks a gzip or deflate body as it arrives, by zlib. */
#pragma once

#include "platform/buf.h"

/* The most to feed at once. It unpacks to about a mebibyte at worst. */
#define INFLATER_STEP 1024

/* NULL if `coding`, a Content-Encoding, is neither of the two. */
struct inflater *inflater_new(const char *coding);
void inflater_free(struct inflater *inflater); /* takes NULL */

/* Adds what `data` unpacks to, or returns -EBADMSG. */
int inflater_feed(struct inflater *inflater, struct reader data, struct buf *out);

/* Whether the body may end here. */
bool inflater_is_whole(const struct inflater *inflater);
