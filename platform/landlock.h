/* Landlock: a second line, used where the host has it. */
#pragma once

/* The host's Landlock ABI version, or 0 if it has none. */
int landlock_abi(void);

/*
 * Denies the calling thread every file access by path, TCP, abstract sockets, and signals to
 * processes outside its own descendants. Succeeds, doing nothing, on a host without Landlock.
 */
int landlock_deny_all(void);
