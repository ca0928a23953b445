/* The command lines of the clients of Cloud Run's `sandbox`, through a link of that name. */
#include "test/e2e/named.h"

static struct process *as_sandbox(const char *script)
{
	return NAMED(xasprintf("mkdir ../bin; ln -s $(command -v runsbx) ../bin/sandbox;"
			       "PATH=$SCRATCH/bin:$PATH; %s",
			       script));
}

Test(cloud_run, adk)
{
	assert_output(as_sandbox("for flag in '' --allow-egress; do"
				 "  echo 'print(6 * 7)' | sandbox do $flag /usr/bin/python3; done"),
		      "42\n42\n");
}

Test(cloud_run, scion)
{
	assert_output(
		as_sandbox("sandbox run agent-1 --detach --rootfs / --write --allow-egress"
			   "  --mount type=bind,source=$PWD,destination=/workspace --env A=1 --"
			   "  /bin/sh -c 'until test -e /tmp/go; do sleep 0.02; done;"
			   "  echo $A >/workspace/out'; sandbox exec agent-1 -- /bin/true;"
			   "sandbox exec agent-1 -- touch /tmp/go 2>/dev/null || :;"
			   "sandbox wait agent-1; sandbox delete --force agent-1; cat out; sandbox "
			   "list"),
		"1\n");
}

Test(cloud_run, crabbox)
{
	assert_output(
		as_sandbox("sandbox --help >/dev/null; sandbox run box --detach;"
			   "echo 'echo read' | sandbox exec box -- /bin/sh -s;"
			   "refused sandbox run box --detach | cut -d';' -f1;"
			   "sandbox delete box --force --stdin=false --stdout=false --stderr=false;"
			   "for line in 'exec box -- true' 'wait box' 'delete box --force'; do"
			   "  refused sandbox $line; done | cut -d';' -f1 | uniq -c | tr -s ' '"),
		"read\nrunsbx: sandbox 'box' already exists\n"
		" 3 runsbx: sandbox 'box' not found\n");
}

Test(cloud_run, computesdk)
{
	autofree char *clients = realpath(path_in(build_folder(), "test/clients"), NULL);

	if (!clients || !path_exists(path_in(clients, "node_modules")))
		cr_skip_test("the npm client is not installed; run make clients");
	assert_output(
		as_sandbox(xasprintf("PATH=$PATH:'%s' CLOUD_RUN_SANDBOX_BINARY=$SCRATCH/bin/sandbox"
				     " node $SOURCE/test/clients/cloud_run.mjs '%s'",
				     getenv("PATH"), clients)),
		"done\n");
}
