/* What of the processor a running program has come to depend on, and its state in a thread. */
#pragma once

#include "platform/buf.h"
#include "platform/x86_64/arch.h"

/* Describes this processor. */
void cpu_put_description(struct buf *out);

/*
 * Reads such a description. Returns NULL if a program that started there can go on here, and else
 * the name of a feature in which the two differ. That points into the reader's data, or is
 * constant.
 */
const char *cpu_find_difference(struct reader *description);

/* Adds `regs`, and the stopped thread's floating-point and vector state, in no CPU's own layout. */
int cpu_put_thread(struct buf *out, pid_t tid, const struct regs *regs);

/* Reads those back: the first into `regs`, and the others into the stopped thread. */
int cpu_load_thread(struct reader *in, pid_t tid, struct regs *regs);
