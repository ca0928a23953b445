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
	{ .name = "aliased",
	  .sandboxed = true,
	  .runsbx = ALIASED_RUNSBX,
	  .areas = "affinity,boundary,ipc,lock,msg,netlink,other_process,owner,pid,proc,proc_fd,"
		   "proc_system,process,ptrace,pty,repeat,sem,shm,signal,unix" },
	{ .name = "aliased-ptrace",
	  .sandboxed = true,
	  .runsbx = ALIASED_RUNSBX,
	  .flags = ptrace_flags,
	  .areas = "owner,pid" },
};

static bool is_listed(const char *list, const char *name)
{
	return strstr(xasprintf(",%s,", list), xasprintf(",%s,", name));
}

static bool is_wanted(const struct mode *mode, const char *area)
{
	const char *names = getenv("MODES");

	if (names)
		return is_listed(names, mode->name);
	/* In the other modes too, the sentry serves the first question about each file. */
	if (mode->flags == unpatched_flags && mode->user == USER_NOBODY)
		return false;
	return !mode->areas || (area && mode->user == USER_CALLER && is_listed(mode->areas, area));
}

const struct mode *modes_for(const char *area)
{
	struct mode *all = xcalloc(2 * ARRAY_SIZE(platforms) + 1, sizeof(*all)), *next = all;

	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++) {
		*next = platforms[i];
		next += is_wanted(next, area);
		*next = platforms[i];
		next->name = xasprintf("%s-nobody", platforms[i].name);
		next->user = USER_NOBODY;
		next += geteuid() == 0 && is_wanted(next, area);
	}
	next->name = NULL;
	return all;
}

const struct mode *modes(void)
{
	return modes_for(NULL);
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
	const char *runsbx = mode->runsbx ? guest_program(mode->runsbx) : RUNSBX;
	command.argv = join_words(join_words(WORDS(runsbx), mode->flags),
				  join_words(WORDS("--"), command.argv));
	struct process *process = process_finish(process_start(command));
	assert_unchanged(command.folder, before);
	return process;
}
