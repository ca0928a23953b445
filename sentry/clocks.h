/*
 * Clocks that never go back.
 *
 * After a reboot, or on another machine, the host's monotonic clocks may be behind those that a
 * restored process has seen. Such a process has shifts (struct process), which are added to what it
 * reads and taken from the deadlines that it gives. Its vDSO must make real syscalls.
 */
#pragma once

#include "platform/util.h"

struct process;

/* Selects the shifting filter and handlers. Call it after pids_translate(), before any spawn. */
void clocks_shift(void);
bool clocks_are_shifted(void);

/* The nanoseconds that `process` sees added to `clock`. */
int64_t clocks_shift_of(const struct process *process, clockid_t clock);

struct timespec clocks_to_guest(struct timespec now, int64_t shift);

/* A deadline that is invalid stays so, and only 0, which disarms a timer, gives 0. */
struct timespec clocks_to_host(struct timespec deadline, int64_t shift);
