/*
 * Translating the ids that the host takes from a guest or gives to it (sentry/pids.h). In a fresh
 * sandbox none of this changes a call, or costs a stop.
 */
#pragma once

#include "sentry/task.h"

/* `call`, with the id in one argument as the host knows it. Any negative one is a negated group. */
struct syscall translate_argument(struct syscall call, int index);

/* Continues the task's call with that done to it. The handler has checked the id. */
long translate_continue(struct task *task, int index);

/* Replaces the id that the host has written to guest memory. */
void translate_word(const struct task *task, guest_addr at);

/* Points an argument at a copy of its siginfo_t, if the host has to know its sender otherwise. */
int translate_siginfo(struct task *task, struct syscall *call, int index);

/* Sees to the result of the call that has made `child`, and to the words that it sets. */
void translate_clone(struct task *child, struct task *parent);

/* The `signalled` hook of struct trap_hooks. */
void translate_signal(struct tracee *tracee);
