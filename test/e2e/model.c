/* Random file operations must go the same way in the overlay as in a real folder. */
#include "test/e2e/harness.h"

#define SEED_COUNT 24
#define STEPS "2500"

TEST_BODY(compare_with_linux)
{
	const struct mode *mode = current_mode();
	const char *seed = skip_prefix(current_id(), "model/seed_");
	const char *model = guest_program("model"), *folder = scratch_folder(mode->user);
	struct command run = { .argv = WORDS(model, "run", seed, STEPS),
			       .folder = folder,
			       .user = mode->user };

	assert_status(
		RUN(.argv = WORDS(model, "prepare", seed), .folder = folder, .user = mode->user),
		0);

	/* The sandbox leaves the tree as it is, so Linux can then start from the very same one. */
	const struct process *sandboxed = run_in_mode(mode, run);
	const struct process *native = process_finish(process_start(run));
	assert_status(native, 0);
	cr_assert(sandboxed->err.length == 0, "%s", process_describe(sandboxed));
	assert_same_lines(native->out.data, sandboxed->out.data,
			  xasprintf("with seed %s the sandbox differs from Linux", seed));
	assert_status(sandboxed, 0);
}

void add_model_tests(struct criterion_test_set *set)
{
	const char *wanted = getenv("MODEL_SEEDS");
	int count = wanted ? parse_index(wanted) : SEED_COUNT;

	if (count < 0)
		fatal("MODEL_SEEDS must be a number");
	for (int seed = 1; seed <= count; seed++) {
		for (const struct mode *mode = modes(); mode->name; mode++) {
			if (mode->sandboxed)
				add_test(set, xasprintf("model/seed_%d", seed), mode->name,
					 compare_with_linux);
		}
	}
}
