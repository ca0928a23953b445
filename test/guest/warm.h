#pragma once

#include <unistd.h>

/* Asks enough questions that a sandbox is sure to have patched libc. */
static inline void warm_fast_path(void)
{
	for (int i = 0; i < 324; i++)
		getuid();
}
