/* Makes a test of each case of test/guest in each mode that suits it. */
#include "test/e2e/harness.h"

#include <fcntl.h>
#include <spawn.h>

#define EXIT_SKIPPED 77

TEST_BODY(run_case)
{
	const struct mode *mode = current_mode();
	const char *guest = guest_program("guest"), *folder = scratch_folder(mode->user);

	assert_output(RUN(.argv = WORDS(guest, "--prepare"), .folder = folder, .user = mode->user),
		      "");

	const struct process *result = run_in_mode(
		mode, (struct command){ .argv = WORDS(guest, current_id()), .folder = folder });
	/* Left for the end, the trees of all cases would crowd a small temporary folder. */
	remove_tree(AT_FDCWD, folder);
	if (result->status == EXIT_SKIPPED)
		cr_skip_test("%s", result->out.data);
	assert_output(result, "");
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

static bool suits(const struct mode *mode, const char *marks)
{
	if (strstr(marks, "sandbox-only") && !mode->sandboxed)
		return false;
	if (strstr(marks, "unprivileged") && mode_is_root(mode))
		return false;
	/* A caller who is not root still gets the test, and so learns that it was skipped. */
	return !(strstr(marks, "needs-root") && mode->user == USER_NOBODY);
}

void add_behaviour_tests(struct criterion_test_set *set)
{
	char *rest = list_cases();

	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		const char *id = strsep(&line, " ");

		for (const struct mode *mode = modes(); mode->name; mode++) {
			if (suits(mode, line ? line : ""))
				add_test(set, id, mode->name, run_case);
		}
	}
}
