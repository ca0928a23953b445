/* Reading the arguments that many handlers share. */
#pragma once

#include "fs/vfs.h"
#include "platform/x86_64/arch.h"

/* The kernel ignores the upper half of the register. */
static inline int int_arg(const struct syscall *call, int index)
{
	return (int)call->arg[index];
}

/* The WALK_* flags for AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
static inline unsigned int walk_flags_at(int at_flags)
{
	return (at_flags & AT_SYMLINK_NOFOLLOW ? 0 : WALK_FOLLOW) |
	       (at_flags & AT_EMPTY_PATH ? WALK_EMPTY : 0);
}
