/* What the programs share that check files and descriptors across a checkpoint. See kept.h. */
#pragma once

#include "test/guest/programs/kept.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#define PAGE 4096L

/* For what a kernel thread delivers. Only there to end a hang. */
#define PATIENCE_MS 20000

#define PUT(fd, text) SAME(write(fd, text, sizeof(text) - 1), sizeof(text) - 1)

/* One read gives exactly `text`. */
#define GETS(fd, text)                                                \
	do {                                                          \
		char got_[256];                                       \
                                                                      \
		SAME(read(fd, got_, sizeof(got_)), sizeof(text) - 1); \
		SAME(memcmp(got_, text, sizeof(text) - 1), 0);        \
	} while (0)

static inline int make_file(const char *name, const char *text)
{
	const int fd = MUST_FD(open(name, O_RDWR | O_CREAT | O_EXCL, 0644));

	SAME(write(fd, text, strlen(text)), strlen(text));
	return fd;
}

static inline struct stat status_of(int fd)
{
	struct stat st;

	MUST(fstat(fd, &st));
	return st;
}

static inline int readiness(int fd, int timeout_ms)
{
	struct pollfd slot = { .fd = fd, .events = POLLIN };

	MUST(poll(&slot, 1, timeout_ms));
	return slot.revents;
}

/* Whether /proc shows the descriptor with a text that ends so. */
static inline bool is_shown_as(int fd, const char *end)
{
	char link[32], text[PATH_MAX];

	MUST(snprintf(link, sizeof(link), "/proc/self/fd/%d", fd));

	const size_t length = (size_t)MUST(readlink(link, text, sizeof(text) - 1));
	text[length] = '\0';
	return length >= strlen(end) && streq(text + length - strlen(end), end);
}

/* A pipe on which one process tells another to go on. */
struct cue {
	int ends[2];
};

static inline struct cue cue_new(void)
{
	struct cue cue;

	MUST(pipe(cue.ends));
	return cue;
}

static inline void cue_give(struct cue cue)
{
	PUT(cue.ends[1], "!");
}

static inline void cue_await(struct cue cue)
{
	char byte;

	SAME(read(cue.ends[0], &byte, 1), 1);
}
