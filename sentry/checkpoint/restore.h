/* Bringing the processes of a checkpoint back, in a new sandbox. Any failure ends the sandbox. */
#pragma once

#include "sentry/control.h"
#include "sentry/task.h"

/* CONTROL_RESTORE. Takes over `socket`. */
void restore_expect(int socket, uint32_t flags);
bool restore_is_expected(void);
bool restore_ends_paused(void);

/* Whether the checkpoint must be kept to the rights of `user`, the sandbox's own. */
bool restore_is_confined(const struct cred *user);

/* Comes once the files are in, and before the zygote. The descriptors are those of START. */
void restore_read_machine(const struct command_spec *spec, const int *fds);

/*
 * Makes every process from `founder`, a new guest with the sandbox's user that is stopped at its
 * exec. They are left frozen, for freeze_end(). Returns the sandbox's own command, or NULL.
 */
struct task *restore_processes(struct task *founder);
