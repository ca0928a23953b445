/* --detach: the sandbox goes on in a process of its own, which keeps nothing of the caller's. */
#pragma once

#include "platform/buf.h"

struct detachment {
	int starter;      /* leads to the process that waits for the sandbox to be up, or is -1 */
	int saved_stderr; /* the caller's, while it is set aside */
};

#define ATTACHED                                  \
	{                                         \
		.starter = -1, .saved_stderr = -1 \
	}

/*
 * Forks. The new process, in a session of its own, gets true. The first waits until that has called
 * detach_complete() or has exited, and gets false and its own exit status.
 */
bool detach_begin(struct detachment *detachment, int *status);

/* These do nothing for a run that is attached. */

/* Sets standard error aside, so that no process that starts from now on inherits it. */
void detach_hide_stderr(struct detachment *detachment, int null_fd);

/* Undoes that, for a sandbox that never came up. */
void detach_restore_stderr(struct detachment *detachment);

/* Lets go of the caller's descriptors, and lets the first process return. */
void detach_complete(struct detachment *detachment, int null_fd);

/* Whether a detached sandbox goes on using this standard stream: only output to a file. */
bool detach_keeps(int fd);
