/* Helpers for cases that trace their own children. */
#pragma once

#include "test/guest/guest.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#if !__GLIBC_PREREQ(2, 36)
#define P_PIDFD ((idtype_t)3)
#endif

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EVENT_STOP(event, signal) ((signal) | PTRACE_EVENT_##event << 8)

#define TRACE(request, pid, address, data) \
	EXPECT_OK(ptrace(PTRACE_##request, pid, (long)(address), (long)(data)))

/* Waits for `pid` to stop, with `code` as the upper part of its status. */
#define EXPECT_STOP(pid, code) EXPECT_EQ(next_status(pid), W_STOPCODE(code))

static inline int next_status(pid_t pid)
{
	int status;

	EXPECT_EQ(waitpid(pid, &status, 0), pid);
	return status;
}

/* As fork(), but the parent returns with the child stopped and traced. */
static inline pid_t fork_traced(long options)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		TRACE(TRACEME, 0, 0, 0);
		EXPECT_OK(kill(getpid(), SIGSTOP));
		return 0;
	}
	EXPECT_STOP(child, SIGSTOP);
	TRACE(SETOPTIONS, child, 0, options | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
	return child;
}

/* A child that exits with `code` once `go` is posted. */
static inline pid_t fork_waiting(struct event go, int code)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		close(go.fds[1]);
		event_wait(go);
		_exit(code);
	}
	return child;
}

static inline struct user_regs_struct registers(pid_t pid)
{
	struct user_regs_struct regs;

	TRACE(GETREGS, pid, 0, &regs);
	return regs;
}

static inline long event_message(pid_t pid)
{
	long message;

	TRACE(GETEVENTMSG, pid, 0, &message);
	return message;
}

static inline struct user_regs_struct next_syscall_stop(pid_t pid)
{
	TRACE(SYSCALL, pid, 0, 0);
	EXPECT_STOP(pid, SYSCALL_STOP);
	return registers(pid);
}

/* Lets a tracee run to its end, and returns as exit_code() does. */
static inline int run_to_end(pid_t pid)
{
	TRACE(CONT, pid, 0, 0);
	return exit_code(pid);
}
