/* The tool show_diff, which is `runsbx diff`. That runs on the host, so it gets no model's word. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tools/mcp/sandbox.h"
#include "tools/mcp/tool.h"
#include "tools/runsbx/message.h"

#define CHUNK_BYTES 65536
/* Longer than any line of the list. The rest of a patch's line is passed on in pieces. */
#define MAX_LINE_BYTES 32768

enum {
	DIFF_PATCH,
	DIFF_PATH
};

static pid_t spawn(const struct strlist *words, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	pid_t pid = 0;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);

	int err =
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	for (int fd = STDOUT_FILENO; err == 0 && fd <= STDERR_FILENO; fd++)
		err = posix_spawn_file_actions_adddup2(&actions, output, fd);
	if (err == 0)
		err = posix_spawn(&pid, words->items[0], &actions, &attributes, words->items,
				  environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return err ? -err : pid;
}

/* Picks the lines of the list, or the files of the patch, whose names hold `wanted`. */
struct sieve {
	const char *wanted;
	bool patch, passing;
	struct buf line;
	struct clip clip;
};

static void sieve_free(struct sieve *sieve)
{
	buf_free(&sieve->line);
	clip_free(&sieve->clip);
}

static void end_line(struct sieve *sieve)
{
	const char *line = sieve->line.data;

	if (!sieve->patch || skip_prefix(line, "diff --git "))
		sieve->passing = strstr(line, sieve->wanted);
	if (sieve->passing || skip_prefix(line, "runsbx: "))
		clip_add(&sieve->clip, line, sieve->line.length);
	buf_truncate(&sieve->line, 0);
}

static void sift(struct sieve *sieve, const char *data, size_t size)
{
	for (const char *end = data + size; data < end;) {
		const char *newline = memchr(data, '\n', (size_t)(end - data));
		const char *next = newline ? newline + 1 : end;

		buf_append(&sieve->line, data, (size_t)(next - data));
		if (newline || sieve->line.length > MAX_LINE_BYTES)
			end_line(sieve);
		data = next;
	}
}

static int read_output(const struct agent_call *call, int fd, struct sieve *sieve, struct buf *why)
{
	const int64_t deadline = agent_deadline(call);
	struct pollfd slot = { .fd = fd, .events = POLLIN };
	char chunk[CHUNK_BYTES];

	for (;;) {
		const int err = agent_poll(call, &slot, 1, deadline);
		const ssize_t got = err < 0 ? err : check_long(read(fd, chunk, sizeof(chunk)));

		if (got <= 0)
			return got < 0 ? agent_explain(why, (int)got) : 0;
		sift(sieve, chunk, (size_t)got);
	}
}

static int show_diff(const struct agent_call *call, const struct argument *arguments,
		     struct content *content, struct buf *why)
{
	__attribute__((cleanup(sieve_free))) struct sieve sieve = {
		.wanted = arguments[DIFF_PATH].text ?: "",
		.patch = arguments[DIFF_PATCH].on,
		.passing = !arguments[DIFF_PATH].text,
	};
	autolist struct strlist words = { 0 };
	int ends[2], status = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return explain(why, last_error(), "cannot make a pipe: %m");
	sandbox_diff_command(&words, sieve.patch);
	strlist_add(&words, NULL);

	autoclose int output = ends[0];
	const pid_t pid = spawn(&words, ends[1]);
	close(ends[1]);
	if (pid < 0)
		return explain(why, pid, "cannot start runsbx diff: %s", strerror(-pid));

	const int err = read_output(call, output, &sieve, why);
	if (err < 0)
		kill(pid, SIGKILL);
	(void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	content_add_clip(content, NULL, &sieve.clip);
	content->failed = status != 0;
	if (status == 0 && sieve.clip.length == 0)
		content_note(content, "no changes");
	return err;
}

const struct tool show_diff_tool = {
	.name = "show_diff",
	.title = "Show the changes",
	.description =
		"Shows how the sandbox's files differ from those that it started with: a line for each "
		"path that was added (A), modified (M) or deleted (D). Folders that the user shares "
		"with the sandbox are not included. Of more than " TEXT_OF(MAX_CLIP_BYTES)
		" bytes, only the start and the end are returned.",
	.parameters = {
		[DIFF_PATCH] = { "patch",
				 "Show a unified diff of the files under the working folder instead.",
				 PARAMETER_BOOLEAN },
		[DIFF_PATH] = { "match", "Show only the paths that contain this text.",
				PARAMETER_STRING },
	},
	.read_only = true,
	.run = show_diff,
};
