/* Runs the unwinder in a confined process of its own, with bounds on its time and its output. */
#pragma once

#include "platform/buf.h"

/* Adds what that prints about a capture and its files: lines that may hold any bytes. */
void unwind_confined(struct buf *out, struct reader capture, const int *fds, size_t fd_count,
		     bool with_instruction);
