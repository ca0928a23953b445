#include "tools/runsbx/outcome.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tools/runsbx/message.h"

int outcome_signal(const struct outcome *outcome)
{
	if (outcome->abandoned_on)
		return outcome->abandoned_on;
	if (outcome->reported && WIFSIGNALED(outcome->command.wait_status))
		return WTERMSIG(outcome->command.wait_status);
	return 0;
}

int outcome_exit_status(const struct outcome *outcome)
{
	if (outcome->failure)
		return outcome->failure;
	if (outcome->command.limit != LIMIT_NONE)
		return outcome->command.limit == LIMIT_TIMEOUT ? EXIT_TIMEOUT : EXIT_LIMIT;
	if (outcome_signal(outcome))
		return 128 + outcome_signal(outcome);
	return WEXITSTATUS(outcome->command.wait_status);
}

const char *outcome_limit(const struct outcome *outcome)
{
	static const char *const names[] = {
		[LIMIT_NONE] = NULL,           [LIMIT_TIMEOUT] = "timeout",
		[LIMIT_CPU_TIME] = "cpu-time", [LIMIT_MEMORY] = "memory",
		[LIMIT_DISK] = "disk",         [LIMIT_PIDS] = "pids",
		[LIMIT_OUTPUT] = "output",
	};

	return names[outcome->command.limit];
}

void outcome_explain_limit(const struct outcome *outcome, const char *timeout, struct buf *why)
{
	if (outcome->command.limit == LIMIT_TIMEOUT && timeout)
		buf_printf(why,
			   "the time ran out (--timeout %s); raise it to let the command finish",
			   timeout);
	else
		buf_printf(why, "the command was ended at the sandbox's %s limit; have it use less",
			   outcome_limit(outcome));
}

static int cannot_write(const char *path, int err, struct buf *why)
{
	return explain(why, err, "cannot write the report to %s: %s; give --report another file",
		       path, strerror(-err));
}

/* Standard output or error if `path` leads there, else -1. */
static int standard_stream_at(const char *path)
{
	struct stat named, stream;

	if (stat(path, &named) < 0 || S_ISCHR(named.st_mode))
		return -1;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fstat(fd, &stream) == 0 && stream.st_dev == named.st_dev &&
		    stream.st_ino == named.st_ino)
			return fd;
	}
	return -1;
}

int report_open(const char *path, struct buf *why)
{
	/* Opening /dev/stderr anew would empty the log that it leads to, and fails on a socket. */
	int stream = standard_stream_at(path);
	int fd = check(stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
				   : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC,
					  0666));

	return fd < 0 ? cannot_write(path, fd, why) : fd;
}

static void put_number(struct buf *json, const char *key, bool known, uint64_t value)
{
	if (known)
		buf_printf(json, ", \"%s\": %" PRIu64, key, value);
	else
		buf_printf(json, ", \"%s\": null", key);
}

static void put_string(struct buf *json, const char *key, const char *value)
{
	autobuf struct buf printable = { 0 };

	if (!value) {
		buf_printf(json, ", \"%s\": null", key);
		return;
	}
	append_escaped(&printable, value);
	buf_printf(json, ", \"%s\": \"", key);
	for (size_t i = 0; i < printable.length; i++) {
		char c = printable.data[i];

		buf_printf(json, "%s%c", c == '"' || c == '\\' ? "\\" : "", c);
	}
	buf_printf(json, "\"");
}

int report_write(int fd, const char *path, const struct outcome *outcome, struct buf *why)
{
	const struct command_report *command = &outcome->command;
	const int signal = outcome_signal(outcome);
	autobuf struct buf json = { 0 };

	buf_printf(&json, "{\"exit_code\": %d", outcome_exit_status(outcome));
	put_number(&json, "signal", signal != 0, (uint64_t)signal);
	put_string(&json, "limit", outcome_limit(outcome));
	put_number(&json, "wall_ms", true, outcome->wall_ms);
	put_number(&json, "cpu_ms", outcome->reported, command->cpu_ms);
	put_number(&json, "peak_memory_bytes", outcome->reported, command->peak_memory_bytes);
	put_number(&json, "overlay_bytes", outcome->reported, command->overlay_bytes);
	put_number(&json, "denied", outcome->reported, command->denied);
	put_string(&json, "error", outcome->failure ? outcome->why.data : NULL);
	buf_printf(&json, "}\n");

	int err = write_waiting(fd, &json);
	return err < 0 ? cannot_write(path, err, why) : 0;
}
