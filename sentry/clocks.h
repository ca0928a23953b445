/*
 * Clocks that never go back.
 *
 * After a reboot, or on another machine, the host's monotonic clocks may be behind those that a
 * restored process has seen. Such a process has shifts (struct process), which are added to what it
 * reads and taken from the deadlines that it gives. Its vDSO must make real syscalls.
 */
#pragma once

#include <stdbool.h>

/* Selects the shifting filter and handlers. Call it after pids_translate(), before any spawn. */
void clocks_shift(void);
bool clocks_are_shifted(void);
