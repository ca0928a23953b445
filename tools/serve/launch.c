#include "tools/serve/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/policy_file.h"
#include "tools/serve/network.h"
#include "tools/serve/settings.h"
#include "tools/serve/store.h"

#define POLICY_FD 3
#define WORK_LOCK_FD 4
#define POLICY_FLAG "--policy=/dev/fd/3"
#define MAX_COMPLAINT_BYTES 65536

void invocation_free(struct invocation *invocation)
{
	strlist_free(&invocation->words);
	buf_free(&invocation->policy);
}

void invocation_add(struct invocation *invocation, const char *format, ...)
{
	va_list arguments;
	char *word;

	va_start(arguments, format);
	if (vasprintf(&word, format, arguments) < 0)
		fatal("out of memory");
	va_end(arguments);
	strlist_add(&invocation->words, word);
}

static void add_template_flags(struct invocation *invocation, const struct template *template)
{
	const struct strlist *spelled = &template->options.spelled;

	for (size_t i = 0; i < spelled->count; i++) {
		const char *word = spelled->items[i], *variable = skip_prefix(word, "--env=");

		if (variable)
			policy_append(&invocation->policy, "env", variable);
		else if (!skip_prefix(word, "--import-tar="))
			invocation_add(invocation, "%s", word);
	}
}

static void add_labels(struct invocation *invocation, const struct record *record)
{
	invocation_add(invocation, "--label=sandbox=%s", record->id);
	invocation_add(invocation, "--label=request=%s", record->request);
}

int invocation_describe(struct invocation *invocation, const struct record *record, struct buf *why)
{
	const struct template *template = template_find(record->template);
	autofree char *narrowing = network_narrowing(record->network);
	json_t *env = record->env;

	if (!template)
		return explain(why, -EIO, "the server no longer has the template '%s'",
			       record->template);
	add_template_flags(invocation, template);
	add_labels(invocation, record);
	invocation_add(invocation, "--narrow-net=%s", narrowing);
	for (void *at = json_object_iter(env); at; at = json_object_iter_next(env, at)) {
		autofree char *variable =
			xasprintf("%s=%s", json_object_iter_key(at),
				  json_string_value(json_object_iter_value(at)) ?: "");

		policy_append(&invocation->policy, "env", variable);
	}
	return 0;
}

static int make_policy_file(const struct buf *text)
{
	autoclose int file = check(memfd_create("policy", MFD_CLOEXEC));
	const int err = file < 0 ? file : write_all(file, text->data, text->length);

	return err < 0 ? err : take_fd(&file);
}

/* In a session of its own, it has no terminal to ask on, and gets no signal meant for the server.
 */
static pid_t spawn(const char *const *argv, int errors, int policy)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	pid_t pid = 0;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);

	const int err =
		posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO)
			?: posix_spawn_file_actions_adddup2(&actions, policy, POLICY_FD)
			?: posix_spawn_file_actions_adddup2(&actions, store_work_lock(), WORK_LOCK_FD)
			?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)
			?: posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0)
			?: posix_spawn(&pid, settings.runsbx, &actions, &attributes, (char *const *)argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return err ? -err : pid;
}

/* Returns its id, and the pipe that is its standard error. */
static pid_t start(const struct invocation *invocation, int *errors)
{
	const struct strlist *words = &invocation->words;
	autofree const char **argv = xcalloc(words->count + 3, sizeof(*argv));
	autoclose int policy = make_policy_file(&invocation->policy);
	int ends[2];

	if (policy < 0)
		return policy;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	autoclose int write_end = ends[1];
	*errors = ends[0];
	argv[0] = settings.runsbx;
	memcpy(argv + 1, words->items, words->count * sizeof(*argv));
	argv[words->count + 1] = invocation->policy.length ? POLICY_FLAG : NULL;
	return spawn(argv, write_end, policy);
}

int invocation_run(const struct invocation *invocation, struct buf *why)
{
	autobuf struct buf complaint = { 0 };
	autoclose int errors = -1;
	const pid_t pid = start(invocation, &errors);

	if (pid < 0)
		return explain(why, -EIO, "cannot start %s: %s", settings.runsbx, strerror(-pid));
	buf_extend(&complaint, 0);
	(void)buf_read_all(&complaint, errors, MAX_COMPLAINT_BYTES);
	close_fd(&errors);

	const int status = helper_wait(pid, why);
	if (status < 0)
		return -EIO;
	if (status <= EXIT_FAILURE)
		return status;

	const char *cause = strstr(complaint.data, "runsbx: ");
	if (!cause)
		return explain(why, -EIO, "runsbx %s ended with status %d",
			       invocation->words.items[0], status);
	cause += strlen("runsbx: ");
	return explain(why, -EIO, "%.*s", (int)strcspn(cause, "\n"), cause);
}

int launch_trial(const struct template *template, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };

	invocation_add(&invocation, "explain");
	add_template_flags(&invocation, template);
	invocation_add(&invocation, "path");
	invocation_add(&invocation, "/");

	const int status = invocation_run(&invocation, why);
	return MIN(status, 0);
}

int launch_sandbox(const struct record *record, const char *archive, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };

	invocation_add(&invocation, "run");
	invocation_add(&invocation, "%s", record->id);
	invocation_add(&invocation, "--detach");

	const int err = invocation_describe(&invocation, record, why);
	if (err < 0)
		return err;
	/* An archive of a sandbox holds what that began with, too. */
	archive = archive ?: template_find(record->template)->options.import_tar;
	if (archive)
		invocation_add(&invocation, "--import-tar=%s", archive);
	return invocation_run(&invocation, why);
}

static void add_file(struct invocation *invocation, const char *file)
{
	invocation_add(invocation, "--file=%s", file);
	if (settings.checkpoint_key)
		invocation_add(invocation, "--key-file=%s", settings.checkpoint_key);
}

/* A restore starts these anew, which must not give a sandbox more than it was to have. */
static void add_time_left(struct invocation *invocation, const struct record *record)
{
	const struct template *template = template_find(record->template);
	const int64_t life_ms = MIN(record_life_left_ms(record), template->lifetime_ms);
	const int64_t cpu_ms = (int64_t) template->options.config.limits.cpu_time_ms;

	invocation_add(invocation, "--timeout=%jdms", (intmax_t)MAX(life_ms, 1));
	if (cpu_ms)
		invocation_add(invocation, "--cpu-time=%jdms",
			       (intmax_t)MAX(cpu_ms - record->earlier_cpu_ms, 1));
}

int launch_restore(const struct record *record, const char *file, bool paused, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };

	invocation_add(&invocation, "restore");
	invocation_add(&invocation, "%s", record->id);
	invocation_add(&invocation, "--detach");
	if (paused)
		invocation_add(&invocation, "--paused");
	add_file(&invocation, file);

	const int err = invocation_describe(&invocation, record, why);
	if (err < 0)
		return err;
	add_time_left(&invocation, record);
	return invocation_run(&invocation, why);
}

int launch_checkpoint(const char *id, const char *file, bool leave_running, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };

	invocation_add(&invocation, "checkpoint");
	invocation_add(&invocation, "%s", id);
	if (leave_running)
		invocation_add(&invocation, "--leave-running");
	add_file(&invocation, file);
	return invocation_run(&invocation, why);
}

int launch_fork(const struct record *record, const char *parent, bool with_memory, struct buf *why)
{
	autoinvocation struct invocation invocation = { 0 };

	invocation_add(&invocation, "fork");
	invocation_add(&invocation, "%s", parent);
	invocation_add(&invocation, "%s", record->id);
	invocation_add(&invocation, "--detach");
	if (with_memory)
		invocation_add(&invocation, "--memory");
	/* A parent that was restored has only what was left of it. */
	invocation_add(&invocation, "--timeout=%jdms", (intmax_t)record->lifetime_ms);
	add_labels(&invocation, record);
	return invocation_run(&invocation, why);
}
