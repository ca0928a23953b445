/* The sentry: one for each sandbox, started by runsbx, and driven by sentry/control.h. */
#include "net/egress.h"
#include "platform/procfs.h"
#include "sentry/audit.h"
#include "sentry/checkpoint/restore.h"
#include "sentry/checkpoint/save.h"
#include "sentry/dispatch.h"
#include "sentry/explain.h"
#include "sentry/files.h"
#include "sentry/jobs.h"
#include "sentry/launch.h"
#include "sentry/requests.h"
#include "sentry/sandbox.h"

#include <signal.h>
#include <sys/prctl.h>

static struct control_message configuration;
static struct sandbox_config config;
static bool started;

static _Noreturn void bad_message(void)
{
	sandbox_fail(EXIT_RUNSBX_FAILED,
		     "the sentry does not understand runsbx; install both from one build");
}

static void configure(struct control_message *message)
{
	if (configuration.type)
		bad_message();
	/* Kept, since the configuration's strings point into it. */
	configuration.type = message->type;
	configuration.payload = message->payload;
	message->payload = (struct buf){ 0 };
	if (control_decode_config(&configuration.payload, &config) < 0)
		bad_message();
	if (!config.no_fast_path)
		fast_path_enable();
	if (config.named || config.outlives_command)
		sandbox_outlive_guests();
}

static void start(const struct control_message *message)
{
	struct command_spec spec;

	if (!configuration.type || started ||
	    control_decode_command(&message->payload, &spec) < 0 ||
	    spec.fd_count != message->fd_count || (!spec.argv[0] && !config.named))
		bad_message();

	started = true;
	launch(&config, &spec, message->fds);
	command_spec_free(&spec);
}

static _Noreturn void explain(const struct control_message *message)
{
	struct reader reader = reader_of(message->payload.data, message->payload.length);
	const char *path = reader_string(&reader);

	if (!configuration.type || started || reader_finish(&reader) < 0)
		bad_message();
	explain_path(&config, path);
}

static void forward_signal(const struct control_message *message)
{
	struct signal_request request;

	if (!started || control_decode_signal(&message->payload, &request) < 0)
		bad_message();
	jobs_signal(&request);
}

static void join_relay(struct control_message *message)
{
	struct reader reader = reader_of(message->payload.data, message->payload.length);
	const bool outward = reader_u32(&reader), host_loopback = reader_u32(&reader);

	if (reader_finish(&reader) < 0 || message->fd_count != 1 ||
	    egress_start(take_fd(&message->fds[0]), outward, host_loopback) < 0)
		bad_message();
}

static void expect_state(struct control_message *message)
{
	struct reader reader = reader_of(message->payload.data, message->payload.length);
	const uint32_t flags = reader_u32(&reader);

	if (reader_finish(&reader) < 0 || message->fd_count != 1 || started || !config.named)
		bad_message();
	restore_expect(take_fd(&message->fds[0]), flags);
}

static void terminate(void)
{
	save_abandon();
	jobs_terminate();
}

static int receive(struct control_message *message)
{
	requests_reserve(false);

	const int err = control_receive(CONTROL_FD, message);
	if (config.named)
		requests_reserve(true);
	return err;
}

static void on_control(struct watch *watch, uint32_t events)
{
	static struct control_message message;
	int err;

	while ((err = receive(&message)) == 0) {
		if (message.type == CONTROL_CONFIGURE)
			configure(&message);
		else if (message.type == CONTROL_RELAY)
			join_relay(&message);
		else if (message.type == CONTROL_START)
			start(&message);
		else if (message.type == CONTROL_EXPLAIN)
			explain(&message);
		else if (message.type == CONTROL_SIGNAL)
			forward_signal(&message);
		else if (message.type == CONTROL_CONNECT && message.fd_count == 1)
			requests_accept(take_fd(&message.fds[0]));
		else if (message.type == CONTROL_LAYER && message.fd_count == 1 && !started)
			files_expect_layer(take_fd(&message.fds[0]));
		else if (message.type == CONTROL_AUDIT && message.fd_count == 1 && !started)
			audit_start(take_fd(&message.fds[0]));
		else if (message.type == CONTROL_RESTORE)
			expect_state(&message);
		else if (message.type == CONTROL_KILL)
			jobs_kill();
		else if (message.type == CONTROL_TERMINATE)
			terminate();
		else
			bad_message();
		control_message_reset(&message);
	}
	if (err != -EAGAIN)
		sandbox_finish(SIGKILL, LIMIT_NONE);
}

int main(void)
{
	static struct watch control = { .fd = CONTROL_FD, .ready = on_control };

	if (fcntl(CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0)
		fatal("this program is started by runsbx; run that instead");
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	if (procfs_init() < 0)
		sandbox_fail(
			EXIT_RUNSBX_FAILED,
			"/proc does not show this process; mount this PID namespace's proc there");

	int err = chdir("/") < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? last_error() : 0;
	if (err == 0)
		err = dispatch_init();
	if (err == 0)
		err = watch_start(&control, EPOLLIN);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "the sentry cannot start (%s); allow prctl, signalfd and epoll",
			     strerror(-err));
	for (;;)
		loop_turn();
}
