/*
 * What a restored address space gets from this kernel and this sentry, at the addresses where its
 * programs remember them: the vDSO, the view, and the bounds of the heap and the stack.
 */
#pragma once

#include "platform/x86_64/stub_abi.h"
#include "sentry/checkpoint/stream.h"
#include "sentry/fast/space.h"

struct fixtures {
	guest_addr stack_start, heap_start, heap_end;
	guest_addr vdso, view; /* or 0 */
	uint32_t keys;         /* a bit for each protection key that is allocated */
	struct stub_state stub;
	struct space_state fast;
};

/* Leaves the founder nothing but the stub, and a vDSO that lies out of every program's way. */
int fixtures_clear(struct task *founder);

/* Reads what follows the pid in a PART_SPACE. */
int fixtures_decode(struct reader *in, struct fixtures *fixtures);

/* For a copy of the founder, before anything else is mapped. */
int fixtures_place(struct loader *loader, struct task *task, const struct fixtures *fixtures);
