/* The ids and clocks that restored processes see, mostly under the sentries of test/aliased. */
#include "test/e2e/named.h"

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

/* Namespaces stand in for two containers on two machines, of which the first has been up longer. */
Test(aliased, restore_meets_its_old_ids_and_an_earlier_clock)
{
	static const char script[] =
		"cat >guest.py <<'END'\n"
		"import os, sys, threading, time\n"
		"pid, then = os.getpid(), time.monotonic()\n"
		"print(pid, flush=True)\n"
		"while not os.path.exists('go'): threading.Event().wait(0.01)\n"
		"born = [os.fork() or os._exit(0) for _ in range(pid)]\n"
		"print(os.getpid() == pid, time.monotonic() > then, pid not in born,\n"
		"      max(born) >> 22, all(os.waitpid(p, 0)[0] == p for p in born))\n"
		"END\n"
		"box() { unshare --pid --fork --kill-child --mount-proc \"$@\"; };"
		"box --time --monotonic 999999 --boottime 999999 sh -ec '"
		"  for i in $(seq 30); do env true; done;"
		"  runsbx run a --detach -- /usr/bin/python3 -S guest.py >pid 2>err;"
		"  until test -s pid; do sleep 0.02; done; runsbx checkpoint a --file f';"
		"box sh -ec 'runsbx restore b --file f --audit log --detach >out;"
		"  runsbx exec b -- touch go 2>err || :; runsbx wait b; runsbx delete b'; cat out;"
		"grep -c \"\\\"spawn\\\".*\\\"pid\\\":$(cat pid),\" log";

	if (RUN(.argv = WORDS("unshare", "--pid", "--time", "--fork", "--mount-proc", "true"))
		    ->status != 0)
		cr_skip_test("it needs PID and time namespaces");
	assert_output(NAMED(script), "True True True 1 True\n1\n");
}
