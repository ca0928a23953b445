#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sandbox patches a process that asks for a thread, even with flags that the kernel refuses. */
static inline void warm_fast_path(void)
{
	syscall(SYS_clone, CLONE_THREAD, NULL, NULL, NULL, 0L);
}
