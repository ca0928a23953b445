/* The sentry's side of the stub (platform/x86_64/stub_abi.h). */
#pragma once

#include "platform/util.h"

/* Puts the stub in a sealed memfd, and returns that. */
int stub_create(void);

/* Whether the host says that `pid` runs that very memfd. */
bool stub_is_program_of(pid_t pid);
