#include "tools/serve/ca_key.h"

#include <nettle/base64.h>

#include "tools/serve/store.h"
#include "tools/serve/token.h"

#define NAME "ca"
#define KIND "key"

#define SCALAR_BYTES 32
#define PEM_LINE 64

/* An ECPrivateKey of RFC 5915 on P-256, without the public key, which is optional. */
struct der {
	uint8_t head[7], scalar[SCALAR_BYTES], curve[12];
};

static int generate(struct buf *why)
{
	struct der der = {
		.head = { 0x30, 0x31, 0x02, 0x01, 0x01, 0x04, SCALAR_BYTES },
		.curve = { 0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07 },
	};
	char text[BASE64_ENCODE_RAW_LENGTH(sizeof(der)) + 1] = "";

	/* The order of the curve begins with four bytes of ones, so any other start is below it. */
	do
		random_bytes(der.scalar, sizeof(der.scalar));
	while (der.scalar[0] == UINT8_MAX);
	base64_encode_raw(text, sizeof(der), (const uint8_t *)&der);

	autofree char *pem = xasprintf("-----BEGIN EC PRIVATE KEY-----\n%.*s\n%s\n"
				       "-----END EC PRIVATE KEY-----\n",
				       PEM_LINE, text, text + PEM_LINE);
	return store_write_text(NAME, KIND, pem, true, why);
}

int ca_key_provide(char **path, struct buf *why)
{
	const int err = store_has(NAME, KIND) ? 0 : generate(why);

	if (err == 0)
		*path = store_path(NAME, KIND);
	return err;
}
