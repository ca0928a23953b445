/*
 * What the sentry and the stub agree on. The stub is the only program that the host kernel ever
 * runs in a sandbox: it maps the real one, and stays mapped. The sentry trusts nothing it says.
 */
#pragma once

/* Code and constants. Nothing is mapped below, so the filter guards them with one comparison. */
#define STUB_START 0x10000
#define STUB_END 0x14000

/* The first constant: "/proc/thread-self/exe", the path of every exec that reaches the host. */
#define STUB_EXEC_PATH STUB_START

/* Where trampolines enter the fast path: from Go code, and from any other. */
#define STUB_ENTER_GO (STUB_START + 0x20)
#define STUB_ENTER (STUB_START + 0x60)

/* More than the fast path writes below the program's stack pointer. */
#define STUB_STACK_NEEDED 1280

/* Above the number of every call that it answers. */
#define STUB_CALL_LIMIT 448

/* A thread that faults from the first of these up to the second goes on at the second. */
#define STUB_GUARDED (STUB_START + 0x100)
#define STUB_FAULTED (STUB_START + 0x140)

/* The loop of platform/puppet.h: where it starts, and where the call that ends it returns to. */
#define STUB_PUPPET_CODE (STUB_START + 0x150)
#define STUB_PUPPET_END (STUB_PUPPET_CODE + 7)
#define STUB_PUPPET (STUB_PUPPET_CODE + 0x10)

/*
 * Writable memory: struct stub_state, struct view_context, and the scratch slots. The heap starts
 * after it, clear of non-PIE programs and within the range where sanitizers expect a program. It is
 * unaligned so that touching its first page does not fault in a huge one.
 */
#define STUB_DATA 0x550000001000
#define STUB_CONTEXT (STUB_DATA + 0x800)
#define STUB_SCRATCH (STUB_DATA + 0x1000)
#define STUB_SCRATCH_SIZE 0x400000

/* The stub calls ioctl(-1, STUB_IOCTL) for its plan: a call that containers' filters allow. */
#define STUB_IOCTL 0x72736278

/* Its last call is close(STUB_LAST_FD, entry point), on the program's stack: a place to stop it. */
#define STUB_LAST_FD (-1)

#define STUB_MAX_SEGMENTS 24
#define STUB_MAX_AUXV 40
#define STUB_MAX_STRINGS 10240

#ifndef __ASSEMBLER__

#include <stdint.h>

struct stub_order {
	uint64_t nr, arg[6];
	int64_t result;
};

struct stub_segment {
	uint64_t address, offset, file_size, memory_size;
	uint32_t protection;
};

struct stub_image {
	int32_t fd; /* -1 for an absent interpreter */
	uint32_t relocatable;
	uint32_t segment_count;
	uint64_t start, end, alignment;
	uint64_t entry, headers, header_count;
	struct stub_segment segments[STUB_MAX_SEGMENTS];
};

struct stub_plan {
	struct stub_image program, interpreter;
	uint64_t random; /* for the address of a position-independent program */
	uint32_t executable_stack;
	uint32_t uid, euid, gid, egid;
	char name[16];
	/* `strings` holds the path for AT_EXECFN, then `prefix_count` words to replace argv[0]. */
	uint32_t prefix_count, prefix_offset, strings_length;
	char strings[STUB_MAX_STRINGS];
};

/* What the stub leaves at STUB_DATA, for /proc/PID/cmdline, environ and auxv. */
struct stub_state {
	uint64_t arg_start, arg_end, env_start, env_end;
	uint64_t auxv[STUB_MAX_AUXV][2]; /* ends with AT_NULL */
};

#endif
