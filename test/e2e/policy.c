/* --policy, and variables by pattern. The format's corners are in test/unit/policy_file.c. */
#include "test/e2e/harness.h"

#include <sys/stat.h>

static const char *folder_with(const char *name, const char *text)
{
	const char *folder = scratch_folder(USER_CALLER);

	cr_assert(mkdir(path_in(folder, "out"), 0755) == 0);
	write_file(path_in(folder, name), text, 0644);
	return folder;
}

Test(policy, version_1)
{
	const char *folder = folder_with("key.pem", ""), *home = folder_with("notes", "");
	const char *script =
		"echo \"$GREETING|$QUOTED|$PRICE|$JOB_ID|$JOB_TOKEN\"; touch out/made; "
		"cat key.pem 2>&- || cat ~/notes 2>&- || touch x 2>&- || echo refused";

	assert_output(
		RUN(.argv = RUNSBX_WITH("--policy", staged("source/test/e2e/policy-v1.policy"),
					"--", "sh", "-c", script),
		    .env = WORDS("JOB_ID=7", "JOB_TOKEN=x", xasprintf("HOME=%s", home)),
		    .folder = folder),
		"hello world|two\nlines!|$5 #1|7|\nrefused\n");
	cr_assert(path_exists(path_in(folder, "out/made")));
}

Test(policy, later_flags_add_and_override)
{
	const char *folder = folder_with("p", "read-only\nenv = A=1\nenv = B=2\n");

	assert_output(RUN(.argv = RUNSBX_WITH("-eA=0", "--policy", "p", "--write", "-eB=3", "-eC=4",
					      "--", "sh", "-c", "touch x && echo $A$B$C"),
			  .folder = folder),
		      "134\n");
}

Test(policy, another_is_found_beside_it)
{
	const char *folder = folder_with("out/p", "policy = base\nenv = B=2\n");
	const char *const *argv = RUNSBX_WITH("--policy=out/p", "--", "sh", "-c", "echo $A$B");

	write_file(path_in(folder, "out/base"), "env = A=1\nenv = B=1\n", 0644);
	assert_output(RUN(.argv = argv, .folder = folder), "12\n");
	write_file(path_in(folder, "out/base"), "\ntimout = 1\n", 0644);
	assert_complaint(RUN(.argv = argv, .folder = folder), 125,
			 "out/p:1: out/base:2: unknown name timout; the nearest is timeout");
	write_file(path_in(folder, "out/base"), "policy = p\npolicy = p\n", 0644);
	assert_complaint(RUN(.argv = argv, .folder = folder), 125, "none names itself");
	cr_assert(unlink(path_in(folder, "out/base")) == 0);
	assert_complaint(RUN(.argv = argv, .folder = folder), 125, "out/p:1: cannot read out/base");
}

Test(policy, runs_no_command)
{
	const char *folder = folder_with("p", "secret = T=cmd:touch ran@localhost\n");

	assert_complaint(RUN(.argv = RUNSBX_WITH("--policy", "p", "--", "true"), .folder = folder),
			 125, "p:1: a policy cannot run a command");
	cr_assert(!path_exists(path_in(folder, "ran")));
}

Test(policy, reaches_exec_and_outlives_its_file_in_a_fork)
{
	const char *folder = folder_with("p", "hide = private\nenv = A=1\ntimeout = 30\n");
	const char *script =
		"trap '$0 delete --force a b' EXIT; set -e; touch private; "
		"$0 run a --detach --policy p; "
		"$0 exec a --policy p true 2>&1 || echo 'env = B=2' >p; "
		"$0 fork a b --detach; "
		"$0 exec b --policy p -e 'C*R' sh -c 'cat private 2>&- || echo $A$B$CAR'";

	assert_output(
		RUN(.argv = WORDS("sh", "-c", script, RUNSBX), .folder = folder,
		    .env = WORDS("CAR=3", xasprintf("RUNSBX_STATE_DIR=%s/state", folder))),
		"runsbx: exec has no --hide; give it to the run that starts the sandbox\n123\n");
}

Test(policy, variables_by_pattern)
{
	const char *const *env = WORDS("CI_A=1", "CI_B=2", "CI_JOB_TOKEN=3", "CI_MY_TOKEN=4",
				       "XCI_A=5", "V1=6", "VV=7", "TZ=UTC");

	assert_output(
		RUN(.argv = RUNSBX_WITH("-eCI_B=set", "-eCI_*", "-eV[0-9]", "-eNONE_*",
					"-eCI_MY_TOKEN", "--drop-env=*_TOKEN", "--drop-env=TZ",
					"--drop-env=[HP]*", "--", "/usr/bin/env"),
		    .env = env),
		"CI_A=1\nCI_B=set\nCI_MY_TOKEN=4\nV1=6\n");
}

Test(policy, no_pattern_passes_a_secret)
{
	assert_output(RUN(.argv = RUNSBX_WITH("--secret", "MY_KEY@localhost", "-e", "MY_*", "--",
					      "sh", "-c", "echo ${MY_KEY%-*}"),
			  .env = WORDS("MY_KEY=made-up-value")),
		      "runsbx-secret\n");
}
