/* Landlock: a second line, used where the host has it. */
#pragma once

#include <stddef.h>

/* The host's Landlock ABI version, or 0 if it has none. */
int landlock_abi(void);

/*
 * Denies the calling thread every file access by path, TCP, abstract sockets, and signals to
 * processes outside its own descendants. Succeeds, doing nothing, on a host without Landlock.
 */
int landlock_deny_all(void);

/*
 * The same, but leaves reading alone, and allows writes to the `devices` that exist, a list that
 * ends with NULL, and any change but a device within `shares`, which are descriptors. With
 * shares, it does nothing under ABI 1.
 */
int landlock_limit_writes(const char *const *devices, const int *shares, size_t share_count);
