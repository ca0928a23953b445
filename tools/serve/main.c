/* runsbx-serve: starts the server, and keeps its clock until a signal ends it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tools/runsbx/handover.h"
#include "tools/runsbx/message.h"
#include "tools/serve/connection.h"
#include "tools/serve/depot.h"
#include "tools/serve/listener.h"
#include "tools/serve/log.h"
#include "tools/serve/reaper.h"
#include "tools/serve/sandbox.h"
#include "tools/serve/saver.h"
#include "tools/serve/settings.h"
#include "tools/serve/snapshots.h"
#include "tools/serve/store.h"

#define TICK_NS (250 * NS_PER_MS)

/* A request may hold its socket, one to the sandbox, and a few pipes. */
#define FDS_PER_CONNECTION 8
#define SPARE_FDS 1024

static struct options options;

/* Guests inherit the limit, so it is raised no further than need be. */
static void raise_descriptor_limit(void)
{
	const rlim_t needed = (rlim_t)settings.max_connections * FDS_PER_CONNECTION +
			      settings.max_sandboxes + SPARE_FDS;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
		return;
	limit.rlim_cur = MIN(needed, limit.rlim_max);
	(void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* A socket must not come to be standard error, nor a descriptor of the caller's reach a sandbox. */
static void tidy_descriptors(void)
{
	for (int fd = 0; fd >= 0 && fd < STANDARD_STREAMS;)
		fd = open("/dev/null", O_RDWR);
	closefrom(STANDARD_STREAMS);
}

/*
 * The first process of a container inherits every detached sandbox, and must collect those that
 * end. The server waits for children of its own, so it goes on in a second process.
 */
static void leave_an_init(sigset_t signals)
{
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	const pid_t server = fork();
	if (server < 0)
		fatal("cannot fork: %m; raise the limits that runsbx runs under");
	while (server > 0) {
		const int signal = sigwaitinfo(&signals, NULL);
		int status;

		if (signal > 0 && signal != SIGCHLD)
			kill(server, signal);
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (pid == server)
				_exit(WIFEXITED(status) ? WEXITSTATUS(status)
							: 128 + WTERMSIG(status));
		}
	}
}

/* Under nohup, a hang-up is to stay ignored. */
static void capture_signals(sigset_t *ending)
{
	struct sigaction hangup;

	sigemptyset(ending);
	sigaddset(ending, SIGTERM);
	sigaddset(ending, SIGINT);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(ending, SIGHUP);
	sigprocmask(SIG_BLOCK, ending, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGCHLD, SIG_DFL);
}

static int start(struct buf *url, struct buf *why)
{
	int err = store_open(why);

	raise_descriptor_limit();
	if (err == 0)
		err = listener_open(why);
	if (err == 0)
		err = templates_load(&options, why);
	if (err == 0)
		err = reaper_open(why);
	if (err < 0)
		return err;
	depot_open();
	sandboxes_recover();
	snapshots_recover();
	return listener_start(url, why) ?: reaper_start(why) ?: saver_start(why);
}

static int give_up(const struct buf *why)
{
	complain(why->data);
	return EXIT_RUNSBX_FAILED;
}

static int stop(void)
{
	const bool is_quiet = listener_stop();

	reaper_stop();

	const size_t unsaved = saver_stop();
	const int status = unsaved ? EXIT_RUNSBX_FAILED : EXIT_SUCCESS;
	if (unsaved)
		log_trouble("%zu of the sandboxes could not be saved, and end with this host",
			    unsaved);
	if (!is_quiet)
		_exit(status);
	return status;
}

int main(int argc, char **argv)
{
	autobuf struct buf why = { 0 };
	autobuf struct buf url = { 0 };
	const char *runsbx = NULL;
	sigset_t ending;

	if (handover_accept(argv, &options, &runsbx, &why) < 0 ||
	    settings_load(&options, runsbx, &why) < 0)
		return give_up(&why);
	tidy_descriptors();
	capture_signals(&ending);
	if (getpid() == 1)
		leave_an_init(ending);
	/* These pick their seeds at the first use, which is not safe between threads. */
	json_object_seed(0);
	(void)registry_key("");
	if (start(&url, &why) < 0)
		return give_up(&why);
	/* The only line on standard output. Whoever started the server need not read it. */
	buf_printf(&url, "\n");
	(void)write_waiting(STDOUT_FILENO, &url);
	while (sigtimedwait(&ending, NULL, &(struct timespec){ .tv_nsec = TICK_NS }) < 0)
		connections_cut(monotonic_ns());
	return stop();
}
