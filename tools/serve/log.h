/* Lines on standard error, escaped. One that would have to wait for its reader is dropped. */
#pragma once

#include "platform/util.h"

void log_trouble(const char *format, ...) PRINTF_LIKE(1);

/* The same, but not under --quiet. */
void log_event(const char *format, ...) PRINTF_LIKE(1);
