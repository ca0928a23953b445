/* The lines of the trace, as `strace -f -o FILE` has them. */
#include "sentry/exec.h"
#include "sentry/observe/decode.h"
#include "sentry/observe/spectator.h"
#include "sentry/table.h"

#include <sys/wait.h>

#define RESULT_COLUMN 39

static void begin_line(struct buf *line, const struct task *task)
{
	buf_printf(line, "%-5d ", pid_to_guest(task->tracee.tid));
}

static void print_line(const struct task *task, const char *text)
{
	autobuf struct buf line = { 0 };

	begin_line(&line, task);
	buf_printf(&line, "%s\n", text);
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (spectator_wants(spectator, task, OBSERVE_CALLS))
			spectator_print(spectator, line.data);
	}
}

static void put_call_name(struct buf *out, int nr)
{
	const char *name = syscall_row(nr)->name;

	if (name)
		buf_printf(out, "%s", name);
	else if (nr > 0 && nr & FOREIGN_CALL)
		buf_printf(out, "i386_syscall_%#x", (unsigned int)(nr & ~FOREIGN_CALL));
	else
		buf_printf(out, "syscall_%#x", (unsigned int)nr);
}

/* The sentry has made this exec, on the command's behalf. */
void print_command(struct task *task, const char *const *argv, const char *const *envp)
{
	const char *path = exec_request_path(task->exec);
	autobuf struct buf text = { 0 };
	size_t count = 0;

	buf_printf(&text, "execve(");
	put_quoted(&text, path, strlen(path));
	buf_printf(&text, ", [");
	for (; count < MAX_WORDS && argv[count]; count++) {
		buf_printf(&text, count ? ", " : "");
		put_text(&text, argv[count], MAX_WORD_LENGTH);
	}
	buf_printf(&text, "%s", argv[count] ? ", ...]" : "]");
	for (count = 0; envp[count];)
		count++;
	buf_printf(&text, ", ... /* %zu var%s */) = 0", count, count == 1 ? "" : "s");
	print_line(task, text.data);
}

void print_entry(struct tracee *tracee, const struct syscall *call)
{
	struct task *task = task_of(tracee);
	autobuf struct buf line = { 0 };
	bool wanted = false;

	begin_line(&line, task);
	put_call_name(&line, call->nr);
	buf_printf(&line, "(");
	task->observed.next_argument = decode_entry(&line, tracee->tid, call);
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (!spectator_wants(spectator, task, OBSERVE_CALLS))
			continue;
		spectator_open_line(spectator, tracee->tid, line.data);
		wanted = true;
	}
	/* It has outlived the command that was traced. */
	if (!wanted)
		tracee->witness.sees_calls = false;
}

void print_return(struct tracee *tracee, const struct syscall *call, const long *result)
{
	const struct task *task = task_of(tracee);
	autobuf struct buf rest = { 0 };
	autobuf struct buf value = { 0 };

	decode_return(&rest, tracee->tid, call, task->observed.next_argument, result);
	buf_printf(&rest, ")");
	decode_result(&value, call, result);
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		autobuf struct buf line = { 0 };

		if (!spectator_wants(spectator, task, OBSERVE_CALLS))
			continue;
		if (!spectator_take_line(spectator, tracee->tid, &line)) {
			begin_line(&line, task);
			buf_printf(&line, "<... ");
			put_call_name(&line, call->nr);
			buf_printf(&line, " resumed>");
		}

		const int room = RESULT_COLUMN - (int)MIN(line.length, RESULT_COLUMN);
		buf_printf(&line, "%-*s = %s\n", room, rest.data, value.data);
		spectator_print(spectator, line.data);
	}
}

void print_signal(struct task *task, const siginfo_t *info)
{
	autobuf struct buf text = { 0 };

	buf_printf(&text, "--- ");
	put_signal(&text, info->si_signo);
	buf_printf(&text, " ");
	put_siginfo(&text, info);
	buf_printf(&text, " ---");
	print_line(task, text.data);
}

void print_group_stop(struct tracee *tracee, int signal)
{
	autobuf struct buf text = { 0 };

	buf_printf(&text, "--- stopped by ");
	put_signal(&text, signal);
	buf_printf(&text, " ---");
	print_line(task_of(tracee), text.data);
}

void print_death(struct task *task, int status)
{
	autobuf struct buf text = { 0 };

	if (task->tracee.replaced) {
		buf_printf(&text, "+++ superseded by execve");
	} else if (WIFSIGNALED(status)) {
		buf_printf(&text, "+++ killed by ");
		put_signal(&text, WTERMSIG(status));
	} else {
		buf_printf(&text, "+++ exited with %d", WEXITSTATUS(status));
	}
	buf_printf(&text, " +++");
	print_line(task, text.data);
}
