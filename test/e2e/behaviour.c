/* Makes a test of each case of test/guest, which runs it in each mode that suits it. */
#include "test/e2e/harness.h"

#include <fcntl.h>
#include <spawn.h>

#define EXIT_SKIPPED 77

static bool suits(const struct mode *mode, const char *marks)
{
	if (strstr(marks, "sandbox-only") && !mode->sandboxed)
		return false;
	if (strstr(marks, "unprivileged") && mode_is_root(mode))
		return false;
	/* A caller who is not root still gets the test, and so learns that it was skipped. */
	return !(strstr(marks, "needs-root") && mode->user == USER_NOBODY);
}

static const char *prepare_tree(enum user user)
{
	const char *folder = scratch_folder(user);

	assert_output(RUN(.argv = WORDS(guest_program("guest"), "--prepare"), .folder = folder,
			  .user = user),
		      "");
	return folder;
}

/* One test for all modes, since starting a test costs more than most cases do. */
TEST_BODY(run_case)
{
	const char *marks = strchrnul(criterion_current_test->name, '.'),
		   *skipped = "no mode suits";
	/* Sandboxed runs leave a tree as it was, so they share one. */
	const char *images[] = { [USER_CALLER] = NULL, [USER_NOBODY] = NULL };
	bool ran = false;

	for (const struct mode *mode = modes_for(criterion_current_test->category); mode->name;
	     mode++) {
		if (!suits(mode, marks))
			continue;
		if (mode->sandboxed && !images[mode->user])
			images[mode->user] = prepare_tree(mode->user);

		const char *folder =
			mode->sandboxed ? images[mode->user] : prepare_tree(mode->user);
		const struct process *result = run_in_mode(
			mode, (struct command){ .argv = WORDS(guest_program("guest"), current_id()),
						.folder = folder });

		/* Left for the end, the trees of all cases would crowd a small temporary folder. */
		if (!mode->sandboxed)
			remove_tree(AT_FDCWD, folder);
		if (result->status == EXIT_SKIPPED)
			skipped = result->out.data;
		else
			cr_assert(result->status == 0 && !result->out.length && !result->err.length,
				  "in mode %s: %s", mode->name, process_describe(result));
		ran |= result->status != EXIT_SKIPPED;
	}
	for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
		if (images[i])
			remove_tree(AT_FDCWD, images[i]);
	}
	if (!ran)
		cr_skip_test("%s", skipped);
}

/* A line a case: its id, then its marks. */
static char *list_cases(void)
{
	const char *const *argv = WORDS(path_in(build_folder(), "test/bin/guest"), "--list");
	posix_spawn_file_actions_t actions;
	struct buf list = { 0 };
	int fds[2], status;
	pid_t pid;

	if (pipe2(fds, O_CLOEXEC) < 0)
		fatal("pipe: %m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
	if (posix_spawn(&pid, argv[0], &actions, NULL, (char *const *)argv, environ) != 0)
		fatal("cannot run %s; build it with `make guests`", argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	close(fds[1]);
	if (buf_read_all(&list, fds[0], 16 << 20) < 0 || waitpid(pid, &status, 0) < 0 ||
	    status != 0 || list.length == 0)
		fatal("%s lists no cases", argv[0]);
	close(fds[0]);
	return list.data;
}

void add_behaviour_tests(struct criterion_test_set *set)
{
	char *rest = list_cases();

	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		const char *id = strsep(&line, " ");

		add_test(set, id, line, run_case);
	}
}
