#include "tools/serve/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "tools/runsbx/message.h"
#include "tools/serve/counters.h"
#include "tools/serve/lock.h"
#include "tools/serve/settings.h"

/* Escaped, this still fits the PIPE_BUF that a writable pipe has room for. */
#define MAX_LINE_BYTES 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static __attribute__((format(printf, 1, 0))) void write_line(const char *format, va_list arguments)
{
	struct pollfd slot = { .fd = STDERR_FILENO, .events = POLLOUT };
	char line[MAX_LINE_BYTES];

	(void)vsnprintf(line, sizeof(line), format, arguments);

	HOLD(&lock);
	if (poll(&slot, 1, 0) > 0)
		complain(line);
	else
		count(COUNT_DROPPED_LINES);
}

void log_trouble(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
}

void log_event(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!settings.quiet)
		write_line(format, arguments);
	va_end(arguments);
}
