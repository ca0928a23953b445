/*
 * The registers, memory and signal state of a thread that is held (platform/follow.h). All of these
 * fail with -ESRCH for any other thread, and otherwise as the ptrace request of that name does.
 */
#pragma once

#include "platform/trap.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* These two ignore the pages' protections, but the stub cannot be written. */
int inspect_peek(const struct tracee *tracee, guest_addr from, uint64_t *word);
int inspect_poke(const struct tracee *tracee, guest_addr to, uint64_t word);

/* `offset` is one into struct user. */
int inspect_peek_user(const struct tracee *tracee, uint64_t offset, uint64_t *word);
int inspect_poke_user(const struct tracee *tracee, uint64_t offset, uint64_t word);

/* `type` is an NT_* constant. The length of `set` shrinks to what was used. */
int inspect_get_regset(const struct tracee *tracee, uint64_t type, struct iovec *set);
int inspect_set_regset(const struct tracee *tracee, uint64_t type, struct iovec *set);

/* Meaningful at a STOP_SIGNAL only. */
int inspect_get_siginfo(const struct tracee *tracee, siginfo_t *info);
int inspect_set_siginfo(const struct tracee *tracee, siginfo_t *info);

int inspect_get_sigmask(const struct tracee *tracee, uint64_t *mask);
int inspect_set_sigmask(const struct tracee *tracee, uint64_t mask);

/* Describes the host's stop, and returns the size of the part that is in use. */
int inspect_syscall_info(const struct tracee *tracee, struct __ptrace_syscall_info *info);
