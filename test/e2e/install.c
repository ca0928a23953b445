/* runsbx finds its sentry wherever the two are put. */
#include "test/e2e/harness.h"

static void assert_works(const char *runsbx)
{
	assert_output(RUN(.argv = WORDS(runsbx, "--", "echo", "works")), "works\n");
}

static const char *copy_of(const char *const *parts)
{
	const char *folder = path_in(scratch_folder(USER_CALLER), "a copy");

	assert_output(RUN(.argv = WORDS("mkdir", folder)), "");
	assert_output(RUN(.argv = join_words(WORDS("cp", "-Rt", folder), parts)), "");
	return folder;
}

Test(install, copy_of_the_build)
{
	const char *copy = copy_of(WORDS(staged("bin"), staged("libexec")));
	const char *link = path_in(scratch_folder(USER_CALLER), "runsbx");

	assert_works(path_in(copy, "bin/runsbx"));
	cr_assert(symlink(path_in(copy, "bin/runsbx"), link) == 0);
	assert_works(link);
}

Test(install, missing_sentry_is_named)
{
	const char *runsbx = path_in(copy_of(WORDS(staged("bin"))), "bin/runsbx");

	assert_complaint(RUN(.argv = WORDS(runsbx, "--", "true")), 125, "runsbx-sentry");
}

/* -o keeps make from rebuilding what other tests are running. */
static void run_make(const char *target, const char *destdir, const char *prefix)
{
	assert_status(RUN(.argv = WORDS("make", "-C", staged("source"), "-o", "all", target,
					xasprintf("BUILD=%s", build_folder()),
					xasprintf("DESTDIR=%s", destdir),
					xasprintf("PREFIX=%s", prefix))),
		      0);
}

Test(install, under_a_prefix)
{
	const char *prefix = scratch_folder(USER_CALLER);

	run_make("install", "", prefix);
	assert_works(path_in(prefix, "bin/runsbx"));
	run_make("uninstall", "", prefix);
	assert_output(RUN(.argv = WORDS("find", prefix, "!", "-type", "d")), "");
}

Test(install, staged_in_destdir)
{
	const char *destdir = scratch_folder(USER_CALLER), *prefix = scratch_folder(USER_CALLER);
	const char *before = snapshot(prefix);

	run_make("install", destdir, prefix);
	assert_unchanged(prefix, before);
	assert_works(xasprintf("%s%s/bin/runsbx", destdir, prefix));
}
