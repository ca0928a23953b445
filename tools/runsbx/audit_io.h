/* --audit-io: what passes through this process's pumps goes to the audit log too. */
#pragma once

#include "platform/util.h"

/* Records up to `limit` bytes of each stream as `job`'s. Call it before streams_open(). */
void audit_io_start(uint64_t job, uint64_t limit);

/* Whether every stream must go through a pump. */
bool audit_io_is_on(void);

/* `stream` is 0, 1 or 2. */
void audit_io_note(int stream, const void *data, size_t size);
