/* Backtraces from captures. All of the input is a guest's, so run this confined. */
#pragma once

#include "platform/observation.h"

#include <sys/uio.h>

#define BACKTRACE_MAX_FRAMES 48

/*
 * Each adds lines of text, in which names may hold any byte but a newline, and returns false for a
 * malformed capture. `files` are the contents of those that were attached to it.
 */
bool describe_instruction(struct buf *out, struct reader capture);
bool describe_backtrace(struct buf *out, struct reader capture, const struct iovec *files,
			size_t file_count);
