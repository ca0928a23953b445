/*
 * Calls and signals in strace's notation. All that these add is printable ASCII, and bounded.
 * Memory is read only to be shown, so a guest that races may be shown with other bytes than it
 * used.
 */
#pragma once

#include "platform/buf.h"
#include "platform/x86_64/arch.h"

#include <signal.h>

/* Of a command's words. Paths are shown whole. */
#define MAX_WORDS 128
#define MAX_WORD_LENGTH 256

/* Adds the arguments that are known before the call, and returns how many those are. */
size_t decode_entry(struct buf *out, pid_t tid, const struct syscall *call);

/* Adds the others. `result` is NULL if the call has none. */
void decode_return(struct buf *out, pid_t tid, const struct syscall *call, size_t next,
		   const long *result);
void decode_result(struct buf *out, const struct syscall *call, const long *result);

void put_quoted(struct buf *out, const char *bytes, size_t size);

/* Quotes at most `most` bytes, and marks a cut with "...". */
void put_text(struct buf *out, const char *text, size_t most);

void put_signal(struct buf *out, int signal);
void put_signal_code(struct buf *out, const siginfo_t *info);
void put_siginfo(struct buf *out, const siginfo_t *info);
