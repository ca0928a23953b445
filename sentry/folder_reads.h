/*
 * Reading a folder fails with EISDIR on Linux, but with EBADF on its stand-in, and reads are not
 * served. Programs that mistake a folder for a file do so right after opening it, so the sentry
 * corrects the results of the opening thread's next few calls.
 */
#pragma once

#include "platform/trap.h"

/* Part of a task. */
struct folder_reads {
	int fd;
	unsigned int calls_left;
};

/* Whether the sentry's `fd` is a folder that was opened, with `flags`, as a file would be. */
bool folder_reads_likely(int fd, int flags);

/* Gives the guest that folder, as trap_install_fd() does, and starts to correct its reads. */
long folder_reads_install(struct tracee *tracee, int fd, int flags);
