#include "tools/runsbx/outcome.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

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

static const struct {
	const char *name, *flag, *event;
} limit_words[] = {
	[LIMIT_NONE] = { 0 },
	[LIMIT_TIMEOUT] = { "timeout", "--timeout", "the time ran out" },
	[LIMIT_CPU_TIME] = { "cpu-time", "--cpu-time", "the processor time ran out" },
	[LIMIT_MEMORY] = { "memory", "--memory", "the memory limit was reached" },
	[LIMIT_DISK] = { "disk", "--disk", "the disk limit was reached" },
	[LIMIT_PIDS] = { "pids", "--pids", "the limit on processes and threads was reached" },
	[LIMIT_OUTPUT] = { "output", "--max-output", "the output limit was reached" },
};

const char *outcome_limit(const struct outcome *outcome)
{
	return limit_words[outcome->command.limit].name;
}

void outcome_explain_limit(const struct outcome *outcome, const char *typed,
			   const struct limits *limits, struct buf *why)
{
	const enum limit_kind limit = outcome->command.limit;

	buf_printf(why, "%s (%s", limit_words[limit].event, limit_words[limit].flag);
	if (typed)
		buf_printf(why, " %s", typed);
	else if (limit == LIMIT_MEMORY)
		buf_printf(why, " %" PRIu64 "M, the default", limits->memory_bytes >> 20);
	else if (limit == LIMIT_DISK)
		buf_printf(why, " %" PRIu64 "M, the default", limits->disk_bytes >> 20);
	else if (limit == LIMIT_PIDS)
		buf_printf(why, " %" PRIu32 ", the default", limits->pids);
	buf_printf(why, "); raise it to let the command finish");
}

static int cannot_write(const char *path, int err, struct buf *why)
{
	return explain(why, err, "cannot write the report to %s: %s; give --report another file",
		       path, strerror(-err));
}

int standard_stream_at(const char *path)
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
	int fd = stream >= 0 ? check(fcntl(stream, F_DUPFD_CLOEXEC, 0))
			     : path_open_output(path, O_WRONLY | O_TRUNC, 0666);

	if (fd == -ELOOP)
		return explain(why, fd, "--report %s is a symlink; name the file itself", path);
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
	buf_printf(json, ", \"%s\": ", key);
	append_json_string(json, value);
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
	put_number(&json, "served_calls", outcome->reported, command->served_calls);
	put_string(&json, "error", outcome->failure ? outcome->why.data : NULL);
	if (outcome->audit_hash[0])
		put_string(&json, "audit_hash", outcome->audit_hash);
	buf_printf(&json, "}\n");

	int err = write_waiting(fd, &json);
	return err < 0 ? cannot_write(path, err, why) : 0;
}
