/* The ways in which behaviour cases, the model and real programs are run. */
#include "test/e2e/harness.h"

static const char *const unpatched_flags[] = { "--no-fast-path", NULL };
static const char *const ptrace_flags[] = { "--platform", "ptrace", NULL };

/* Root runs each of these a second time, unprivileged. */
static const struct mode platforms[] = {
	{ .name = "native" },
	{ .name = "sandbox", .sandboxed = true },
	{ .name = "unpatched", .sandboxed = true, .flags = unpatched_flags },
	{ .name = "ptrace", .sandboxed = true, .flags = ptrace_flags },
};

static bool is_wanted(const struct mode *mode)
{
	const char *names = getenv("MODES");

	return !names || strstr(xasprintf(",%s,", names), xasprintf(",%s,", mode->name));
}

const struct mode *modes(void)
{
	static struct mode all[2 * ARRAY_SIZE(platforms) + 1];
	struct mode *next = all;

	if (all[0].name)
		return all;
	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++) {
		*next = platforms[i];
		next += is_wanted(next);
		*next = platforms[i];
		next->name = xasprintf("%s-nobody", platforms[i].name);
		next->user = USER_NOBODY;
		next += geteuid() == 0 && is_wanted(next);
	}
	next->name = NULL;
	return all;
}

bool mode_is_root(const struct mode *mode)
{
	return mode->user == USER_CALLER && geteuid() == 0;
}

struct process *run_in_mode(const struct mode *mode, struct command command)
{
	command.user = mode->user;
	if (!command.folder)
		command.folder = scratch_folder(mode->user);
	if (!mode->sandboxed)
		return process_finish(process_start(command));

	const char *before = snapshot(command.folder);
	command.argv = join_words(join_words(WORDS(RUNSBX), mode->flags),
				  join_words(WORDS("--"), command.argv));
	struct process *process = process_finish(process_start(command));
	assert_unchanged(command.folder, before);
	return process;
}
