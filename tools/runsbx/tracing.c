#include "tools/runsbx/tracing.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "platform/observation.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/supervise.h"

#define TRACE_HELPER "runsbx-trace"

static int cannot_write(const char *path, int err, struct buf *why)
{
	if (err == -ELOOP)
		return explain(why, err, "--trace=%s is a symlink; name the file itself", path);
	return explain(why, err, "cannot write the trace to '%s': %s; give --trace another file",
		       path, strerror(-err));
}

static int stream_at(const char *path)
{
	return streq(path, TRACE_TO_STDERR) ? STDERR_FILENO : standard_stream_at(path);
}

static int open_output(const char *path)
{
	const int stream = stream_at(path);

	return stream >= 0 ? check(fcntl(stream, F_DUPFD_CLOEXEC, STANDARD_STREAMS))
			   : path_open_output(path, O_WRONLY | O_TRUNC, 0600);
}

int tracing_open(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	struct tracing *tracing = &run->tracing;

	if (!options->trace && !options->show_denied)
		return 0;
	if (options->detach && options->show_denied)
		return explain(
			why, -EINVAL,
			"a detached sandbox has no standard error; give --show-denied to exec");
	if (options->detach && stream_at(options->trace) >= 0)
		return explain(why, -EINVAL,
			       "a detached sandbox has no standard error; write --trace=FILE");

	const int err = helper_check(TRACE_HELPER, why);
	if (err < 0)
		return err;
	if (options->trace) {
		tracing->observed |= OBSERVE_CALLS;
		tracing->trace_fd = open_output(options->trace);
		if (tracing->trace_fd < 0)
			return cannot_write(options->trace, tracing->trace_fd, why);
	}
	if (options->show_denied) {
		tracing->observed |= OBSERVE_DENIALS;
		tracing->incident_fd = open_output(TRACE_TO_STDERR);
	}
	return 0;
}

static void hide_output(struct rule_set *rules, int fd, const char *reason)
{
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return;

	autofree char *link = xasprintf("/proc/self/fd/%d", fd);
	autofree char *path = realpath(link, NULL);

	if (path)
		rules_add_path(rules, RULE_HIDE, path, reason);
}

void tracing_hide(struct run *run)
{
	hide_output(&run->plan.rules, run->tracing.trace_fd,
		    "always hidden: the output of --trace");
	hide_output(&run->plan.rules, run->tracing.incident_fd,
		    "always hidden: the output of --show-denied");
}

void tracing_attach(struct tracing *tracing, const struct control_message *message)
{
	char words[3][HELPER_NUMBER_SIZE];
	autobuf struct buf ignored = { 0 };

	if (!tracing->observed || tracing->printer || message->fd_count != 1)
		return;

	const int fds[] = { message->fds[0], tracing->trace_fd, tracing->incident_fd };
	const char *const argv[] = { TRACE_HELPER, helper_number(words[0], fds[0]),
				     helper_number(words[1], fds[1]),
				     helper_number(words[2], fds[2]), NULL };

	tracing->printer = helper_start(argv, fds, ARRAY_SIZE(fds), &ignored);
}

static bool ends_soon(pid_t pid)
{
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd slot = { .fd = pidfd, .events = POLLIN };

	return poll_until(&slot, 1, monotonic_ns() + GRACE_NS) > 0;
}

int tracing_finish(struct run *run, struct buf *why)
{
	struct tracing *tracing = &run->tracing;
	const pid_t printer = tracing->printer;

	tracing->printer = 0;
	close_fd(&tracing->trace_fd);
	close_fd(&tracing->incident_fd);
	if (printer < 0)
		return explain(why, printer, "cannot start %s: %s; raise the limit on processes",
			       TRACE_HELPER, strerror(-printer));
	if (printer == 0)
		return 0;

	/* A reader that is stuck must not prolong a run that was cut short. */
	const bool hurried = !run->outcome.reported || outcome_limit(&run->outcome) ||
			     run->told_to_end ||
			     (run->id && outcome_signal(&run->outcome) == SIGKILL);

	if (hurried && !ends_soon(printer)) {
		autobuf struct buf ignored = { 0 };

		kill(printer, SIGKILL);
		helper_wait(printer, &ignored);
		return 0;
	}

	const int status = helper_wait(printer, why);
	if (status >= EXIT_RUNSBX_FAILED)
		return explain(why, -EIO,
			       "%s failed with status %d; install the libraries that it needs",
			       TRACE_HELPER, status);
	return status > 0 && run->options->trace ? cannot_write(run->options->trace, -status, why)
						 : MIN(status, 0);
}
