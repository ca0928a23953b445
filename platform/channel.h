/*
 * How descriptors reach guests when there is no seccomp listener. Every guest inherits one end of
 * a socket pair at a fixed number, and a substitute receives from it. The sentry hides that number
 * and keeps it open; a guest that gets rid of it all the same only loses the power to open files.
 */
#pragma once

#include "platform/x86_64/arch.h"

#include <sys/stat.h>

/* Stands for the guests' number in the compiled filter, until that is known. */
#define CHANNEL_FD_PLACEHOLDER 0x12345678

/* Makes the pair. Returns the sentry's copy of the guests' end, which stays the channel's. */
int channel_open(int guest_number);

/* The number that guests hold it at, or -1 if there is no channel. */
int channel_guest_fd(void);

/* Whether `st` describes the guests' end, under whatever number. */
bool channel_is(const struct stat *st);

/* Which argument of `nr` names a descriptor that it may close, or mark to be closed. */
static inline unsigned int channel_argument(int nr)
{
	return nr == __NR_dup2 || nr == __NR_dup3 ? 1 : 0;
}
