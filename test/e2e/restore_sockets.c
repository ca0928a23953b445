/* Sockets and System V objects across a checkpoint. The cases are in test/guest/programs/kept*. */
#include "test/e2e/named.h"

/*
 *   settle ID PROGRAM [CASE]   starts it in the sandbox, and waits until its cases rest
 *   wake ID                    has them check their state, and prints the program's output
 */
static const char functions[] =
	"settle() { inside $1 \"$PROGRAMS/$2 ${3-} >log 2>&1 </dev/null &"
	"  until grep -qs ^ready log; do sleep 0.02; done\"; };"
	"wake() { inside $1 ': >go; until grep -q ^done log; do sleep 0.02; done; cat log'; };";

static struct process *run_script(enum user user, const char *flags, const char *script)
{
	return process_finish(process_start(
		named_script(user, xasprintf("FLAGS='%s'; PROGRAMS=%s; %s%s", flags,
					     guest_program("."), functions, script))));
}

/* The original is saved twice, and the last sandbox comes from one that was itself restored. */
static void assert_kept(enum user user, const char *flags, const char *program)
{
	const char *script = xasprintf("up a; settle a %s; f=$SCRATCH/saved;"
				       "runsbx checkpoint a --file $f --leave-running;"
				       "runsbx checkpoint a --file $f --leave-running; wake a;"
				       "runsbx restore b --file $f --detach $FLAGS;"
				       "runsbx checkpoint b --file $f --leave-running; wake b;"
				       "runsbx restore c --file $f --detach $FLAGS; wake c",
				       program);

	assert_output(run_script(user, flags, script), "ready\ndone\nready\ndone\nready\ndone\n");
}

static void assert_kept_everywhere(const char *program)
{
	assert_kept(USER_CALLER, "", program);
	assert_kept(unprivileged_user(), "--platform ptrace", program);
}

Test(restore_sockets, streams)
{
	assert_kept_everywhere("kept_streams");
}

Test(restore_sockets, datagrams)
{
	assert_kept_everywhere("kept_datagrams");
}

Test(restore_sockets, system_v)
{
	assert_kept_everywhere("kept_ipc");
}

Test(restore_sockets, busy_traffic_loses_and_repeats_nothing)
{
	const char *script = "up a; settle a kept_busy; f=$SCRATCH/saved; for i in 1 2 3; do"
			     "  runsbx checkpoint a --file $f --leave-running;"
			     "  runsbx checkpoint a --file $f;"
			     "  runsbx restore a --file $f --detach $FLAGS; done; wake a";

	assert_output(run_script(USER_CALLER, "", script), "ready\ndone\n");
	assert_output(run_script(unprivileged_user(), "--platform ptrace", script),
		      "ready\ndone\n");
}

Test(restore_sockets, a_socket_in_a_share_is_bound_again)
{
	assert_output(
		run_script(USER_CALLER, "",
			   "FLAGS=\"--share $PWD\"; f=$SCRATCH/saved;"
			   "up a; settle a kept_datagrams unix_targets;"
			   "runsbx checkpoint a --file $f; mv logger away;"
			   "refused runsbx restore b --file $f --detach $FLAGS |"
			   "  grep -c 'logger cannot be bound again';"
			   "mv away logger; runsbx restore c --file $f --detach $FLAGS; wake c"),
		"1\nready\ndone\n");
}

static void assert_refused(const char *name, const char *cause)
{
	const char *script = xasprintf("up a; settle a kept_streams %s;"
				       "refused runsbx checkpoint a --file $SCRATCH/saved | grep "
				       "-c 'socket:.* %s'; wake a",
				       name, cause);

	assert_output(run_script(USER_CALLER, "", script), "1\nready\ndone\n");
}

Test(restore_sockets, what_cannot_be_saved_is_refused_and_left_alone)
{
	assert_refused("descriptor_in_flight", "has descriptors on their way");
	assert_refused("packets_behind_an_error", "has messages behind a pending error");
	assert_refused("several_writers", "data from several processes");
}
