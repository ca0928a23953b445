/*
 * The sentry's own confinement: a second line, in case a guest ever takes it over. Both steps end
 * the sandbox if they fail.
 */
#pragma once

#include "platform/util.h"

/*
 * Drops the capabilities that reading the image and writing `shares` do not need, and has Landlock
 * refuse every other write but to the command's `streams`. It comes before the first guest, which
 * must be born inside it for the sentry to go on tracing it.
 */
void confine_files(const int *shares, size_t share_count, const int *streams, size_t stream_count);

/* Installs the sentry's seccomp filter. It comes after the first guest, which must not get it. */
void confine_calls(void);
