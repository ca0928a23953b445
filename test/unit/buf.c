#include "platform/buf.h"

#include <criterion/criterion.h>
#include <sys/mman.h>

Test(buf, keeps_its_data_terminated_as_it_grows)
{
	autobuf struct buf buf = { 0 };

	for (size_t i = 1; i <= 1100; i++) {
		buf_append(&buf, "x", 1);
		cr_assert(buf.length == i && strlen(buf.data) == i && buf.capacity > i);
	}
}

Test(buf, appending_nothing_makes_an_empty_string)
{
	autobuf struct buf buf = { 0 };

	buf_append(&buf, NULL, 0);
	cr_assert_str_eq(buf.data, "");
}

Test(buf, printf_appends_any_length)
{
	autobuf struct buf buf = { 0 };

	buf_printf(&buf, "%s-%d", "a", 1);
	buf_printf(&buf, "%5000s", "end");
	cr_assert_eq(buf.length, 5003);
	cr_assert(skip_prefix(buf.data, "a-1 "));
	cr_assert_str_eq(buf.data + 5000, "end");
}

Test(buf, truncate_only_shortens)
{
	autobuf struct buf buf = { 0 };

	buf_truncate(&buf, 0);
	buf_printf(&buf, "abcdef");
	buf_truncate(&buf, 100);
	cr_assert_eq(buf.length, 6);
	buf_truncate(&buf, 2);
	cr_assert_str_eq(buf.data, "ab");
}

Test(buf, free_leaves_it_empty)
{
	struct buf buf = { 0 };

	buf_printf(&buf, "abc");
	buf_free(&buf);
	cr_assert(!buf.data && buf.length == 0 && buf.capacity == 0);
}

static int read_zeros(size_t size, size_t limit, size_t *length)
{
	autoclose int fd = memfd_create("zeros", MFD_CLOEXEC);
	autobuf struct buf buf = { 0 };

	cr_assert(ftruncate(fd, (off_t)size) == 0);
	int err = buf_read_all(&buf, fd, limit);
	*length = buf.length;
	return err;
}

Test(buf, read_all_stops_beyond_its_limit)
{
	size_t length;

	cr_assert_eq(read_zeros(40000, 40000, &length), 0);
	cr_assert_eq(length, 40000);
	cr_assert_eq(read_zeros(40001, 40000, &length), -EFBIG);
	cr_assert_eq(read_zeros(1 << 24, 100, &length), -EFBIG);
	cr_assert_lt(length, 1 << 20);
}

Test(buf, read_all_reports_errors)
{
	autobuf struct buf buf = { 0 };

	cr_assert_eq(buf_read_all(&buf, -1, 100), -EBADF);
	cr_assert_eq(buf.length, 0);
}

static void put_sample(struct buf *buf)
{
	buf_put_string(buf, "name");
	buf_put_u32(buf, 0xdeadbeef);
	buf_put_string(buf, "");
	buf_put_u64(buf, UINT64_MAX - 1);
}

Test(reader, takes_back_what_was_put)
{
	autobuf struct buf buf = { 0 };

	put_sample(&buf);
	struct reader reader = reader_of(buf.data, buf.length);
	cr_assert_str_eq(reader_string(&reader), "name");
	cr_assert_eq(reader_u32(&reader), 0xdeadbeef);
	cr_assert_str_eq(reader_string(&reader), "");
	cr_assert_eq(reader_finish(&reader), -EBADMSG, "bytes are left");
	cr_assert_eq(reader_u64(&reader), UINT64_MAX - 1);
	cr_assert_eq(reader_finish(&reader), 0);
}

Test(reader, refuses_every_truncation)
{
	autobuf struct buf buf = { 0 };

	put_sample(&buf);
	for (size_t length = 0; length < buf.length; length++) {
		/* An exact copy, so that a sanitizer sees any read beyond it. */
		autofree char *cut = xmemdup(buf.data, length);
		struct reader reader = reader_of(cut, length);

		reader_string(&reader);
		reader_u32(&reader);
		reader_string(&reader);
		cr_assert_eq(reader_u64(&reader), 0);
		cr_assert_eq(reader_finish(&reader), -EBADMSG);
	}
}

Test(reader, stays_failed)
{
	struct reader reader = reader_of("abcdefg", 8);

	cr_assert_null(reader_bytes(&reader, SIZE_MAX));
	cr_assert_eq(reader_u32(&reader), 0);
	cr_assert_str_eq(reader_string(&reader), "");
	cr_assert_eq(reader_finish(&reader), -EBADMSG);
}
