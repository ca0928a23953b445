/* Answers `runsbx explain path`, by looking the path up as a guest would. */
#pragma once

#include "sentry/control.h"

/* Sends the verdict and exits. */
_Noreturn void explain_path(const struct sandbox_config *config, const char *path);
