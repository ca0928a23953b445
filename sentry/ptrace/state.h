/* The ptrace requests that read or change a tracee. */
#pragma once

#include "sentry/ptrace/trace.h"

/* Serves the tracer's `request` on a tracee that is held. Any other request gets -EIO. */
long trace_access(const struct trace *trace, uint64_t request, guest_addr address, uint64_t data);
