/* A session leader acquires a terminal by opening it, which here the sentry does for it. */
#pragma once

#include "sentry/task.h"

/*
 * Ends a call that has opened `fd` with `flags`, as trap_install_fd() does. Where Linux would make
 * `fd` the task's controlling terminal, the task then asks the host for that.
 */
long terminal_install_fd(struct task *task, int fd, int flags);
