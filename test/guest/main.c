/* The guest program: lists the cases, prepares their tree, or runs one of them. */
#include "test/guest/guest.h"
#include "test/guest/warm.h"

#include <libgen.h>

#define NEW_SUFFIX "-new"

static struct guest_case *cases;
static char *program_folder;

void guest_register(struct guest_case *test)
{
	test->next = cases;
	cases = test;
}

const char *program_path(const char *name)
{
	return xasprintf("%s/%s", program_folder, name);
}

static void list_case(const struct guest_case *test, const char *suffix)
{
	printf("%s%s%s%s%s\n", test->id, suffix, test->needs_root ? " needs-root" : "",
	       test->unprivileged ? " unprivileged" : "",
	       test->sandbox_only ? " sandbox-only" : "");
}

static void list_cases(void)
{
	for (const struct guest_case *test = cases; test; test = test->next) {
		list_case(test, "");
		if (test->both_trees)
			list_case(test, NEW_SUFFIX);
	}
}

static void run(const struct guest_case *test, bool new_tree)
{
	if (test->needs_root && geteuid() != 0)
		SKIP("it needs root");
	if (test->unprivileged && geteuid() == 0)
		SKIP("it needs a user other than root");
	/* Cases delete and overwrite what they find, so they must not start just anywhere. */
	if (!streq(link_target("dangling"), "missing"))
		FAIL("this folder holds no prepared tree; run `guest --prepare` in an empty one");
	if (new_tree) {
		EXPECT_OK(mkdir("fresh", 0755));
		EXPECT_OK(chdir("fresh"));
		fixture_make();
	}
	warm_fast_path();
	test->run();
}

static void run_named(const char *id)
{
	for (const struct guest_case *test = cases; test; test = test->next) {
		const char *suffix = skip_prefix(id, test->id);

		if (suffix && (!*suffix || (test->both_trees && streq(suffix, NEW_SUFFIX)))) {
			run(test, *suffix);
			return;
		}
	}
	FAIL("there is no case %s; see `guest --list`", id);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		(void)fputs("usage: PATH/guest --list | --prepare | AREA/CASE\n", stderr);
		return 2;
	}
	program_folder = realpath(argv[0], NULL);
	EXPECT(program_folder);
	program_folder = dirname(program_folder);
	umask(022);

	if (streq(argv[1], "--list"))
		list_cases();
	else if (streq(argv[1], "--prepare"))
		fixture_make();
	else
		run_named(argv[1]);
	return 0;
}
