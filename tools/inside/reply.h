/* Frames on standard output. A failure is the last of them, and ends the program. */
#pragma once

#include "tools/agent/wire.h"

/* What has yet to be sent. */
extern struct buf reply;

/* Ends the program if nobody reads any more. */
void reply_flush(void);

void reply_done(void);

/* Adds a WIRE_FAILED. */
void put_failure(struct buf *out, int err, const char *cause);

_Noreturn void refuse(int err, const char *format, ...) PRINTF_LIKE(2);

/* Says "cannot ACTION SUBJECT: " and the error's own words. */
_Noreturn void fail(int err, const char *action, const char *subject);

/* Returns `result` unless it is negative, and else fails with errno. */
long must(long result, const char *action, const char *subject);

uint32_t number_argument(const char *text);

/* Goes on in a child with a session of its own. The job has then ended, so no hang-up kills it. */
void go_into_background(void);

/* Puts /dev/null on the three streams, and leaves the working folder. */
void let_go_of_caller(void);

/* Waits for a frame. False at the end of `fd`, and after any error. */
bool receive_frame(struct wire_inbox *inbox, int fd, struct wire_frame *frame);
