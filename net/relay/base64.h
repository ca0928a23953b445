/* Base64 on buffers, by OpenSSL. */
#pragma once

#include "platform/buf.h"

enum base64_kind {
	BASE64_PADDED,
	BASE64_URL, /* with "-" and "_", and without padding */
};

void base64_encode(struct buf *out, const void *data, size_t size, enum base64_kind kind);

/* Adds what padded `text` stands for, or returns -EINVAL. */
int base64_decode(struct buf *out, const char *text);
