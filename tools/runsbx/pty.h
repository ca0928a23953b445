/* A private pseudo-terminal, seen from its master side. */
#pragma once

#include <termios.h>

#include "platform/util.h"

struct pty {
	int master; /* non-blocking */
	/* Kept open, or the master would hang up whenever no guest had the terminal open. */
	int slave;
};

int pty_open(struct pty *pty);

/* Guests that still use the terminal get SIGHUP, then the end of input and EIO. */
void pty_close(struct pty *pty);

/* Gives the pty the size of the terminal `fd`. If that is a change, guests get SIGWINCH. */
void pty_copy_size(const struct pty *pty, int fd);

/* Whether `keys` hold the one that the pty now turns into a signal: VINTR, VQUIT or VSUSP. */
bool pty_has_signal_key(const struct pty *pty, int key, const char *keys, size_t count);

/*
 * Whether the suspend key would come to nothing, where outside the sandbox it would stop the job.
 * The kernel drops it for the session leader's group, which no shell on this pty could resume.
 */
bool pty_drops_suspend(const struct pty *pty);
