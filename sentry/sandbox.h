/* The sentry's life as runsbx sees it: how it ends. */
#pragma once

#include "sentry/control.h"

/* Ends every guest, sends FAILED with this cause and remedy, and exits. */
_Noreturn void sandbox_fail(enum exit_status status, const char *format, ...) PRINTF_LIKE(2);

/* Sends VERDICT and exits. */
_Noreturn void sandbox_answer(const struct verdict *verdict);

/* Ends every guest, sends EXITED, and exits. */
_Noreturn void sandbox_finish(int wait_status, enum limit_kind limit);
