#include "tools/checkpoint/key.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

#include "tools/runsbx/message.h"

#define MIN_SIZE 16
#define MAX_SIZE 65536
#define MIN_DIFFERENT_BYTES 8
/* As many hexadecimal digits hold 128 bits. */
#define MIN_UNSTRETCHED_TEXT 32

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define REMEDY "make one with openssl rand -hex 32"

static bool is_text(const struct buf *key)
{
	uint32_t code;

	for (size_t at = 0, length; at < key->length; at += length) {
		length = utf8_decode(key->data + at, key->length - at, &code);
		if (!length || (code < ' ' && !isspace((int)code)))
			return false;
	}
	return true;
}

/* So that a key is the same whichever editor, system or secret store it has been through. */
static void tidy(struct buf *key)
{
	size_t kept = 0;

	for (const char *at = skip_prefix(key->data, BYTE_ORDER_MARK) ?: key->data; *at; at++) {
		if (!isspace((unsigned char)*at))
			key->data[kept++] = *at;
	}
	explicit_bzero(key->data + kept, key->length - kept);
	buf_truncate(key, kept);
}

static size_t count_different_bytes(const struct buf *key)
{
	bool seen[UCHAR_MAX + 1] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < key->length; i++) {
		count += !seen[(unsigned char)key->data[i]];
		seen[(unsigned char)key->data[i]] = true;
	}
	return count;
}

int key_read(struct buf *key, const char *path, struct buf *why)
{
	autoclose int fd = check(open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC));
	const int err = fd < 0 ? fd : buf_read_all(key, fd, MAX_SIZE);

	if (err == -EFBIG)
		return explain(why, err, "--key-file %s is larger than 64 KiB, so it is no key; %s",
			       path, REMEDY);
	if (err < 0)
		return explain(why, err, "cannot read --key-file %s: %s; give a file that you can",
			       path, strerror(-err));
	if (key->length && is_text(key))
		tidy(key);
	if (!key->length)
		return explain(why, -EINVAL, "--key-file %s is empty; %s", path, REMEDY);
	if (key->length < MIN_SIZE || count_different_bytes(key) < MIN_DIFFERENT_BYTES)
		return explain(
			why, -EINVAL,
			"the key in %s is too weak: it needs %d bytes, of which %d differ; %s",
			path, MIN_SIZE, MIN_DIFFERENT_BYTES, REMEDY);
	return 0;
}

bool key_needs_stretching(const struct buf *key)
{
	return key->length < MIN_UNSTRETCHED_TEXT && is_text(key);
}

void key_free(struct buf *key)
{
	if (key->data)
		explicit_bzero(key->data, key->length);
	buf_free(key);
}
