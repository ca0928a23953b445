#include "tools/runsbx/supervise.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/server.h"
#include "tools/runsbx/sites.h"

struct supervisor {
	struct run *run;
	struct child *sentry;
	struct streams *streams;
	const struct signals *signals;
	const struct cgroup *cgroup;
	struct outcome *outcome;
	bool running; /* until the end has been reported */
	uint64_t forwarded;
	/* The first limit that runsbx itself has seen reached. */
	enum limit_kind limit;
};

static void send_signal(const struct supervisor *supervisor, int signal, enum signal_scope scope)
{
	autobuf struct buf payload = { 0 };

	control_encode_signal(&payload, &(struct signal_request){ signal, scope });
	child_tell(supervisor->sentry, CONTROL_SIGNAL, &payload);
}

static void suspend(const struct supervisor *supervisor, int signal)
{
	struct terminal *terminal = supervisor->streams->terminal;

	send_signal(supervisor, SIGSTOP, SIGNAL_SANDBOX);
	if (terminal)
		terminal_suspend(terminal);
	signals_stop_self(signal);
	if (terminal)
		terminal_resume(terminal);
	send_signal(supervisor, SIGCONT, SIGNAL_SANDBOX);
}

static bool is_from_terminal(const struct signalfd_siginfo *info)
{
	const int signal = (int)info->ssi_signo;

	return info->ssi_code == SI_KERNEL &&
	       (signal == SIGINT || signal == SIGQUIT || signal == SIGHUP || signal == SIGWINCH ||
		signal == SIGCONT);
}

/* Deals with a signal that concerns runsbx itself. Returns false if it is for the command. */
static bool consume_signal(const struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
	struct terminal *terminal = supervisor->streams->terminal;
	const int signal = (int)info->ssi_signo;

	switch (signal) {
	case SIGCHLD:
		sites_reap();
		if (supervisor->running)
			child_check(supervisor->sentry);
		return true;
	case SIGTSTP:
	case SIGTTIN:
	case SIGTTOU:
		if (!signals_is_default(supervisor->signals, signal))
			return false;
		suspend(supervisor, signal);
		return true;
	case SIGCONT:
		if (terminal)
			terminal_resume(terminal);
		return !supervisor->running;
	case SIGWINCH:
		if (terminal)
			terminal_resize(terminal);
		/* The pty signals the guests by itself. */
		return (terminal && is_from_terminal(info)) || !supervisor->running;
	case SIGPIPE:
	case SIGXFSZ:
		/* Raised by a write of runsbx's own, which also returned an error. */
		return (pid_t)info->ssi_pid == getpid();
	default:
		return false;
	}
}

static bool asks_for_end(const struct supervisor *supervisor, int signal)
{
	return (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM) &&
	       signals_is_default(supervisor->signals, signal);
}

static bool has_command(const struct supervisor *supervisor)
{
	const struct run *run = supervisor->run;
	const bool comes_later = supervisor->streams->entering || run->restore.wanted;

	return *run->command && (!comes_later || supervisor->outcome->started);
}

/* There is no command to take the signal: the sandbox idles, or has yet to admit it. */
static void abandon(const struct supervisor *supervisor, int signal)
{
	supervisor->outcome->abandoned_on = signal;
	restore_abandon(&supervisor->run->restore);
	if (supervisor->streams->entering)
		(void)shutdown(supervisor->sentry->socket, SHUT_RDWR);
	else
		child_tell(supervisor->sentry, CONTROL_KILL, NULL);
}

static void handle_signal(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
	const int signal = (int)info->ssi_signo;

	if (consume_signal(supervisor, info))
		return;
	supervisor->run->told_to_end |= asks_for_end(supervisor, signal);
	if (supervisor->running && !has_command(supervisor)) {
		if (asks_for_end(supervisor, signal))
			abandon(supervisor, signal);
	} else if (supervisor->running) {
		/* Even one that the caller ignores: the command may have set a handler since. */
		supervisor->forwarded |= signal_bit(signal);
		send_signal(supervisor, signal,
			    is_from_terminal(info) ? SIGNAL_GROUP : SIGNAL_COMMAND);
	} else if (signals_is_default(supervisor->signals, signal)) {
		supervisor->outcome->abandoned_on = signal;
	}
}

int poll_until(struct pollfd *slots, size_t count, int64_t deadline)
{
	const int64_t left = MAX(deadline - monotonic_ns(), 0);
	const struct timespec timeout = { left / NS_PER_SEC, left % NS_PER_SEC };
	int ready = check(ppoll(slots, count, deadline == NEVER ? NULL : &timeout, NULL));

	return ready == -EINTR ? 0 : ready;
}

static void note_limit(struct supervisor *supervisor, enum limit_kind limit)
{
	if (supervisor->limit == LIMIT_NONE)
		supervisor->limit = limit;
}

/* Waits once, and serves the streams and a signal. Returns 1 if the sentry has spoken. */
static int serve(struct supervisor *supervisor, int64_t deadline)
{
	enum {
		SLOT_SENTRY,
		SLOT_SIGNALS,
		SLOT_CGROUP,
		SLOT_SERVER,
		SLOT_AUDIT,
		SLOT_EGRESS,
		SLOT_STREAMS = SLOT_EGRESS + EGRESS_SLOTS
	};
	struct server *server = supervisor->running ? supervisor->run->server : NULL;
	struct pollfd slots[SLOT_STREAMS + STREAMS_SLOTS] = {
		[SLOT_SENTRY] = { .fd = supervisor->running ? supervisor->sentry->socket : -1,
				  .events = POLLIN },
		[SLOT_SIGNALS] = { .fd = supervisor->signals->fd, .events = POLLIN },
		[SLOT_CGROUP] = { .fd = supervisor->cgroup->pids_events, .events = POLLPRI },
		[SLOT_AUDIT] = { .fd = supervisor->run->audit.writer.socket, .events = POLLIN },
		[SLOT_SERVER] = { .fd = server_fd(server), .events = POLLIN },
	};
	const int64_t patience = streams_watch(supervisor->streams, slots + SLOT_STREAMS);
	struct signalfd_siginfo info;

	egress_watch(&supervisor->run->egress, slots + SLOT_EGRESS);
	if (patience >= 0)
		deadline = MIN(deadline, monotonic_ns() + patience);

	int err = poll_until(slots, ARRAY_SIZE(slots), deadline);
	if (err < 0)
		return err;
	/* An allowance must be known before the output that it bounds. */
	if (supervisor->streams->entering && slots[SLOT_SENTRY].revents)
		return 1;
	streams_step(supervisor->streams, slots + SLOT_STREAMS);
	egress_step(&supervisor->run->egress, slots + SLOT_EGRESS);
	if (supervisor->streams->allowance.exceeded)
		note_limit(supervisor, LIMIT_OUTPUT);
	if (slots[SLOT_CGROUP].revents)
		note_limit(supervisor, cgroup_limit_reached(supervisor->cgroup));
	if (slots[SLOT_AUDIT].revents)
		audit_hear(supervisor->run);
	if (slots[SLOT_SERVER].revents)
		server_step(server);
	if (slots[SLOT_SIGNALS].revents && signals_next(supervisor->signals, &info))
		handle_signal(supervisor, &info);
	return slots[SLOT_SENTRY].revents != 0;
}

/* Takes in what the sentry says along the way. Returns false for its last word. */
static bool accept_news(const struct supervisor *supervisor, const struct control_message *message)
{
	if (message->type == CONTROL_ADMITTED && supervisor->streams->entering) {
		struct reader reader = reader_of(message->payload.data, message->payload.length);
		struct allowance *allowance = &supervisor->streams->allowance;
		const uint64_t most = reader_u64(&reader);

		allowance->left = MIN(allowance->left, most);
		supervisor->outcome->started = true;
		return true;
	}
	if (message->type == CONTROL_SPECTATOR) {
		tracing_attach(&supervisor->run->tracing, message);
		return true;
	}
	if (message->type == CONTROL_FIND_SITES) {
		sites_find(message);
		return true;
	}
	if (message->type != CONTROL_STARTED)
		return false;
	supervisor->outcome->started = true;
	restore_end(supervisor->run);
	detach_complete(&supervisor->run->detachment, supervisor->streams->null_fd);
	if (supervisor->run->on_start)
		supervisor->run->on_start();
	return true;
}

static bool wants_files(const struct run *run)
{
	return run->snapshot.destination.path || run->options->kept.count || run->options->review;
}

/* As control_receive(), with -ETIMEDOUT if the sentry does not obey CONTROL_KILL. */
static int await_answer(struct supervisor *supervisor, int64_t deadline,
			struct control_message *answer)
{
	for (bool killed = false;;) {
		const struct server *server = killed ? NULL : supervisor->run->server;
		int err = serve(supervisor, MIN(deadline, server_idle_deadline(server)));

		if (err < 0)
			return err;
		err = err ? control_receive(supervisor->sentry->socket, answer) : -EAGAIN;
		if (err == 0 && accept_news(supervisor, answer))
			control_message_reset(answer);
		else if (err != -EAGAIN)
			return err;
		if (monotonic_ns() >= server_idle_deadline(server)) {
			supervisor->outcome->idled = true;
			note_limit(supervisor, LIMIT_TIMEOUT);
		}
		if (monotonic_ns() >= deadline) {
			if (killed)
				return -ETIMEDOUT;
			note_limit(supervisor, LIMIT_TIMEOUT);
		}

		const bool forced = server_was_forced(server);
		if (killed || (supervisor->limit == LIMIT_NONE && !forced))
			continue;
		killed = true;
		if (!forced)
			child_tell(supervisor->sentry, CONTROL_KILL, NULL);
		deadline = monotonic_ns() + (wants_files(supervisor->run) ? EXPORT_GRACE_NS
					     : forced                     ? DELETE_GRACE_NS
									  : GRACE_NS);
	}
}

/* A command that has entered a sandbox dies with it. */
static void accept_ending(const struct sandbox_ending *ending, struct outcome *outcome)
{
	outcome->command.limit = ending->limit;
	outcome->failure = ending->limit == LIMIT_TIMEOUT ? EXIT_TIMEOUT
			   : ending->failed               ? EXIT_RUNSBX_FAILED
							  : EXIT_LIMIT;
	buf_printf(&outcome->why, "the sandbox has ended, and this command with it%s%.*s",
		   ending->text[0] ? ": " : "; wait for commands before you end their sandbox",
		   CONTROL_MAX_TEXT, ending->text);
}

static int accept_answer(const struct control_message *answer, struct outcome *outcome)
{
	struct command_report report;
	struct command_failure failure;
	struct sandbox_ending ending;

	if (answer->fd_count > 0)
		return -EBADMSG;
	if (answer->type == CONTROL_EXITED &&
	    control_decode_report(&answer->payload, &report) == 0) {
		outcome->reported = true;
		outcome->command = report;
		return 0;
	}
	if (answer->type == CONTROL_FAILED &&
	    control_decode_failure(&answer->payload, &failure) == 0) {
		outcome->failure = (int)failure.status;
		buf_printf(&outcome->why, "%.*s", CONTROL_MAX_TEXT, failure.message);
		return 0;
	}
	if (answer->type == CONTROL_ENDED &&
	    control_decode_ending(&answer->payload, &ending) == 0) {
		accept_ending(&ending, outcome);
		return 0;
	}
	return -EBADMSG;
}

static void blame_sentry(struct outcome *outcome, int err, int status)
{
	struct buf *why = &outcome->why;

	outcome->failure = EXIT_RUNSBX_FAILED;
	if (err == -EBADMSG)
		buf_printf(why, "the sentry sent a malformed message; install runsbx and its "
				"sentry from one build");
	else if (err == -ETIMEDOUT)
		buf_printf(why, "the sentry did not answer, and was killed; unless you stopped it, "
				"report this as a bug");
	else if (err != -EPIPE)
		buf_printf(
			why,
			"cannot wait for the sentry: %s; raise the limits that runsbx runs under",
			strerror(-err));
	else if (WIFSIGNALED(status))
		buf_printf(why, "the sentry died of signal %d (%s), and the command with it; %s",
			   WTERMSIG(status), strsignal(WTERMSIG(status)),
			   WTERMSIG(status) == SIGKILL
				   ? "see whether the host ran out of memory"
				   : "unless you sent it, report this as a bug");
	else
		buf_printf(why,
			   "the sentry exited with status %d before the command ended; unless it "
			   "said why, report this as a bug",
			   WEXITSTATUS(status));
}

static void blame_sandbox(struct outcome *outcome, int err)
{
	if (outcome->abandoned_on)
		return;
	outcome->failure = EXIT_RUNSBX_FAILED;
	if (err == -EPIPE)
		buf_printf(&outcome->why,
			   "the sandbox's runsbx was killed, and this command with it; "
			   "run the sandbox anew");
	else
		client_misunderstood(&outcome->why);
}

static void attend_sentry(struct supervisor *supervisor, int64_t deadline)
{
	struct outcome *outcome = supervisor->outcome;
	struct control_message answer = { 0 };
	int err = await_answer(supervisor, deadline, &answer);

	if (err == 0)
		err = accept_answer(&answer, outcome);
	control_message_reset(&answer);
	sites_stop();

	supervisor->running = false;

	const int status =
		err < 0 ? child_finish(supervisor->sentry, err == -EPIPE ? GRACE_NS : 0) : 0;
	/* At a cgroup's memory limit the kernel kills the sentry too, so it cannot say. */
	if (outcome->command.limit == LIMIT_NONE)
		note_limit(supervisor, cgroup_limit_reached(supervisor->cgroup));
	if (supervisor->limit != LIMIT_NONE && !outcome->failure)
		outcome->command.limit = supervisor->limit;
	else if (err < 0 && supervisor->streams->entering)
		blame_sandbox(outcome, err);
	else if (err < 0)
		blame_sentry(outcome, err, status);
}

/* Whether the caller has asked for the end, and so must not be kept by a blocked destination. */
static bool is_hurried(const struct supervisor *supervisor)
{
	const int signal = outcome_signal(supervisor->outcome);

	return supervisor->limit == LIMIT_TIMEOUT ||
	       (signal && (supervisor->forwarded & signal_bit(signal)));
}

/* What is left is no more than the pipes hold, so a destination that keeps taking is waited for. */
static void deliver_output(struct supervisor *supervisor, int64_t deadline)
{
	struct outcome *outcome = supervisor->outcome;

	while (streams_drain(supervisor->streams)) {
		const bool hurried = is_hurried(supervisor);
		const int64_t limit = hurried ? monotonic_ns() + GRACE_NS : deadline;

		if (serve(supervisor, limit) < 0 || outcome->abandoned_on)
			return;
		if (monotonic_ns() < limit)
			continue;
		if (!hurried)
			outcome->command.limit = LIMIT_TIMEOUT;
		return;
	}
}

void supervise(struct run *run)
{
	struct outcome *outcome = &run->outcome;
	struct streams *streams = &run->streams;
	struct supervisor supervisor = {
		.run = run,
		.sentry = &run->sentry,
		.streams = streams,
		.signals = &run->signals,
		.cgroup = &run->cgroup,
		.outcome = outcome,
		.running = true,
	};

	attend_sentry(&supervisor, run->deadline);
	prompt_close(&run->egress.prompt);
	deliver_output(&supervisor, run->deadline);
	/* A command can end before its last bytes have been counted. */
	if (!outcome->failure && !outcome_limit(outcome) && streams->allowance.exceeded)
		outcome->command.limit = LIMIT_OUTPUT;
	if (!outcome->failure && !outcome_limit(outcome) &&
	    streams_check(streams, &outcome->why) < 0)
		outcome->failure = EXIT_RUNSBX_FAILED;
}
