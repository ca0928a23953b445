#include "net/relay/base64.h"

#include <openssl/evp.h>

void base64_encode(struct buf *out, const void *data, size_t size, enum base64_kind kind)
{
	char *text = buf_extend(out, (size + 2) / 3 * 4);

	EVP_EncodeBlock((unsigned char *)text, data, (int)size);
	if (kind == BASE64_PADDED)
		return;
	for (; *text && *text != '='; text++) {
		if (*text == '+' || *text == '/')
			*text = *text == '+' ? '-' : '_';
	}
	buf_truncate(out, (size_t)(text - out->data));
}

int base64_decode(struct buf *out, const char *text)
{
	const size_t start = out->length, length = strlen(text);
	const size_t padding = length - strcspn(text, "=");
	int size =
		EVP_DecodeBlock(buf_extend(out, length), (const unsigned char *)text, (int)length);

	/* OpenSSL decodes the padding too. */
	if (size < 0 || padding > MIN((size_t)size, 2)) {
		buf_truncate(out, start);
		return -EINVAL;
	}
	buf_truncate(out, start + (size_t)size - padding);
	return 0;
}
