#include "net/relay/greeting.h"

#include <criterion/criterion.h>

static bool admits(struct greeting *greeting, const char *host, size_t length)
{
	return length == strlen("a.test") && memcmp(host, "a.test", length) == 0;
}

static enum greeting_state feed(const char *data, size_t size, size_t step)
{
	struct greeting greeting = { .admits = admits };

	for (size_t at = 0; at < size; at += step)
		greeting_feed(&greeting, data + at, MIN(step, size - at));
	greeting_free(&greeting);
	return greeting.state;
}

/* However the bytes are cut up. */
static void expect_state(const char *data, size_t size, enum greeting_state state)
{
	for (size_t step = 1; step <= size; step++)
		cr_assert_eq(feed(data, size, step), state, "%s in steps of %zu", data, step);
}

static void put_vector(struct buf *out, size_t size, const void *data, size_t length)
{
	while (size-- > 0)
		buf_append(out, &(uint8_t){ length >> (8 * size) }, 1);
	buf_append(out, data, length);
}

static void put_server_name(struct buf *extensions, const char *name)
{
	autobuf struct buf entry = { 0 };
	autobuf struct buf list = { 0 };

	buf_append(&entry, "", 1);
	put_vector(&entry, 2, name, strlen(name));
	put_vector(&list, 2, entry.data, entry.length);
	buf_append(extensions, "\0\0", 2);
	put_vector(extensions, 2, list.data, list.length);
}

/* A ClientHello with up to two server names, in records of `record_size` bytes. */
static struct buf hello_for(const char *first, const char *second, size_t record_size)
{
	static const char start[] = "\3\3thirty-two bytes of random data.\0\0\2\x13\1\1";
	autobuf struct buf extensions = { 0 };
	autobuf struct buf body = { 0 };
	autobuf struct buf message = { 0 };
	struct buf records = { 0 };

	buf_append(&extensions, "\0\x17\0\0", 4);
	if (first)
		put_server_name(&extensions, first);
	if (second)
		put_server_name(&extensions, second);
	buf_append(&body, start, sizeof(start));
	put_vector(&body, 2, extensions.data, extensions.length);
	buf_append(&message, "\1", 1);
	put_vector(&message, 3, body.data, body.length);
	for (size_t at = 0; at < message.length; at += record_size) {
		buf_append(&records, "\x16\3\1", 3);
		put_vector(&records, 2, message.data + at, MIN(record_size, message.length - at));
	}
	return records;
}

Test(greeting, server_names)
{
	static const struct {
		const char *first, *second;
		enum greeting_state state;
	} cases[] = {
		{ "a.test", NULL, GREETING_OTHER },       { NULL, NULL, GREETING_OTHER },
		{ "b.test", NULL, GREETING_REFUSED },     { "a.test", "b.test", GREETING_REFUSED },
		{ "b.test", "a.test", GREETING_REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (size_t record_size = 1; record_size < 200; record_size *= 5) {
			autobuf struct buf hello =
				hello_for(cases[i].first, cases[i].second, record_size);

			expect_state(hello.data, hello.length, cases[i].state);
			expect_state(hello.data, hello.length - 1, GREETING_TLS);
		}
	}
}

#define REQUEST(host, more) "GET / HTTP/1.1\r\nHost: " host "\r\n" more "\r\n"
#define UPGRADE REQUEST("a.test", "Connection: upgrade\r\nUpgrade: websocket\r\n")
#define EXPECT(text, state) expect_state(text, sizeof(text) - 1, state)

Test(greeting, requests)
{
	EXPECT(REQUEST("a.test", "") REQUEST("a.test", ""), GREETING_HTTP);
	EXPECT("GET / HTTP/1.0\r\n\r\n", GREETING_HTTP);
	EXPECT("GET http://a.test/x HTTP/1.1\r\nHost: a.test\r\n\r\n", GREETING_HTTP);
	EXPECT(REQUEST("a.test", "Content-Length: 32\r\n") REQUEST("b.test", ""), GREETING_HTTP);
	EXPECT(UPGRADE "\x81\x80mask", GREETING_OTHER);
	EXPECT(UPGRADE REQUEST("b.test", ""), GREETING_REFUSED);
	EXPECT(UPGRADE "PRI * HTTP/2.0\r\n", GREETING_OTHER);
	EXPECT(REQUEST("a.test", "") REQUEST("b.test", ""), GREETING_REFUSED);
	EXPECT("\r\n" REQUEST("b.test", ""), GREETING_REFUSED);
	EXPECT(REQUEST("a.test", "Host: b.test\r\n"), GREETING_REFUSED);
	EXPECT(REQUEST("a.test", "Connection: close\r\n") REQUEST("b.test", ""), GREETING_REFUSED);
	EXPECT(REQUEST("a.test", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
	       GREETING_REFUSED);
	EXPECT("get\t/ http/1.1\nHost: b.test\n\n", GREETING_REFUSED);
	EXPECT("GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", GREETING_REFUSED);
	EXPECT("GET http://b.test/\r\n", GREETING_REFUSED);
	EXPECT("POST http://b.test/\r\n", GREETING_REFUSED);
	EXPECT("GET /\r\nHost: b.test\r\n\r\n", GREETING_REFUSED);
	EXPECT("GET http://b.test/HTTP/\r\n", GREETING_REFUSED);
	EXPECT(REQUEST("a.test", "") "GET http://b.test/\r\n", GREETING_REFUSED);
	EXPECT("CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", GREETING_REFUSED);
}

static bool may_end_after(const char *text)
{
	__attribute__((cleanup(greeting_free))) struct greeting greeting = { .admits = admits };

	cr_assert(greeting_feed(&greeting, text, strlen(text)), "%s", text);
	return greeting_end(&greeting);
}

Test(greeting, the_end_of_file_ends_no_head)
{
	cr_expect(may_end_after(""));
	cr_expect(may_end_after("no newline"));
	cr_expect(may_end_after(REQUEST("a.test", "")));
	cr_expect(may_end_after(REQUEST("a.test", "Content-Length: 9\r\n") "half"));
	cr_expect_not(may_end_after("GET http://b.test/ HTTP/1.1"));
	cr_expect_not(may_end_after("GET / HTTP/1.1\r\nHost: b.test\r\n\r"));
	cr_expect_not(may_end_after(REQUEST("a.test", "") "GET / HTTP/1.1\r\nHost: b.test"));
}

Test(greeting, unfinished_ones_share_a_limit)
{
	static struct greeting greetings[2000];
	autofree char *large = xasprintf("GET / HTTP/1.1\r\nA: b%*s", 70 << 10, "c");
	size_t count = 0;

	do
		greetings[count].admits = admits;
	while (greeting_feed(&greetings[count], large, strlen(large)) &&
	       ++count < ARRAY_SIZE(greetings));
	cr_expect(count > 100 && count < 1000, "%zu", count);
	EXPECT(REQUEST("a.test", ""), GREETING_HTTP);
	while (count > 0)
		greeting_free(&greetings[--count]);
	cr_expect_eq(feed(large, strlen(large), 4096), GREETING_HTTP);
}

Test(greeting, other_protocols_pass)
{
	EXPECT("SSH-2.0-OpenSSH_9.2 Debian\r\n", GREETING_OTHER);
	EXPECT("EHLO me\r\n", GREETING_OTHER);
	EXPECT("*1\r\n$4\r\nPING\r\n", GREETING_OTHER);
	EXPECT("GET key\r\n", GREETING_OTHER);
	EXPECT("get /key\r\n", GREETING_OTHER);
	EXPECT("OPTIONS rtsp://a.test/ RTSP/1.0\r\n", GREETING_OTHER);
	EXPECT("\0\0\0\x08\x04\xd2\x16\x2f", GREETING_OTHER);
	EXPECT("\x16\0\0\0\1 a length in little endian", GREETING_OTHER);
	EXPECT("0032git-upload-pack /project\0host=a.test\0", GREETING_FIRST_LINE);
}

Test(greeting, records_that_servers_skip_hide_nothing)
{
	static const char skipped[] = "\x15\3\1\0\2\1\x5a\x16\3\1\0";
	autobuf struct buf hello = hello_for("b.test", NULL, 1000);
	autobuf struct buf all = { 0 };

	hello.data[1] = 0;
	buf_append(&all, skipped, sizeof(skipped));
	buf_append(&all, hello.data, hello.length);
	expect_state(all.data, all.length, GREETING_REFUSED);
}
