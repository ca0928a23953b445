/* Telling whether a file of the image has changed. This guards against accidents, not forgers. */
#include "sentry/checkpoint/files/inode.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define READ_SIZE (128u << 10)

static int digest_of(int fd, uint64_t size, uint64_t digest[2])
{
	autofree char *data = xreallocarray(NULL, READ_SIZE, 1);
	XXH3_state_t state;

	XXH3_INITSTATE(&state);
	XXH3_128bits_reset(&state);
	for (uint64_t at = 0; at < size;) {
		const long got = check_long(pread(fd, data, MIN(READ_SIZE, size - at), (off_t)at));

		if (got < 0)
			return (int)got;
		if (got == 0)
			break;
		XXH3_128bits_update(&state, data, (size_t)got);
		at += (uint64_t)got;
	}

	const XXH128_hash_t hash = XXH3_128bits_digest(&state);
	digest[0] = hash.low64;
	digest[1] = hash.high64;
	return 0;
}

int identity_put(struct buf *fields, int fd)
{
	uint64_t digest[2];
	struct stat st;
	const int err =
		fstat(fd, &st) < 0 ? last_error() : digest_of(fd, (uint64_t)st.st_size, digest);

	if (err < 0)
		return err;
	buf_put_u64(fields, st.st_dev);
	buf_put_u64(fields, st.st_ino);
	buf_put_u64(fields, (uint64_t)st.st_size);
	put_time(fields, st.st_mtim);
	put_time(fields, st.st_ctim);
	buf_put_u64(fields, digest[0]);
	buf_put_u64(fields, digest[1]);
	return 0;
}

struct identity identity_take(struct reader *fields)
{
	struct identity identity;

	identity.dev = reader_u64(fields);
	identity.ino = reader_u64(fields);
	identity.size = reader_u64(fields);
	identity.mtime = take_time(fields);
	identity.ctime = take_time(fields);
	identity.digest[0] = reader_u64(fields);
	identity.digest[1] = reader_u64(fields);
	return identity;
}

int identity_matches(const struct identity *identity, int fd)
{
	uint64_t digest[2];
	struct stat st;

	if (fstat(fd, &st) < 0)
		return last_error();
	if ((uint64_t)st.st_size != identity->size)
		return 0;
	if (st.st_dev == identity->dev && st.st_ino == identity->ino &&
	    time_compare(st.st_mtim, identity->mtime) == 0 &&
	    time_compare(st.st_ctim, identity->ctime) == 0)
		return 1;

	const int err = digest_of(fd, identity->size, digest);
	return err < 0 ? err : memcmp(digest, identity->digest, sizeof(digest)) == 0;
}
