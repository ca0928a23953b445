/*
 * Byte ranges. A range could cut a secret value into pieces that no mask knows, so the server is
 * asked for a margin on both sides, which is cut off again once the reply is masked.
 */
#pragma once

#include "platform/buf.h"

struct span {
	/* What the guest asked for: the last `suffix` bytes, or else `first` to `last`. */
	uint64_t first, last, suffix, margin;
	/* What is left to drop from the reply's body, and then to pass on. */
	uint64_t skip, take;
};

/* Adds the Range header to send in place of `value`. False unless that is a single range. */
bool span_widen(struct span *span, const char *value, size_t margin, struct buf *head);

/*
 * Adds the Content-Range header to send in place of `value`. Returns -ERANGE if nothing but margin
 * exists, and -EBADMSG if the reply lacks its margin.
 */
int span_narrow(struct span *span, const char *value, struct buf *head);

/* The part of the body's next bytes that the guest asked for. */
struct reader span_cut(struct span *span, struct reader data);
