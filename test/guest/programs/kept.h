/*
 * What the programs share that check state across a checkpoint.
 *
 * Each case runs in a process of its own: it sets something up, calls rest(), and checks. The
 * program prints "ready" when all rest, wakes them once a file "go" exists, and ends with "done".
 * Anything else that it prints is a failure. With arguments, it runs only the cases of those names.
 */
#pragma once

#include "platform/util.h"

#include <stdio.h>
#include <sys/wait.h>

struct kept_case {
	const char *name;
	void (*run)(void);
	bool on_request; /* runs only if it is named */
};

#define CASE(name)                 \
	{                          \
#name, name, false \
	}
#define CASE_ON_REQUEST(name)     \
	{                         \
#name, name, true \
	}

static const char *case_name = "main";
static int resting[2], waking[2];

static inline _Noreturn void fail(int line, const char *what, long got)
{
	dprintf(STDOUT_FILENO, "%s:%d: %s: got %ld (%s)\n", case_name, line, what, got,
		strerror(errno));
	_exit(1);
}

static inline long expect_between(int line, const char *what, long got, long least, long most)
{
	if (got < least || got > most)
		fail(line, what, got);
	return got;
}

#define MUST(call) expect_between(__LINE__, #call, (long)(call), 0, INT64_MAX)
#define MUST_FD(call) ((int)MUST(call))
#define SAME(call, value)                                                        \
	do {                                                                     \
		const long wanted_ = (long)(value);                              \
                                                                                 \
		expect_between(__LINE__, #call, (long)(call), wanted_, wanted_); \
	} while (0)
#define FAILS(call, error) SAME((call) == -1 ? errno : 0, error)

static inline void rest(void)
{
	char none;

	close(resting[1]);
	SAME(read(waking[0], &none, 1), 0);
}

/* Forks a helper that is about to block in a call. It must end with _exit(0). */
static inline pid_t fork_sleeper(void)
{
	const pid_t child = (pid_t)MUST(fork());

	if (child == 0)
		close(resting[1]);
	return child;
}

static inline void reap(pid_t child)
{
	int status;

	SAME(waitpid(child, &status, 0), child);
	SAME(status, 0);
}

static inline bool is_wanted(const struct kept_case *kept, char **names)
{
	for (char **name = names; *name; name++) {
		if (streq(*name, kept->name))
			return true;
	}
	return !names[0] && !kept->on_request;
}

static inline int run_cases(const struct kept_case *cases, size_t count, char **names)
{
	char none;
	int status;

	MUST(pipe(resting));
	MUST(pipe(waking));
	for (size_t i = 0; i < count; i++) {
		if (!is_wanted(&cases[i], names) || MUST(fork()) > 0)
			continue;
		case_name = cases[i].name;
		close(waking[1]);
		cases[i].run();
		_exit(0);
	}
	close(resting[1]);
	SAME(read(resting[0], &none, 1), 0);
	dprintf(STDOUT_FILENO, "ready\n");
	while (access("go", F_OK) < 0)
		usleep(10000);
	close(waking[1]);
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			dprintf(STDOUT_FILENO, "a case died of signal %d\n", WTERMSIG(status));
	}
	dprintf(STDOUT_FILENO, "done\n");
	return 0;
}
