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

/* What a process may still write. */
struct writable {
	const char *const *devices; /* those that exist; the list ends with NULL */
	/* Descriptors of folders and files, in which any change but a device is allowed. */
	const int *shares;
	size_t share_count;
	/* Descriptors, of which those that are named pipes may be opened again. */
	const int *streams;
	size_t stream_count;
};

/*
 * The same, but leaves reading alone, and allows some writes. With shares it does nothing under
 * ABI 1, where renames between folders would fail.
 */
int landlock_limit_writes(const struct writable *writable);
