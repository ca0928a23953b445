/* What runsbx-audit does. Each returns an exit status, or a negative errno with `why` filled in. */
#pragma once

#include "tools/audit/reading.h"

/* Serves runsbx on CONTROL_FD, as tools/runsbx/audit_writer.h describes. */
_Noreturn void write_log(void);

/* These add what is to be printed to `out`. */
int show_log(struct reading *reading, struct buf *out, struct buf *why);
int derive_policy(struct reading *reading, struct buf *out, struct buf *why);
