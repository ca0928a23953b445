/* Files and descriptors across a checkpoint. The cases are in test/guest/programs/kept*. */
#include "test/e2e/named.h"
#include "test/e2e/stress.h"

/*
 *   settle ID PROGRAM [CASE]   starts it in the sandbox, and waits until its cases rest
 *   wake ID                    has them check their state, and prints the program's output
 *   save ID [FLAGS], back ID   to and from one file
 */
static const char functions[] =
	"settle() { inside $1 \"$PROGRAMS/$2 ${3-} >log 2>&1 </dev/null &"
	"  until grep -qs ^ready log; do sleep 0.02; done\"; };"
	"wake() { inside $1 ': >go; until grep -q ^done log; do sleep 0.02; done; cat log'; };"
	"save() { runsbx checkpoint --file $SCRATCH/saved \"$@\"; };"
	"back() { runsbx restore --file $SCRATCH/saved --detach --timeout 120 $FLAGS \"$@\"; };"
	"for n in 1 2 3 4 5; do printf image >image-$n; done;";

static struct command script_on(const char *platform, const char *script)
{
	const bool is_ptrace = streq(platform, "ptrace");

	return named_script(is_ptrace ? unprivileged_user() : USER_CALLER,
			    xasprintf("FLAGS='--platform %s'; OTHER=%s; PROGRAMS=%s; %s%s",
				      platform, is_ptrace ? "notify" : "ptrace", guest_program("."),
				      functions, script));
}

static struct process *run_on(const char *platform, const char *script)
{
	return process_finish(process_start(script_on(platform, script)));
}

/* The original is saved twice, and the last two come from one that was itself restored. */
static void assert_kept(const char *platform, const char *program)
{
	const char *script = xasprintf(
		"up a; settle a %s; save a --leave-running; save a --leave-running; back b; wake a;"
		"save b --leave-running; back c --platform $OTHER;"
		"runsbx fork b d --memory --detach; wake b; wake c; wake d",
		program);

	assert_output(run_on(platform, script),
		      "ready\ndone\nready\ndone\nready\ndone\nready\ndone\n");
}

PLATFORM_TEST(restore_files, files)
{
	assert_kept(platform, "kept_files");
}

PLATFORM_TEST(restore_files, pipes_and_events)
{
	assert_kept(platform, "kept_events");
}

PLATFORM_TEST(restore_files, terminals)
{
	assert_kept(platform, "kept_terminals");
}

PLATFORM_TEST(restore_files, thousands_under_a_low_limit)
{
	struct command command =
		script_on(platform, "up a; settle a kept_events thousands; save a; back b; wake b");

	command.max_files = 256;
	assert_output(process_finish(process_start(command)), "ready\ndone\n");
}

PLATFORM_TEST(restore_files, a_copy_of_what_the_sentry_lent_is_no_obstacle)
{
	static const char script[] = "for case in lent_view lent_segment; do up a;"
				     "  settle a kept_ipc $case; save a; back b; wake b;"
				     "  runsbx delete --force b; done";

	assert_output(run_on(platform, script), "ready\ndone\nready\ndone\n");
}

Test(restore_files, a_share_is_live_and_must_be_granted_again)
{
	static const char script[] =
		"up a --share $PWD; settle a kept_files in_a_share; mv shared moved;"
		"save a --leave-running; printf + >>moved;"
		"refused back b --share $PWD | grep -c '/moved, whose lock another program';"
		"runsbx delete --force a;"
		"refused back b --mount type=bind,source=$PWD,destination=$PWD,readonly | grep -c "
		"'cannot be opened (Read-only';"
		"refused back b --share $PWD --hide moved | grep -c '/moved, which cannot be "
		"opened';"
		"back b --share $PWD; wake b; cat moved";

	assert_output(run_on("notify", script), "1\n1\n1\nready\ndone\nText+");
}

Test(restore_files, a_mapping_is_found_where_the_host_has_another_path)
{
	static const char script[] =
		"FLAGS=\"--mount type=bind,source=$PWD,destination=/mnt --workdir /mnt\"; up a;"
		"settle a kept_files mapped_and_forgotten; save a; back b; wake b; cat forgotten";

	assert_output(run_on("notify", script), "ready\ndone\nText");
}

Test(restore_files, an_image_file_must_keep_its_bytes)
{
	static const char script[] =
		"up a; settle a kept_files of_the_image; save a --leave-running;"
		"cp image-2 new; mv new image-1; back b; wake b;"
		"refused save a | grep -c '/image-1, which the host has replaced'; wake a;"
		"printf IMAGE >image-1; refused back c | grep -c '/image-1 is in use .* has "
		"changed';"
		"rm image-1; refused back c | grep -c '/image-1, which cannot be opened'";

	assert_output(run_on("notify", script), "ready\ndone\n1\nready\ndone\n1\n1\n");
}

Test(restore_files, a_file_must_still_be_readable)
{
	static const char script[] =
		"FLAGS='--user 65534'; chmod 777 .; up a; settle a kept_files "
		"from_before_a_copy_up;"
		"save a; back b; wake b; up c; settle c kept_files of_the_image; save c;"
		"chown 1:1 image-1; chmod 600 image-1;"
		"refused back d | grep -c '/image-1, which cannot be opened (Permission denied'";

	if (geteuid() != 0)
		cr_skip_test("only root can give a file away");
	assert_output(run_on("notify", script), "ready\ndone\n1\n");
}

Test(restore_files, a_lock_that_a_child_took_stays_with_its_shell)
{
	static const char script[] = "up a; inside a 'mkfifo fifo; (exec 8<>fifo 9<image-1; flock "
				     "9; echo ready; read word <&8)"
				     "  >log 2>&1 & until test -s log; do sleep 0.02; done';"
				     "save a; back b; status inside b 'flock -n image-1 true';"
				     "inside b 'echo >fifo; flock image-1 echo free'";

	assert_output(run_on("notify", script), "1\nfree\n");
}

Test(restore_files, a_file_that_forks_share_can_still_be_written)
{
	static const char script[] = "up a; inside a 'echo old >file'; runsbx fork a b --detach;"
				     "inside b '(exec 3<file; echo new >file; echo ready; until "
				     "test -e go; do sleep 0.02; "
				     "done; cat - file <&3; echo done) >log 2>&1 & until test -s "
				     "log; do sleep 0.02; done';"
				     "save b; back c; wake c; inside a 'cat file'";

	assert_output(run_on("notify", script), "ready\nold\nnew\ndone\nold\n");
}

PLATFORM_TEST(restore_files, streams_become_the_restoring_commands)
{
	static const char script[] =
		"mkfifo in; exec 8<>in; "
		"runsbx run a $FLAGS --pass-fd 7 -- sh -c 'exec 5>&2; echo ready; read line;"
		"  echo $line; echo aside >&5; cat <&7' 7<in <in >first 2>second &"
		"soon test -s first; save a; status wait $!;"
		"echo again | runsbx restore b --file $SCRATCH/saved $FLAGS 2>errors; cat errors";

	assert_output(run_on(platform, script), "137\nagain\naside\n");
}

PLATFORM_TEST(restore_files, streams_of_an_exec_end)
{
	static const char script[] =
		"up a; mkfifo in; exec 8<>in;"
		"runsbx exec a -- sh -c ': >log; echo ready; cat; head -c 300000 /dev/zero && echo "
		"done >>log'"
		"  <in >first 2>/dev/null &"
		"soon test -s first; save a; status wait $!; back b; wake b 2>/dev/null";

	assert_output(run_on(platform, script), "137\ndone\n");
}

Test(restore_files, a_shell_keeps_job_control_on_a_new_terminal)
{
	static const char script[] =
		"(soon runsbx exec a -- test -e started; save a; soon runsbx exec b -- touch go)"
		"  </dev/null >/dev/null 2>&1 &"
		"runsbx run a -- bash --norc -ic 'stty -echo; (: >started;"
		"  until test -e go; do sleep 0.02; done; echo awake; read word </dev/tty;"
		"  echo got-$word; stty -a; exec sleep 100); exit 3' || :;"
		"status runsbx restore b --file $SCRATCH/saved";
	struct command command = script_on("notify", script);

	command.terminal = true;

	struct process *run = process_start(command);
	process_await(run, "awake");
	process_send(run, "word\n");
	process_await(run, "got-word");
	process_await(run, " -echo ");
	process_send(run, "\034");
	process_await(run, "\n3\r\n");
	assert_status(process_finish(run), 0);
}

static void assert_refused(const char *name, const char *cause)
{
	const char *script = xasprintf(
		"up a; settle a kept_events %s; refused save a | grep -c '(kept_events) %s';"
		"wake a",
		name, cause);

	assert_output(run_on("notify", script), "1\nready\ndone\n");
}

Test(restore_files, what_cannot_be_saved_is_refused_and_left_alone)
{
	assert_refused("a_thread_with_its_own_table", "has a thread with descriptors of its own");
	assert_refused("two_files_under_one_number", "holds descriptor .* two like files");
}
