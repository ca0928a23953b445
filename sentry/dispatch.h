/* Connects the platform to the syscall table and the tasks. */
#pragma once

#include <stdint.h>

int dispatch_init(void);

/* How many calls the table has refused with an errno other than ENOSYS. */
uint64_t dispatch_denied(void);

/* How many calls have come to the sentry. */
uint64_t dispatch_served(void);
