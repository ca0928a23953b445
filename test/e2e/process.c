/* Running a command and judging what it did. */
#include "test/e2e/harness.h"

#include <ctype.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define DEFAULT_DEADLINE_S 30
/* How long a command's output may stay open after its exit. */
#define LINGER_S 5
#define MAX_OUTPUT (64 << 20)
#define MAX_SHOWN 6000
#define EXIT_NOT_STARTED 120

static size_t count_words(const char *const *words)
{
	size_t count = 0;

	while (words && words[count])
		count++;
	return count;
}

const char *const *join_words(const char *const *first, const char *const *second)
{
	const char **words = xcalloc(count_words(first) + count_words(second) + 1, sizeof(char *));
	const char **next = words;

	while (first && *first)
		*next++ = *first++;
	while (second && *second)
		*next++ = *second++;
	return words;
}

static void must(int result, const char *step)
{
	if (result < 0) {
		dprintf(STDERR_FILENO, "the test could not start its command: %s: %m\n", step);
		_exit(EXIT_NOT_STARTED);
	}
}

static void reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	sigemptyset(&none);
	must(sigprocmask(SIG_SETMASK, &none, NULL), "sigprocmask");
}

static void set_environment(const struct command *command)
{
	const char *const *base = WORDS("PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
					xasprintf("HOME=%s", command->folder));

	must(clearenv(), "clearenv");
	for (const char *const *entry = join_words(base, command->env); *entry; entry++)
		must(putenv(xstrdup(*entry)), "putenv");
}

/* By the soft limit alone, so that a test can allow them again. */
static void forbid_cores(void)
{
	struct rlimit limit;

	must(getrlimit(RLIMIT_CORE, &limit), "getrlimit");
	limit.rlim_cur = 0;
	must(setrlimit(RLIMIT_CORE, &limit), "setrlimit");
}

static _Noreturn void exec_command(const struct command *command, const int streams[3])
{
	for (int fd = 0; fd < 3; fd++)
		must(dup2(streams[fd], fd), "dup2");
	closefrom(3);
	must(setsid(), "setsid");
	if (command->terminal)
		must(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "TIOCSCTTY");
	reset_signals();
	set_environment(command);
	forbid_cores();
	if (command->max_files)
		must(setrlimit(RLIMIT_NOFILE,
			       &(struct rlimit){ command->max_files, command->max_files }),
		     "setrlimit");
	if (command->user == USER_NOBODY) {
		must(setgroups(0, NULL), "setgroups");
		must(setgid(NOBODY_ID), "setgid");
		must(setuid(NOBODY_ID), "setuid");
	}
	/* A test that fails half-way must not leave its command running. */
	must(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
	must(chdir(command->folder), command->folder);
	if (command->before_exec)
		must(command->before_exec(), "before_exec");
	must(execvp(command->argv[0], (char *const *)command->argv), command->argv[0]);
	_exit(EXIT_NOT_STARTED);
}

static void open_terminal(struct process *process, int streams[3])
{
	const struct winsize size = { .ws_row = 24, .ws_col = 80 };

	cr_assert(openpty(&process->input_fd, &streams[0], NULL, NULL, &size) == 0, "openpty: %m");
	streams[1] = dup(streams[0]);
	streams[2] = dup(streams[0]);
	process->out_fd = dup(process->input_fd);
	process->err_fd = -1;
}

static void open_pipes(struct process *process, int streams[3])
{
	int in[2], out[2], err[2];

	if (pipe(in) < 0 || pipe(out) < 0 || pipe(err) < 0)
		fatal("pipe: %m");
	streams[0] = in[0];
	streams[1] = out[1];
	streams[2] = err[1];
	process->input_fd = in[1];
	process->out_fd = out[0];
	process->err_fd = err[0];
}

static const char *command_line(const char *const *argv)
{
	struct buf line = { 0 };

	for (; *argv; argv++)
		buf_printf(&line, "%s%.200s", line.length ? " " : "", *argv);
	return line.data;
}

struct process *process_start(struct command command)
{
	struct process *process = xcalloc(1, sizeof(*process));
	int deadline_s = command.deadline_s ? command.deadline_s : DEFAULT_DEADLINE_S;
	int streams[3];

	if (!command.folder)
		command.folder = scratch_folder(command.user);
	process->name = command_line(command.argv);
	process->status = -1;
	process->deadline = monotonic_ns() + deadline_s * NS_PER_SEC;
	buf_extend(&process->out, 0);
	buf_extend(&process->err, 0);
	(command.terminal ? open_terminal : open_pipes)(process, streams);
	if (command.input)
		process_send(process, command.input);

	process->pid = fork();
	if (process->pid == 0)
		exec_command(&command, streams);
	process->pidfd = process->pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, process->pid, 0);
	cr_assert(process->pidfd >= 0, "cannot start %s: %m", process->name);
	for (int i = 0; i < 3; i++)
		close(streams[i]);
	if (!command.keep_input_open && !command.terminal)
		close_fd(&process->input_fd);
	return process;
}

void process_send(struct process *process, const char *text)
{
	cr_assert(write_all(process->input_fd, text, strlen(text)) == 0);
}

const char *process_describe(const struct process *process)
{
	return xasprintf("%s\nstatus %d, signal %d\nstandard output: %.*s\nstandard error: %.*s",
			 process->name, process->status, process->signal, MAX_SHOWN,
			 process->out.data, MAX_SHOWN, process->err.data);
}

/* The leader is not reaped yet, so its id still names the group that this test made. */
static void give_up(const struct process *process, const char *why)
{
	kill(-process->pid, SIGKILL);
	cr_assert_fail("%s: %s", why, process_describe(process));
}

static void collect(int *fd, struct buf *text)
{
	char chunk[65536];
	ssize_t length = read(*fd, chunk, sizeof(chunk));

	/* A terminal's master reports its end as EIO. */
	if (length > 0)
		buf_append(text, chunk, (size_t)length);
	else if (length == 0 || errno != EINTR)
		close_fd(fd);
}

/* Waits for output or for the exit. Returns false once neither can come. */
static bool advance(struct process *process)
{
	struct pollfd fds[] = {
		{ .fd = process->out_fd, .events = POLLIN },
		{ .fd = process->err_fd, .events = POLLIN },
		{ .fd = process->pidfd, .events = POLLIN },
	};
	int64_t left_ms = (process->deadline - monotonic_ns()) / NS_PER_MS;

	if (process->out_fd < 0 && process->err_fd < 0 && process->pidfd < 0)
		return false;
	if (left_ms <= 0 || poll(fds, ARRAY_SIZE(fds), (int)left_ms) == 0)
		give_up(process, process->pidfd < 0 ? "a process was left behind" : "it hangs");
	if (fds[0].revents)
		collect(&process->out_fd, &process->out);
	if (fds[1].revents)
		collect(&process->err_fd, &process->err);
	if (fds[2].revents) {
		close_fd(&process->pidfd);
		process->deadline = monotonic_ns() + LINGER_S * NS_PER_SEC;
	}
	if (process->out.length + process->err.length > MAX_OUTPUT)
		give_up(process, "its output does not end");
	return true;
}

void process_await(struct process *process, const char *text)
{
	while (!strstr(process->out.data, text)) {
		if (!advance(process))
			cr_assert_fail("\"%s\" never came: %s", text,
				       process_describe(process_finish(process)));
	}
}

static bool holds_sanitizer_report(const struct buf *text)
{
	static const char *const marks[] = { "Sanitizer:", ": runtime error: " };

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (memmem(text->data, text->length, marks[i], strlen(marks[i])))
			return true;
	}
	return false;
}

/* The leak check says this of a helper that runsbx kills just as it exits. It is no finding. */
static void drop_leak_check_remarks(struct buf *text)
{
	static const char remark[] = "==Unable to get registers from thread ";
	char *start;

	while ((start = memmem(text->data, text->length, remark, strlen(remark)))) {
		const char *end = strchrnul(start, '\n');

		end += *end == '\n';
		while (start > text->data && isdigit((unsigned char)start[-1]))
			start--;
		if (start - text->data >= 2)
			start -= 2;
		memmove(start, end, (size_t)(text->data + text->length - end));
		buf_truncate(text, text->length - (size_t)(end - start));
	}
}

struct process *process_finish(struct process *process)
{
	int status = 0;

	while (advance(process))
		;
	close_fd(&process->input_fd);
	cr_assert(waitpid(process->pid, &status, 0) == process->pid);
	if (WIFEXITED(status))
		process->status = WEXITSTATUS(status);
	else
		process->signal = WTERMSIG(status);
	drop_leak_check_remarks(&process->out);
	drop_leak_check_remarks(&process->err);
	cr_assert(!holds_sanitizer_report(&process->err) && !holds_sanitizer_report(&process->out),
		  "a sanitizer has found a fault: %s", process_describe(process));
	return process;
}

void assert_status(const struct process *process, int status)
{
	cr_assert(process->status == status, "expected status %d: %s", status,
		  process_describe(process));
}

void assert_output(const struct process *process, const char *out)
{
	assert_status(process, 0);
	cr_assert(streq(process->out.data, out) && process->err.length == 0,
		  "expected only the output \"%.*s\": %s", MAX_SHOWN, out,
		  process_describe(process));
}

void assert_complaint(const struct process *process, int status, const char *cause)
{
	const char *line = process->err.data;

	assert_status(process, status);
	cr_assert(process->out.length == 0 && skip_prefix(line, "runsbx: ") &&
			  streq(strchrnul(line, '\n'), "\n") && strstr(line, cause),
		  "expected one line about \"%s\": %s", cause, process_describe(process));
}
