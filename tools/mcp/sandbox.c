#include "tools/mcp/sandbox.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "tools/agent/exec.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/flags.h"
#include "tools/runsbx/handover.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/run.h"

static struct {
	const struct options *options;
	size_t flags_given; /* the others in options->spelled are ours */
	const char *runsbx;
	char id[sizeof("mcp-01234567")];
	pid_t pid;
	int started; /* a pipe, which gets a byte once it is up */
	int watch;   /* a connection, which is answered when it has ended */
	struct buf ending;
	pthread_mutex_t lock;
} sandbox = { .lock = PTHREAD_MUTEX_INITIALIZER };

const char *sandbox_id(void)
{
	return sandbox.options->sandbox_name ?: sandbox.id;
}

static int check_flags(const struct options *options, struct buf *why)
{
	if (options->review)
		return explain(why, -EINVAL,
			       "mcp has no terminal for --review; use --export-tar FILE, and then "
			       "runsbx diff and apply");
	if (options->passed_fd_count)
		return explain(why, -EINVAL, "mcp starts no command to --pass-fd to; leave it out");
	return 0;
}

static int add_helper_flags(struct options *options, struct buf *why)
{
	const size_t first = options->policy_values.count;
	int err = agent_add_flags(&options->policy_values, why);

	for (size_t i = first; err == 0 && i < options->policy_values.count; i++) {
		const char *value;
		const struct flag *flag = spelled_flag(options->policy_values.items[i], &value);

		err = flag_apply(options, flag, value, why);
	}
	return err;
}

static void announce_start(void)
{
	(void)write_all(sandbox.started, "", 1);
	close_fd(&sandbox.started);
}

/* The guests are gone, and the server's death must not cut the saving of their files short. */
static void outlive_server(void)
{
	(void)prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
}

/* Returns the exit status of the sandbox's runsbx. */
static int lead_sandbox(pid_t server)
{
	autorun struct run run = RUN_INIT(sandbox.options);
	autoclose int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	/* In a session of its own, it hears of a signal to the client's group only once. */
	if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) < 0)
		fatal("cannot start the sandbox: %m; see runsbx doctor");
	close_fd(&null);
	if (getppid() != server)
		return EXIT_RUNSBX_FAILED;
	run.id = sandbox_id();
	run.command = (char *const[]){ NULL };
	run.on_start = announce_start;
	run.on_end = outlive_server;
	return run_sandbox(&run);
}

static int await_exit(void)
{
	int status = 0;

	if (TEMP_FAILURE_RETRY(waitpid(sandbox.pid, &status, 0)) < 0 || !WIFEXITED(status))
		return EXIT_RUNSBX_FAILED;
	return WEXITSTATUS(status);
}

static int start(struct buf *why)
{
	const pid_t server = getpid();
	int ends[2];
	char byte;

	if (pipe2(ends, O_CLOEXEC) < 0 || (sandbox.pid = fork()) < 0)
		return explain(
			why, last_error(),
			"cannot start the sandbox: %m; raise the limits that runsbx runs under");

	autoclose int started = ends[0];
	sandbox.started = ends[1];
	if (sandbox.pid == 0) {
		close_fd(&started);
		exit(lead_sandbox(server));
	}
	close_fd(&sandbox.started);
	if (TEMP_FAILURE_RETRY(read(started, &byte, 1)) != 1)
		return await_exit() ?: EXIT_RUNSBX_FAILED;
	sandbox.watch = client_connect(sandbox_id(), why);
	if (sandbox.watch < 0)
		return sandbox.watch;
	(void)control_send(sandbox.watch, CONTROL_WAIT, NULL, NULL, 0);
	return 0;
}

int sandbox_open(struct options *options, const char *runsbx)
{
	autobuf struct buf why = { 0 };
	uint32_t number = (uint32_t)getpid();

	(void)!getrandom(&number, sizeof(number), 0);
	format_into(sandbox.id, sizeof(sandbox.id), "mcp-%08x", number);
	sandbox.options = options;
	sandbox.flags_given = options->spelled.count;
	sandbox.runsbx = runsbx;

	const int result =
		check_flags(options, &why) ?: add_helper_flags(options, &why) ?: start(&why);
	if (result >= 0)
		return result;
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}

static void look_for_end(void)
{
	automessage struct control_message answer = { 0 };
	struct sandbox_ending ending;

	if (poll(&(struct pollfd){ .fd = sandbox.watch, .events = POLLIN }, 1, 0) <= 0)
		return;
	buf_printf(&sandbox.ending, "the sandbox has ended");
	if (client_receive(sandbox.watch, &answer, monotonic_ns() + NS_PER_SEC) == 0 &&
	    answer.type == CONTROL_ENDED && control_decode_ending(&answer.payload, &ending) == 0 &&
	    ending.text[0])
		buf_printf(&sandbox.ending, " (%s)", ending.text);
	buf_printf(&sandbox.ending, ". No tool works until the user restarts this server.");
	close_fd(&sandbox.watch);
}

int sandbox_check(struct buf *why)
{
	pthread_mutex_lock(&sandbox.lock);
	look_for_end();
	pthread_mutex_unlock(&sandbox.lock);
	/* Once it is there, it does not change. */
	return sandbox.watch < 0 ? explain(why, -EHOSTDOWN, "%s", sandbox.ending.data) : 0;
}

/* Adds a sentence with the values of a flag, and returns whether it has any. */
static bool describe_flag(struct buf *text, const char *name, const char *opening)
{
	const struct strlist *spelled = &sandbox.options->spelled;
	bool found = false;

	for (size_t i = 0; i < sandbox.flags_given; i++) {
		const char *value;

		if (spelled_flag(spelled->items[i], &value) != flag_named(name))
			continue;
		buf_printf(text, "%s ", found ? "," : opening);
		append_escaped(text, value);
		found = true;
	}
	if (found)
		buf_printf(text, ".");
	return found;
}

void sandbox_describe(struct buf *text)
{
	const struct options *options = sandbox.options;

	buf_printf(text,
		   "These tools work in one Linux sandbox, named %s, which keeps its files and "
		   "processes from call to call. It starts with a view of %s. ",
		   sandbox_id(), options->rootfs ? "an image" : "the user's files");
	if (options->config.read_only)
		buf_printf(text, "Its files are read-only.");
	else if (options->export_tar || options->sync_tar)
		buf_printf(text, "Its changes are saved in an archive for the user at the end.");
	else
		buf_printf(text, "Its changes stay in the sandbox, unless the user applies them.");
	describe_flag(text, "share", " Writes do reach the user's files at once under");
	describe_flag(
		text, "mount",
		" Writes reach the user's files in each of these mounts that is not readonly:");
	describe_flag(text, "keep", " Files are copied out to the user at the end from");

	const bool has_rules = describe_flag(text, "allow-net", " It may connect to");
	if (options->net.allow_egress)
		buf_printf(text, " It may connect to public addresses.");
	else if (options->net.ask)
		buf_printf(text, " Other connections wait for the user's approval.");
	else if (!has_rules)
		buf_printf(text, " It has no network but its own localhost.");
}

void sandbox_diff_command(struct strlist *words, bool patch)
{
	const struct options *options = sandbox.options;

	strlist_add(words, xstrdup(sandbox.runsbx));
	strlist_add(words, xstrdup("diff"));
	strlist_add(words, xstrdup(sandbox_id()));
	if (options->rootfs)
		strlist_add(words, xasprintf("--rootfs=%s", options->rootfs));
	if (patch)
		strlist_add(words, xstrdup("--patch"));
	if (patch && options->workdir && (!options->rootfs || options->workdir[0] == '/'))
		strlist_add(words, xasprintf("--only=%s", options->workdir));
}

void sandbox_close_and_exit(void)
{
	sigset_t all;

	/* A second SIGTERM would cut the saving short. Only this thread takes signals. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	kill(sandbox.pid, SIGTERM);
	_exit(await_exit() == EXIT_RUNSBX_FAILED ? EXIT_RUNSBX_FAILED : EXIT_SUCCESS);
}
