#include "tools/interpreter/interpreter.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Far from those that scripts choose for themselves. */
#define CELLS_FD 240
#define EVENTS_FD 241
#define SOURCE_FD 242

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define EXIT_CANNOT_START 126

struct source {
	const char *language, *text;
};

extern const struct source interpreter_sources[];

static const int their_numbers[INTERPRETER_PIPES] = {
	[PIPE_STDOUT] = STDOUT_FILENO,
	[PIPE_STDERR] = STDERR_FILENO,
	[PIPE_EVENTS] = EVENTS_FD,
	[PIPE_CELLS] = CELLS_FD,
};

static char *find_on_path(const char *name)
{
	autofree char *folders = xstrdup(getenv("PATH") ?: DEFAULT_PATH);
	char *rest = folders;
	struct stat st;

	for (const char *folder; (folder = strsep(&rest, ":"));) {
		autofree char *path = xasprintf("%s/%s", *folder ? folder : ".", name);

		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
			return take_ptr(&path);
	}
	return NULL;
}

int interpreter_init(struct interpreter *interpreter, const struct language *language,
		     const char *folder, struct buf *why)
{
	*interpreter = (struct interpreter){ .language = language, .pipes = { -1, -1, -1, -1 } };
	if ((*folder && chdir(folder) < 0) || !(interpreter->folder = getcwd(NULL, 0))) {
		buf_printf(why, "cannot start a context in '%s': %s; make that folder first",
			   *folder ? folder : ".", strerror(errno));
		return -ENOENT;
	}
	for (const char *const *name = language->programs; *name; name++) {
		interpreter->program = find_on_path(*name);
		if (interpreter->program)
			return 0;
	}
	buf_printf(why,
		   "cannot run %s: the sandbox has no %s on its PATH; use an image that has it",
		   language->name, language->programs[0]);
	return -ENOENT;
}

/* The whole text fits in a pipe that is made large enough. */
static int offer_source(const struct language *language)
{
	const struct source *source = interpreter_sources;
	int ends[2];

	while (!streq(source->language, language->name))
		source++;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	autoclose int reader = ends[0], writer = ends[1];
	const size_t size = strlen(source->text);
	if (fcntl(writer, F_GETPIPE_SZ) < (int)size && fcntl(writer, F_SETPIPE_SZ, (int)size) < 0)
		return last_error();

	const int err = write_all(writer, source->text, size);
	return err < 0 ? err : check(dup2(reader, SOURCE_FD));
}

static int set_up(const struct interpreter *interpreter, const int *theirs, pid_t keeper)
{
	sigset_t none;

	for (int i = 0; i < INTERPRETER_PIPES; i++) {
		if (dup2(theirs[i], their_numbers[i]) < 0)
			return last_error();
	}
	if (setpgid(0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
	    getppid() != keeper)
		return last_error();
	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* The folder may have been made anew. If it is gone, the keeper's old one has to do. */
	if (chdir(interpreter->folder) == 0)
		setenv("PWD", interpreter->folder, true);
	for (const char *const *entry = interpreter->language->defaults; *entry; entry++) {
		const char *equals = strchr(*entry, '=');
		autofree char *name = xasprintf("%.*s", (int)(equals - *entry), *entry);

		setenv(name, equals + 1, false);
	}
	return offer_source(interpreter->language);
}

static _Noreturn void become(const struct interpreter *interpreter, const int *theirs, pid_t keeper)
{
	const struct language *language = interpreter->language;
	const char *argv[ARRAY_SIZE(language->arguments) + 1] = { interpreter->program };
	int err = set_up(interpreter, theirs, keeper);

	memcpy(argv + 1, language->arguments, sizeof(language->arguments));
	if (err >= 0)
		err = check(execv(argv[0], (char *const *)argv));
	dprintf(STDERR_FILENO, "%s: %s\n", argv[0], strerror(-err));
	_exit(EXIT_CANNOT_START);
}

static void close_all(int *fds)
{
	for (int i = 0; i < INTERPRETER_PIPES; i++)
		close_fd(&fds[i]);
}

static int open_pipes(int *ours, int *theirs)
{
	for (int i = 0; i < INTERPRETER_PIPES; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return last_error();
		ours[i] = ends[i == PIPE_CELLS];
		theirs[i] = ends[i != PIPE_CELLS];
		if (fcntl(ours[i], F_SETFL, O_NONBLOCK) < 0)
			return last_error();
	}
	return 0;
}

int interpreter_start(struct interpreter *interpreter)
{
	int theirs[INTERPRETER_PIPES] = { -1, -1, -1, -1 };
	const pid_t keeper = getpid();
	const int err = open_pipes(interpreter->pipes, theirs);
	const pid_t pid = err < 0 ? err : check(fork());

	if (pid == 0)
		become(interpreter, theirs, keeper);
	close_all(theirs);
	if (pid < 0) {
		close_all(interpreter->pipes);
		return pid;
	}
	interpreter->pid = pid;
	return 0;
}

void interpreter_interrupt(struct interpreter *interpreter)
{
	kill(-interpreter->pid, SIGINT);
	if (interpreter->language->wants_interrupt_frame && interpreter->unsent.length == 0)
		frame_put_text(&interpreter->unsent, FRAME_INTERRUPT, "");
}

bool interpreter_has_ended(const struct interpreter *interpreter)
{
	siginfo_t info = { 0 };

	/* It stays a zombie, so that the id of its group is not given to another. */
	return interpreter->pid &&
	       waitid(P_PID, (id_t)interpreter->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       info.si_pid != 0;
}

int interpreter_stop(struct interpreter *interpreter)
{
	int status = 0;

	if (!interpreter->pid)
		return 0;
	kill(-interpreter->pid, SIGKILL);
	kill(interpreter->pid, SIGKILL);
	(void)TEMP_FAILURE_RETRY(waitpid(interpreter->pid, &status, 0));
	interpreter->pid = 0;
	close_all(interpreter->pipes);
	frames_free(&interpreter->events);
	buf_free(&interpreter->unsent);
	return status;
}
