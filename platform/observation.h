/*
 * What a sentry tells runsbx-trace, in packets (platform/packet.h). Each starts with its type, as a
 * u32. The reader trusts none of it.
 */
#pragma once

#include "platform/buf.h"
#include "platform/x86_64/arch.h"

#define OBSERVATION_MAX_SIZE (120 << 10)

/* What the user has asked to see. */
enum observed {
	OBSERVE_CALLS = 1 << 0,
	OBSERVE_DENIALS = 1 << 1, /* and crashes */
};

enum observation_type {
	OBSERVATION_TRACE = 1, /* text, to the packet's end */
	/* Strings: a heading, a flag and its value, which may be empty. Then a capture, or nothing.
	 */
	OBSERVATION_INCIDENT,
	OBSERVATION_FAULT, /* the same, and the next instruction is its cause */
};

#define CAPTURE_MAX_STACK (96 << 10)
#define CAPTURE_MAX_REGIONS 32
#define CAPTURE_CODE_SIZE 16

/* Executable memory that the stack refers to. */
struct capture_region {
	uint64_t start, end, offset;
	char name[232]; /* the end of its path; may hold any bytes */
};

struct capture_stack {
	uint64_t start, size;
};

/*
 * A thread at one instant. The regions follow, and then the stacks. The first
 * regions are of the files that are attached, in their order.
 */
struct capture {
	struct regs regs;
	/* The second is where it last faulted, if a handler has since taken it elsewhere. */
	struct capture_stack stacks[2];
	uint32_t region_count, code_size;
	uint8_t code[CAPTURE_CODE_SIZE]; /* at the next instruction */
};
