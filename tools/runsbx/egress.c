#include "tools/runsbx/egress.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "net/dns.h"
#include "net/narrowing.h"
#include "net/trunk.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/supervise.h"

/* How long a slow server gets to take what the guests wrote before they ended. */
#define DRAIN_NS (10 * NS_PER_SEC)

#define TALLY_PATIENCE_NS NS_PER_SEC
#define NARROW_PATIENCE_NS (10 * NS_PER_SEC)

/* As in curl, the lower case comes first. */
static void add_variable(struct buf *settings, enum setting kind, const char *lower,
			 const char *upper)
{
	const char *value = getenv(lower);

	if (!value || !value[0])
		value = getenv(upper);
	if (value && value[0])
		settings_add(settings, kind, value);
}

static int send_settings(const struct run *run)
{
	autoclose int file = check(memfd_create("settings", MFD_CLOEXEC));
	autobuf struct buf settings = { 0 };

	if (file < 0)
		return file;
	settings_add(&settings, SETTING_VERSION, RUNSBX_VERSION);
	net_add_settings(&run->options->net, &settings);
	if (run->id)
		settings_add(&settings, SETTING_SANDBOX, run->id);
	if (run->secrets.settings.length > 0)
		buf_append(&settings, run->secrets.settings.data, run->secrets.settings.length);
	if (net_grants_egress(&run->options->net)) {
		add_variable(&settings, SETTING_PROXY, "https_proxy", "HTTPS_PROXY");
		add_variable(&settings, SETTING_NO_PROXY, "no_proxy", "NO_PROXY");
	}

	int err = write_all(file, settings.data, settings.length);
	if (err < 0)
		return err;
	if (lseek(file, 0, SEEK_SET) < 0)
		return last_error();
	return trunk_send(run->egress.relay.socket, TRUNK_CONFIGURE, NULL, file, 0);
}

/* The token is random, so that an answer which comes late cannot reach another sandbox. */
static int open_approvals(struct egress *egress, struct buf *why)
{
	uint32_t number;

	egress->folder = approvals_open_folder(true, why);
	if (egress->folder < 0)
		return egress->folder;
	do {
		if (getrandom(&number, sizeof(number), 0) < 0)
			return explain(why, last_error(),
				       "cannot get random bytes: %m; allow getrandom");
		format_into(egress->token, sizeof(egress->token), "%06x", number & 0xffffff);
		egress->listener = state_claim_as(egress->folder, egress->token, SOCK_SEQPACKET,
						  &egress->claim);
	} while (egress->listener == -EEXIST);
	if (egress->listener < 0)
		return explain(why, egress->listener,
			       "cannot make a socket for --ask-net: %s; set RUNSBX_STATE_DIR to a "
			       "local folder",
			       strerror(-egress->listener));
	return 0;
}

static int send_all(struct run *run)
{
	struct egress *egress = &run->egress;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	egress->sentry_end = ends[0];

	autoclose int relay_end = ends[1];
	int err = send_settings(run);

	if (err == 0 && egress->listener >= 0)
		err = trunk_send(egress->relay.socket, TRUNK_APPROVALS, NULL, egress->listener, 0);
	if (err == 0 && run->options->audit.file) {
		autoclose int records = audit_connect(&run->audit, REPORTER_RELAY);

		err = records < 0 ? -EMFILE
				  : trunk_send(egress->relay.socket, TRUNK_AUDIT, NULL, records, 0);
	}
	return err < 0 ? err : trunk_send(egress->relay.socket, TRUNK_START, NULL, relay_end, 0);
}

/* The signal is left pending, and takes its effect when runsbx lets go of them all. */
static bool is_told_to_end(const struct signals *signals)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (sigismember(&pending, endings[i]) && signals_is_default(signals, endings[i]))
			return true;
	}
	return false;
}

static int await_ready(struct run *run, struct buf *why)
{
	struct pollfd slot = { .fd = run->egress.relay.socket, .events = POLLIN };
	struct trunk_message answer;

	while (poll_until(&slot, 1, monotonic_ns() + 100 * NS_PER_MS) == 0) {
		if (is_told_to_end(&run->signals))
			return explain(why, -EINTR, "interrupted before the relay was ready");
		if (monotonic_ns() >= run->deadline)
			return explain(
				why, -ETIMEDOUT,
				"the time ran out before the relay was ready; raise --timeout");
	}

	int err = trunk_receive(slot.fd, &answer, 0);

	close_fd(&answer.fd);
	if (err == 0 && answer.type == TRUNK_FAILED)
		return explain(why, -EIO, "%s", reader_string(&answer.fields));
	if (err < 0 || answer.type != TRUNK_READY)
		return explain(why, -EIO,
			       "the relay did not start; install " RELAY_PROGRAM
			       " and the libraries that it needs");
	if (answer.fields.left > 0)
		buf_append(&run->secrets.certificates, answer.fields.next, answer.fields.left);
	return 0;
}

int egress_launch(struct run *run, struct buf *why)
{
	const struct net_options *net = &run->options->net;
	struct egress *egress = &run->egress;

	if (!net_grants_egress(net) && !net->publishes)
		return 0;

	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	int err = net_build_policy(net, &policy, why);

	egress->names_loopback = policy_names_loopback(&policy);
	if (err == 0 && net->ask)
		err = open_approvals(egress, why);
	if (err == 0)
		err = child_start_relay(&egress->relay, run->streams.null_fd, why);
	if (err < 0)
		return err;
	if (net->ask)
		prompt_init(&egress->prompt, &run->streams, egress->token, run->options->quiet);
	err = send_all(run);
	/* A relay that has already left may have said why. */
	if (err < 0 && err != -EPIPE && err != -ECONNRESET)
		return explain(why, err,
			       "cannot configure the relay: %s; raise the limits that runsbx runs "
			       "under",
			       strerror(-err));
	return await_ready(run, why);
}

int egress_introduce(struct run *run, struct buf *why)
{
	autoclose int trunk = take_fd(&run->egress.sentry_end);
	autobuf struct buf payload = { 0 };

	if (trunk < 0)
		return 0;
	buf_put_u32(&payload, net_grants_egress(&run->options->net));
	buf_put_u32(&payload, run->egress.names_loopback);

	int err = control_send(run->sentry.socket, CONTROL_RELAY, &payload, &trunk, 1);
	if (err < 0 && err != -EPIPE)
		return explain(why, err,
			       "cannot join the sentry to the relay: %s; raise the limits that "
			       "runsbx runs under",
			       strerror(-err));
	return 0;
}

void egress_watch(const struct egress *egress, struct pollfd slots[EGRESS_SLOTS])
{
	slots[0] = (struct pollfd){ .fd = egress->relay.socket, .events = POLLIN };
	slots[1] = (struct pollfd){ .fd = prompt_fd(&egress->prompt), .events = POLLIN };
}

/* Returns whether the relay has confirmed a narrowing. */
static bool hear_relay(struct egress *egress)
{
	struct trunk_message message;
	struct net_request request;
	int err = trunk_receive(egress->relay.socket, &message, MSG_DONTWAIT);

	close_fd(&message.fd);
	if (err == -EAGAIN)
		return false;
	if (err < 0) {
		close_fd(&egress->relay.socket);
		prompt_close(&egress->prompt);
	} else if (message.type == TRUNK_TALLY && egress->tallies_due > 0) {
		egress->connections_made = reader_u64(&message.fields);
		egress->connections_open = reader_u64(&message.fields);
		egress->tallies_due--;
	} else if (message.type == TRUNK_ANSWERED) {
		prompt_withdraw(&egress->prompt, reader_u32(&message.fields));
	} else if (message.type == TRUNK_REQUEST &&
		   net_request_decode(&message.fields, &request) == 0) {
		prompt_add(&egress->prompt, &request);
	}
	return err == 0 && message.type == TRUNK_DONE && reader_u32(&message.fields) == 0;
}

/* A relay that does not confirm it is killed: no network is narrower than any that was asked for.
 */
static void narrow_relay(struct egress *egress, const struct buf *fields)
{
	const int64_t deadline = monotonic_ns() + NARROW_PATIENCE_NS;
	struct pollfd slot = { .fd = egress->relay.socket, .events = POLLIN };

	if (slot.fd < 0)
		return;
	if (trunk_send(slot.fd, TRUNK_NARROW, fields, -1, MSG_DONTWAIT) == 0) {
		while (egress->relay.socket >= 0 && poll_until(&slot, 1, deadline) > 0) {
			if (hear_relay(egress))
				return;
		}
	}
	if (egress->relay.socket >= 0)
		kill(egress->relay.pid, SIGKILL);
}

bool egress_narrow(struct run *run, struct control_message *request, int connection)
{
	__attribute__((cleanup(policy_free))) struct policy trial = { 0 };
	struct reader reader = reader_of(request->payload.data, request->payload.length);
	const char *list = reader_string(&reader);

	if (reader_finish(&reader) < 0 || narrowing_set(&trial, list) < 0)
		return false;
	audit_narrowing(connection, list);
	narrow_relay(&run->egress, &request->payload);
	free(run->egress.narrowing);
	run->egress.narrowing = xstrdup(list);
	(void)control_send(connection, CONTROL_DONE, NULL, NULL, 0);
	return false;
}

bool egress_tally(struct egress *egress)
{
	const int64_t deadline = monotonic_ns() + TALLY_PATIENCE_NS;
	struct pollfd slot = { .fd = egress->relay.socket, .events = POLLIN };

	if (slot.fd < 0) {
		egress->connections_open = 0;
		return true;
	}
	if (trunk_send(slot.fd, TRUNK_TALLY, NULL, -1, MSG_DONTWAIT) < 0)
		return false;
	egress->tallies_due++;
	while (egress->tallies_due && egress->relay.socket >= 0 &&
	       poll_until(&slot, 1, deadline) > 0)
		(void)hear_relay(egress);
	return egress->tallies_due == 0;
}

void egress_step(struct egress *egress, const struct pollfd slots[EGRESS_SLOTS])
{
	enum net_answer answer;
	uint32_t number;

	if (slots[1].revents && prompt_read(&egress->prompt, &number, &answer))
		(void)approvals_send_answer(egress->relay.socket, number, answer);
	if (slots[0].revents && egress->relay.socket >= 0)
		(void)hear_relay(egress);
	prompt_show_next(&egress->prompt);
}

int egress_finish(struct run *run, struct buf *why)
{
	struct egress *egress = &run->egress;
	const struct outcome *outcome = &run->outcome;
	const bool died = egress->relay.pid > 0 && egress->relay.socket < 0;
	const bool hurried = outcome_limit(outcome) || outcome_signal(outcome);

	if (egress->listener >= 0)
		state_release(egress->folder, egress->token, egress->claim);
	close_fd(&egress->listener);
	close_fd(&egress->folder);
	close_fd(&egress->sentry_end);
	prompt_close(&egress->prompt);

	const int status = child_finish_alone(&egress->relay, !outcome->reported ? 0
							      : hurried          ? GRACE_NS
										 : DRAIN_NS);

	if (!died)
		return 0;
	return explain(why, -EIO,
		       "the relay %s %d, and left the sandbox without a network; unless you ended "
		       "it, report this as a bug",
		       WIFSIGNALED(status) ? "died of signal" : "exited with status",
		       WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

void egress_mention_denial(const struct run *run)
{
	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	autobuf struct buf line = { 0 };
	char text[DESTINATION_TEXT_SIZE];
	struct destination to;

	if (!run->outcome.command.first_denied[0] || run->options->quiet ||
	    !isatty(STDERR_FILENO) ||
	    destination_parse(run->outcome.command.first_denied, &to) < 0 ||
	    net_build_policy(&run->options->net, &policy, &line) < 0)
		return;
	/* Programs that look up a name in passing do well without it. */
	if (!net_grants_egress(&run->options->net) && (!to.at.port || to.at.port == DNS_PORT)) {
		if (outcome_exit_status(&run->outcome) == 0)
			return;
		buf_printf(&line,
			   "denied a name look-up (the network is closed; add --allow-net %s)",
			   to.name[0] ? to.name : "HOST");
		complain(line.data);
		return;
	}
	policy_pin(&policy, &to);

	struct decision decision = policy_decide(&policy, &to, false);

	if (decision.ground == GROUND_ASK)
		decision.ground = GROUND_NO_RULE;
	buf_printf(&line, "denied %s", destination_format(&to, text));
	if (decision_allows(decision)) {
		buf_printf(&line, "; a name rule allows neither QUIC, nor another site's name in a "
				  "connection, nor malformed TLS or HTTP");
	} else {
		buf_printf(&line, " (");
		decision_describe(decision, &to, &line);
		buf_printf(&line, ")");
	}
	complain(line.data);
}
