/* The sentry's life as runsbx sees it: how it ends. */
#pragma once

#include "sentry/control.h"

#include <sys/resource.h>

/* Ends every guest, sends FAILED with this cause and remedy, and exits. */
_Noreturn void sandbox_fail(enum exit_status status, const char *format, ...) PRINTF_LIKE(2);

/* Why a command cannot start. For the first, that ends the sandbox. */
struct refusal {
	enum exit_status status;
	char message[1024];
};

/* Fills in `refusal` with this cause and remedy, and returns -ECANCELED. */
int refusal_set(struct refusal *refusal, enum exit_status status, const char *format, ...)
	PRINTF_LIKE(3);

_Noreturn void sandbox_refuse(const struct refusal *refusal);

uint64_t sandbox_cpu_ms(const struct rusage *usage);

/* Sends VERDICT and exits. */
_Noreturn void sandbox_answer(const struct verdict *verdict);

/* Has sandbox_finish() go on serving requests for files, until runsbx closes the socket. */
void sandbox_outlive_guests(void);

/* Ends every guest, sends EXITED, and exits. */
_Noreturn void sandbox_finish(int wait_status, enum limit_kind limit);
