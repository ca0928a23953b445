/* Starts a command, and becomes its keeper. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "tools/inside/entry.h"
#include "tools/inside/keeper.h"
#include "tools/inside/operations.h"
#include "tools/inside/reply.h"
#include "tools/inside/socket.h"
#include "tools/inside/user.h"

enum {
	FLAGS,
	COLUMNS,
	ROWS,
	TIMEOUT_MS,
	TAG,
	FOLDER,
	NAME_COUNT,
	NAMES
};

struct launch {
	char **arguments, **words;
	uint32_t flags, name_count;
	posix_spawn_file_actions_t actions;
	int childs_ends[3];
};

static int add_pipe(struct launch *launch, int stream)
{
	const bool is_input = stream == STDIN_FILENO;
	int ends[2];

	must(pipe2(ends, O_CLOEXEC), "make", "a pipe");
	launch->childs_ends[stream] = ends[!is_input];
	posix_spawn_file_actions_adddup2(&launch->actions, ends[!is_input], stream);
	must(fcntl(ends[is_input], F_SETFL, O_NONBLOCK), "make", "a pipe");
	return ends[is_input];
}

static void add_pipes(struct launch *launch, struct command *command)
{
	if (launch->flags & WIRE_WITH_INPUT)
		command->input = add_pipe(launch, STDIN_FILENO);
	else
		posix_spawn_file_actions_addopen(&launch->actions, STDIN_FILENO, "/dev/null",
						 O_RDONLY, 0);
	command->outputs[0] = add_pipe(launch, STDOUT_FILENO);
	command->outputs[1] = add_pipe(launch, STDERR_FILENO);
}

/* The leader of a new session gets the first terminal that it opens. */
static void add_terminal(struct launch *launch, struct command *command)
{
	const struct winsize size = {
		.ws_col = (uint16_t)number_argument(launch->arguments[COLUMNS]),
		.ws_row = (uint16_t)number_argument(launch->arguments[ROWS]),
	};
	const int master = (int)must(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC),
				     "open", "a terminal");
	char name[64];
	struct termios modes;

	if (unlockpt(master) < 0 || ptsname_r(master, name, sizeof(name)) != 0 ||
	    ioctl(master, TIOCSWINSZ, &size) < 0 || tcgetattr(master, &modes) < 0)
		fail(last_error(), "set up", "a terminal");
	/* So that a backspace takes back a whole character. */
	modes.c_iflag |= IUTF8;
	(void)tcsetattr(master, TCSANOW, &modes);
	posix_spawn_file_actions_addopen(&launch->actions, STDIN_FILENO, name, O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&launch->actions, STDIN_FILENO, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&launch->actions, STDIN_FILENO, STDERR_FILENO);
	command->terminal = true;
	command->outputs[0] = master;
	command->input = (int)must(fcntl(master, F_DUPFD_CLOEXEC, 0), "open", "a terminal");
}

static pid_t spawn(struct launch *launch)
{
	posix_spawnattr_t attributes;
	sigset_t signals;
	pid_t pid;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);

	const int err = posix_spawnp(&pid, launch->words[0], &launch->actions, &attributes,
				     launch->words, environ);
	if (err != 0)
		fail(-err, "run", launch->words[0]);
	for (size_t i = 0; i < ARRAY_SIZE(launch->childs_ends); i++)
		close_fd(&launch->childs_ends[i]);
	return pid;
}

static void describe(const struct launch *launch, struct command *command)
{
	struct buf *out = &command->description;
	const size_t start = wire_begin(out, WIRE_PROCESS);

	buf_put_u32(out, (uint32_t)command->pid);
	buf_put_string(out, launch->arguments[TAG]);
	buf_put_string(out, launch->arguments[FOLDER]);
	buf_put_u32(out, launch->name_count);
	for (char **name = launch->arguments + NAMES; name < launch->words; name++) {
		buf_printf(out, "%s=", *name);
		buf_put_string(out, getenv(*name) ?: "");
	}
	for (char **word = launch->words; *word; word++)
		buf_put_string(out, *word);
	wire_end(out, start);
}

static void read_arguments(char **arguments, struct launch *launch)
{
	*launch = (struct launch){
		.arguments = arguments,
		.words = arguments + NAMES,
		.flags = number_argument(arguments[FLAGS]),
		.name_count = number_argument(arguments[NAME_COUNT]),
		.childs_ends = { -1, -1, -1 },
	};
	for (uint32_t i = 0; i < launch->name_count && *launch->words; i++)
		launch->words++;
	if (!*launch->words)
		refuse(-EINVAL, "there is no command to run");
	posix_spawn_file_actions_init(&launch->actions);
}

void operation_start(char **arguments)
{
	const int64_t timeout = number_argument(arguments[TIMEOUT_MS]) * NS_PER_MS;
	struct command command = { .input = -1, .outputs = { -1, -1 } };
	struct launch launch;

	read_arguments(arguments, &launch);
	if (arguments[FOLDER][0]) {
		autofree char *folder = resolve_path(arguments[FOLDER]);

		must(chdir(folder), "enter", folder);
	}
	user_set_variables(arguments + NAMES, launch.name_count);
	go_into_background();
	if (launch.flags & WIRE_WITH_TERMINAL)
		add_terminal(&launch, &command);
	else
		add_pipes(&launch, &command);

	const int from_caller =
		(int)must(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "keep", "a pipe");
	const int to_caller = (int)must(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "keep", "a pipe");
	command.pid = spawn(&launch);
	command.deadline = timeout ? monotonic_ns() + timeout : INT64_MAX;

	autofree char *name = xasprintf("%d", command.pid);
	const int listener = keeper_listen(WIRE_PROCESS_SOCKET, name);
	if (listener < 0) {
		kill(-command.pid, SIGKILL);
		fail(listener, "listen for", "the command's requests");
	}
	describe(&launch, &command);
	let_go_of_caller();
	keep(&command, listener, from_caller, to_caller);
}
