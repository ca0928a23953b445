/*
 * Jobs: the commands of a sandbox, each with all the processes that descend from it. The sandbox
 * ends with its first command. A named one may have none, and later commands enter it by request.
 */
#pragma once

#include "sentry/command.h"
#include "sentry/requests.h"

/* Makes the process of `task`, which launch() has spawned itself, the first command. */
void jobs_adopt_first(struct task *task);

/*
 * Opens a named sandbox, whose zygote runs, to commands. They inherit what `spec` gives of the
 * environment, folder and user; `actor` and `user` are taken over. Starts the command of `spec`, if
 * it has one, or the processes of a checkpoint in its place, and sends CONTROL_STARTED. Ends the
 * sandbox on failure.
 */
void jobs_open(const struct actor *actor, const struct account *user,
	       const struct command_spec *spec, const int *fds, struct rlimit open_files);

/* The host's id of the first command, or 0 if there is none. */
pid_t jobs_command_pid(void);

/* Whether no command is waiting to start. */
bool jobs_are_all_born(void);

/* Signals for the first command, and for the sandbox as a whole. */
void jobs_signal(const struct signal_request *request);

/* Ends the sandbox: at once, or after guests have had SIGTERM and a little time. */
_Noreturn void jobs_kill(void);
void jobs_terminate(void);

/* The handlers of CONTROL_EXEC, and of CONTROL_PAUSE and CONTROL_RESUME. */
void jobs_serve_exec(struct request *request);
void jobs_serve_pause(struct request *request);
