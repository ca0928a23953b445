#include "tools/inside/reply.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#define MAX_CAUSE 8192

struct buf reply;

void reply_flush(void)
{
	if (write_all(STDOUT_FILENO, reply.data, reply.length) < 0)
		exit(EXIT_FAILURE);
	buf_truncate(&reply, 0);
}

void reply_done(void)
{
	wire_put(&reply, WIRE_DONE, NULL, 0);
	reply_flush();
}

void put_failure(struct buf *out, int err, const char *cause)
{
	const size_t start = wire_begin(out, WIRE_FAILED);

	buf_put_u32(out, (uint32_t)-err);
	buf_put_string(out, cause);
	wire_end(out, start);
}

void refuse(int err, const char *format, ...)
{
	char cause[MAX_CAUSE];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	/* It may end in half a frame. */
	buf_truncate(&reply, 0);
	put_failure(&reply, err, cause);
	reply_flush();
	exit(EXIT_FAILURE);
}

void fail(int err, const char *action, const char *subject)
{
	refuse(err, "cannot %s %.4096s: %s", action, subject, strerror(-err));
}

long must(long result, const char *action, const char *subject)
{
	if (result < 0)
		fail(last_error(), action, subject);
	return result;
}

uint32_t number_argument(const char *text)
{
	char *end;
	const unsigned long long value = strtoull(text, &end, 10);

	if (end == text || *end || value > UINT32_MAX)
		refuse(-EINVAL, "'%s' is not a number", text);
	return (uint32_t)value;
}

void go_into_background(void)
{
	if (must(fork(), "start", "a process") > 0)
		_exit(EXIT_SUCCESS);
	(void)setsid();
}

void let_go_of_caller(void)
{
	autoclose int null = (int)must(open("/dev/null", O_RDWR), "open", "/dev/null");

	must(chdir("/"), "enter", "/");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		must(dup2(null, fd), "open", "/dev/null");
}

bool receive_frame(struct wire_inbox *inbox, int fd, struct wire_frame *frame)
{
	int err;

	while ((err = wire_take(inbox, frame)) == -EAGAIN) {
		if (wire_fill(inbox, fd) <= 0)
			return false;
	}
	return err == 0;
}
