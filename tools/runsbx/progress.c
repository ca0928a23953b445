#include "tools/runsbx/progress.h"

#include <inttypes.h>

#include "tools/runsbx/message.h"

#define FIRST_DELAY_NS (500 * NS_PER_MS)
#define PERIOD_NS (100 * NS_PER_MS)

/* To the end of the line, and then back, so that any other message overwrites it. */
#define END_OF_LINE "\033[K\r"

struct progress progress_start(int fd, const char *doing)
{
	return (struct progress){ .fd = isatty(fd) ? fd : -1,
				  .doing = doing,
				  .next_time = monotonic_ns() + FIRST_DELAY_NS };
}

/* A terminal that is not this session's has no say in it. */
static bool is_in_background(int terminal)
{
	const pid_t foreground = tcgetpgrp(terminal);

	return foreground > 0 && foreground != getpgrp();
}

void progress_add(struct progress *progress, uint64_t files, uint64_t bytes)
{
	autobuf struct buf line = { 0 };

	progress->files += files;
	progress->bytes += bytes;
	if (progress->fd < 0 || monotonic_ns() < progress->next_time)
		return;
	progress->next_time = monotonic_ns() + PERIOD_NS;
	if (is_in_background(progress->fd))
		return;
	buf_printf(&line, "runsbx: %s: %" PRIu64 " file%s, %" PRIu64 " MiB" END_OF_LINE,
		   progress->doing, progress->files, progress->files == 1 ? "" : "s",
		   progress->bytes >> 20);
	progress->shown = write_waiting(progress->fd, &line) == 0;
}

void progress_clear(struct progress *progress)
{
	if (progress->shown)
		(void)write_all(progress->fd, END_OF_LINE, strlen(END_OF_LINE));
	progress->shown = false;
}
