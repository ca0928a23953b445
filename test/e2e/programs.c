/* Real programs: each script in test/programs checks its own results, and runs in every mode. */
#include "test/e2e/harness.h"

#include <glob.h>

#define SCRIPTS "test/programs/"
#define DEADLINE_S 600

static struct command script_command(void)
{
	const char *name = skip_prefix(current_id(), "programs/");
	const char *script = xasprintf("%s/" SCRIPTS "%s.sh", staged("source"), name);

	return (struct command){ .argv = join_words(WORDS("bash", script), NULL),
				 .deadline_s = DEADLINE_S };
}

/* A script's last word shows that it ran to its end. */
TEST_BODY(run_script)
{
	assert_output(run_in_mode(current_mode(), script_command()), "done\n");
}

TEST_BODY(run_script_in_container)
{
	struct command command = script_command();

	command.argv = join_words(RUNSBX_WITH("--"), command.argv);
	assert_output(run_in_container(command), "done\n");
}

static void add_script(struct criterion_test_set *set, const char *name)
{
	const char *id = xasprintf("programs/%.*s", (int)strcspn(name, "."), name);
	/* It takes long, so it runs in one mode alone: the container's, which needs root, or this.
	 */
	bool once = streq(name, "self_build.sh");

	for (const struct mode *mode = modes(); mode->name; mode++) {
		if (!once || (geteuid() != 0 && streq(mode->name, "sandbox")))
			add_test(set, id, mode->name, run_script);
	}
	add_test(set, id, "container", run_script_in_container);
}

void add_program_tests(struct criterion_test_set *set)
{
	glob_t scripts;

	if (glob(SCRIPTS "*.sh", 0, NULL, &scripts) != 0)
		fatal("found no " SCRIPTS "; run the tests from the top of the source tree");
	for (size_t i = 0; i < scripts.gl_pathc; i++)
		add_script(set, skip_prefix(scripts.gl_pathv[i], SCRIPTS));
	globfree(&scripts);
}
