/* What restored processes see, without a restore: under the sentries of test/aliased. */
#include "test/e2e/harness.h"

#include "platform/alias.h"

#define ALIASED_WITH(...) WORDS(guest_program(ALIASED_RUNSBX), __VA_ARGS__)

/* Without this, the `aliased` mode could pass and show nothing. */
Test(aliased, ids_are_not_the_hosts)
{
	const struct process *shell = RUN(.argv = ALIASED_WITH("--", "sh", "-c", "echo $$ $PPID"));
	char *rest;

	assert_status(shell, 0);
	cr_assert_geq(strtol(shell->out.data, &rest, 10), HOST_PID_LIMIT);
	cr_assert_geq(strtol(rest, NULL, 10), HOST_PID_LIMIT);
}

Test(aliased, clocks_are_shifted)
{
	for (const char *const *platform = WORDS("auto", "ptrace"); *platform; platform++)
		assert_output(RUN(.argv = WORDS(guest_program(SHIFTED_RUNSBX), "--platform",
						*platform, "--", guest_program("shifted_clocks"))),
			      "done\n");
}
