/* What the stub has in place of libc. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Compilers count on these two even in freestanding code. */
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *start, int byte, size_t size);

static inline long call6(long nr, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
			 uint64_t f)
{
	register uint64_t r10 __asm__("r10") = d;
	register uint64_t r8 __asm__("r8") = e;
	register uint64_t r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(nr)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return nr;
}

static inline long call(long nr, uint64_t a, uint64_t b, uint64_t c)
{
	return call6(nr, a, b, c, 0, 0, 0);
}

/* These two take any address from the program, and return -1 where it faults. */
long guarded_length(uint64_t text, size_t limit); /* also -1 if `limit` bytes hold no NUL */
long guarded_copy(uint64_t to, const void *from, size_t size);
