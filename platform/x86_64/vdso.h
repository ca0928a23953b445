/* The vDSO, which the kernel maps into every process: this one's is the same as any guest's. */
#pragma once

#include "platform/buf.h"

/* Its size in bytes, or 0 if there is none. */
size_t vdso_size(void);

/* Adds its image, and where its functions start. */
void vdso_put(struct buf *out);

/*
 * Reads that back. Fills `standin` with that image, changed so that each function makes the real
 * syscall, and runs on any kernel. Returns whether the image as it was read is this kernel's.
 */
bool vdso_read(struct reader *in, struct buf *standin);
