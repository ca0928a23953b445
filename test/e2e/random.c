/* Runs the guest of test/stress/random, a seed a sandbox, so that each exit checks for leaks. */
#include "test/e2e/stress.h"

#define EXIT_NO_JAIL 77
#define SECONDS_A_SEED 10
#define HANG_S 60

/* The sandbox's user owns all of it, so nothing but the sandbox protects `tree`. */
static const char *const prepare =
	"set -e; for top in tree share mounted; do mkdir -p $top/dir; (cd $top;"
	"  echo text >file; echo text >dir/file; ln file dir/b; mkfifo fifo; ln -s dir link;"
	"  ln -s loop loop; cp /bin/true program; echo '#!program x' >script; chmod +x script);"
	"done; mv mounted tree; mkdir tree/hidden tree/share; echo text >tree/hidden/file";

static void assert_share_is_tame(const char *folder, enum user user)
{
	const char *script = "chmod -R u+rX share && find share -type b -o -type c -o"
			     " ! -type d -perm /6000";

	assert_output(RUN(.argv = WORDS("sh", "-c", script), .folder = folder, .user = user), "");
}

static void count_calls(const struct process *run)
{
	char *rest = run->out.data;
	unsigned long calls = strtoul(rest, &rest, 10), successes = strtoul(rest, &rest, 10);

	cr_assert(successes > calls / 20 && successes < calls && run->err.length == 0,
		  "calls should both fail and succeed, in silence: %s", process_describe(run));
	stress_count("calls", calls);
	stress_count("succeeded", successes);
	stress_count("workers", strtoul(rest, NULL, 10));
	stress_count("sandboxes", 1);
}

static void run_seed(const char *platform, int seed, int seconds)
{
	enum user user = geteuid() == 0 ? USER_NOBODY : USER_CALLER;
	const char *folder = scratch_folder(user), *tree = path_in(folder, "tree");
	const char *const *sandbox = RUNSBX_WITH(
		"--platform", platform, "--workdir", tree, "--user", seed % 2 ? "0" : "1000", "-e",
		"RUNSBX_TEST_JAIL", "--hide", path_in(tree, "hidden"), "--mount",
		xasprintf("type=bind,source=%s/share,destination=%s/share", folder, tree),
		"--mount",
		xasprintf("type=bind,source=%s/mounted,destination=%s/mounted,readonly", tree,
			  tree),
		"--");
	const char *const *guest = WORDS(guest_program("random-calls"), xasprintf("%d", seed),
					 xasprintf("%d", seconds * 1000));

	assert_output(RUN(.argv = WORDS("sh", "-c", prepare), .folder = folder, .user = user), "");
	const char *before = snapshot(tree);
	const struct process *run = RUN(.argv = join_words(WORDS(guest_program("jail"),
								 xasprintf("%d", seconds + HANG_S)),
							   join_words(sandbox, guest)),
					.folder = folder, .deadline_s = seconds + 2 * HANG_S);
	if (run->status == EXIT_NO_JAIL)
		cr_skip_test("%s", run->err.data);
	assert_status(run, 0);
	assert_unchanged(tree, before);
	assert_share_is_tame(folder, user);
	count_calls(run);
}

PLATFORM_TEST(random, calls)
{
	int seconds = stress_setting("STRESS_SECONDS", 4), seed = stress_setting("STRESS_SEED", 1);
	/* Two seeds at least, since odd ones run as a virtual root. */
	int each = MAX(1, MIN(seconds / 2, SECONDS_A_SEED));

	for (int spent = 0; spent < seconds; spent += each)
		run_seed(platform, seed++, each);
}
