/* Changes that make the host run code later, though nobody starts the changed file. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * What kind of thing a new or changed file is, such as "git hook", or NULL for nothing known.
 * `path` is absolute. `capable` says that it has a security.capability attribute.
 */
const char *risk_of(const char *path, mode_t mode, bool capable);
