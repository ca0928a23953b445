/* Named sandboxes: their life, and the commands that enter them. */
#include "test/e2e/named.h"

static const char functions[] =
	"FLAGS=; trap 'runsbx delete --force $(ls $RUNSBX_STATE_DIR 2>&-) 2>&- || :' EXIT;"
	"up() { runsbx run --detach --timeout 120 $FLAGS \"$@\"; };"
	"inside() { runsbx exec \"$1\" -- sh -ec \"$2\"; };"
	"field() { runsbx list --json |"
	"  sed -n \"/\\\"id\\\": \\\"$1\\\"/s/.*\\\"$2\\\": \\\"*\\([^\\\",]*\\).*/\\1/p\"; };"
	"status() { \"$@\" && echo 0 || echo $?; };"
	"soon() { until \"$@\"; do sleep 0.02; done; };"
	"family() { set -- $(field $1 pid); set -- $1 $(pgrep -P $1 -f runsbx-sentry);"
	"  echo $1 $2 $(pgrep -P $2); };";

struct command named_script(enum user user, const char *script)
{
	return host_script(user, xasprintf("%s%s", functions, script));
}

/* On the default platform as the caller, and on the other without privilege. */
static void assert_everywhere(const char *script, const char *out)
{
	const char *on_ptrace = xasprintf("FLAGS='--platform ptrace'; %s", script);

	assert_output(NAMED(script), out);
	assert_output(process_finish(process_start(named_script(unprivileged_user(), on_ptrace))),
		      out);
}

Test(named, files_and_servers_last)
{
	assert_everywhere(
		"up a; inside a 'echo one >f; mkfifo ready;"
		"  perl -MIO::Socket::INET -e \"\\$s = IO::Socket::INET->new(LocalPort => 8000,"
		"    Listen => 5); open R, q(>ready); close R;"
		"    while (\\$c = \\$s->accept) { warn q(log); print \\$c ++\\$n; close \\$c }\" &"
		"  cat ready' 2>&1 | cat;"
		"get='bash -c \"cat </dev/tcp/127.0.0.1/8000\"';"
		"inside a \"cat f; $get\"; inside a \"$get\"; ls",
		"one\n12");
}

/* The export keeps its runsbx from taking requests, until it is about to close its socket. */
Test(named, requests_that_come_too_late_are_told_so)
{
	assert_output(
		NAMED("mkfifo out; runsbx run a --timeout 60 --export-tar out -- sh -c"
		      "  'head -c 4M /dev/urandom >big; exit 3' & owner=$!; exec 3<out; head -c 1 "
		      "<&3 >/dev/null;"
		      "runsbx pause a 2>told & late=$!; soon grep -q '(runsbx) S' /proc/$late/stat;"
		      "cat <&3 >/dev/null; status wait $owner; status wait $late"),
		"3\n125\n");
}

Test(named, commands_inherit_and_add)
{
	assert_output(NAMED("mkdir -p base/sub; up a -e A=1 -e B=2 -w base; cd /;"
			    "show='echo $A $B ${C-none} ${LANG-none} ${PWD#*/work}';"
			    "C=host LANG=xx inside a \"$show\";"
			    "C=host runsbx exec -e B=3 a -e C -w sub sh -c \"$show\";"
			    "runsbx exec a -w /usr pwd; runsbx exec a env | grep -c ^B="),
		      "1 2 none none /base\n1 3 host none /base/sub\n/usr\n1\n");
}

Test(named, users_are_those_of_the_sandbox)
{
	assert_output(NAMED("up a --user root; inside a 'echo ada:x:4242:4243::/ada:/bin/sh "
			    ">>/etc/passwd;"
			    "  echo mine >f; chmod 600 f'; runsbx exec a -w / --user ada sh -c"
			    "  'echo $(id -u) $(id -g) $HOME $USER'; runsbx exec a id -u;"
			    "status runsbx exec a --user 4242 -w / cat $PWD/f 2>/dev/null;"
			    "inside a 'rm /etc/passwd; mkfifo /etc/passwd';"
			    "refused runsbx exec a --user ada true | cut -c-21"),
		      "4242 4243 /ada ada\n0\n1\nrunsbx: no user 'ada'\n");
}

Test(named, a_command_that_cannot_start_leaves_the_sandbox)
{
	assert_everywhere(
		"up a; exec 2>/dev/null; : >plain; status runsbx exec a no-such-program;"
		"status runsbx exec a ./plain; status runsbx exec a -w /nowhere true;"
		"status runsbx exec a /proc/self/exe; status runsbx exec a -w /proc/self true;"
		"status inside a 'kill -USR1 $$'; status inside a 'exit 9'",
		"127\n126\n125\n127\n125\n138\n9\n");
}

Test(named, streams_and_descriptors_reach_the_command)
{
	assert_everywhere(
		"up a; echo in | runsbx exec a cat; seq 100000 | runsbx exec a cat | tail -1;"
		"runsbx exec a --pass-fd 7 sh -c 'echo seven >&7' 7>&1 | cat;"
		"runsbx exec a ls /proc/self/fd | xargs; runsbx exec a yes | head -1 || :;"
		"runsbx exec a sh -c 'echo $#' 0 $(seq 50000);"
		"inside a 'yes & echo last >&2' 2>&1 >log | cat",
		"in\n100000\nseven\n0 1 2 3\ny\n50000\nlast\n");
}

Test(named, many_commands_run_at_once)
{
	/* None ends before all have begun. */
	assert_everywhere(
		"up a; inside a 'mkfifo gate'; for n in $(seq 24); do"
		"  inside a \"exec 3<>gate; echo >&2; read x <&3; echo $n\" 2>>log & done |"
		"  sort -n | xargs & all() { test $(cat log 2>/dev/null | wc -l) = 24; };"
		"soon all; inside a 'seq 24 >gate'; wait",
		"1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24\n");
}

Test(named, each_command_has_its_own_terminal)
{
	struct command command = named_script(
		USER_CALLER, "up a; stty rows 31 cols 97; for n in 1 2; do inside a "
			     "'stty size </dev/tty; ps -o tty= -p $$ | cut -c-4'; done;"
			     "runsbx exec a sh -c 'trap \"echo caught; exit\" INT;"
			     "  echo ready; read line; echo \"<$line>\"; read line'");

	command.terminal = true;

	struct process *shell = process_start(command);
	process_await(shell, "31 97\r\npts/\r\n31 97\r\npts/\r\nready");
	process_send(shell, "typed\n");
	process_await(shell, "<typed>");
	process_send(shell, "\003");
	process_await(shell, "caught");
	process_finish(shell);
}

Test(named, a_timeout_ends_one_command_and_its_descendants)
{
	assert_everywhere("up a; inside a 'sleep 101 &';"
			  "status runsbx exec a -q --timeout 0.3 --report r sh -c"
			  "  'setsid sleep 102 & sleep 103'; grep -o '\"limit[^,]*' r;"
			  "soon inside a '! pgrep -fx \"sleep 10[23]\" >/dev/null';"
			  "inside a 'pgrep -cfx \"sleep 101\"'",
			  "124\n\"limit\": \"timeout\"\n1\n");
}

Test(named, a_client_takes_its_command_with_it)
{
	assert_everywhere(
		"up a; mkfifo out; runsbx exec a sh -c"
		"  'setsid sleep 102 & echo begun; sleep 103' >out & read word <out;"
		"kill -KILL $!; soon inside a '! pgrep -f \"^sleep 10[23]\" >/dev/null';"
		"runsbx exec a sh -c 'trap \"exit 5\" TERM; echo begun; sleep 104 & wait' >out &"
		"read word <out; kill $!; status wait $!",
		"5\n");
}

Test(named, a_report_is_of_one_command)
{
	assert_output(
		NAMED("up a; peak() { sed 's/.*peak_memory_bytes\": \\([0-9]*\\).*/\\1/' r; };"
		      "runsbx exec a --report r dd if=/dev/zero of=/dev/null bs=64M count=1"
		      "  status=none; test $(peak) -gt 64000000;"
		      "runsbx exec a --report r true; test $(peak) -lt 32000000; cut -d, -f1 r"),
		"{\"exit_code\": 0\n");
}

Test(named, host_edits_show_in_the_next_command)
{
	assert_everywhere(
		"mkdir -p gone/deep swapped ours; echo 1 >edited; echo 1 >replaced; echo 1 "
		">removed;"
		"echo 1 >gone/deep/f; echo 1 >swapped/old; echo 1 >mode; echo 1 >typed; ln -s "
		"edited link;"
		"echo 1 >mine; echo 1 >deleted; ln edited twin; up a;"
		"view='find . -type d -o -printf \"%p %y %m %s %l\\n\" | sort; cat link swapped/*';"
		"inside a \"$view; ! test -e added\" >/dev/null;"
		"echo 22 >>edited; echo 333 >new; mv new replaced; rm -r removed gone typed; echo "
		"4 >added;"
		"mv swapped ../away; mkdir swapped typed; echo 5 >swapped/new; chmod 600 mode;"
		"ln -sf added link; echo 6 >typed/f;"
		"inside a 'stat -c %s twin; cat added; ! test -e gone/deep/f';"
		"test \"$(inside a \"$view\")\" = \"$(sh -c \"$view\")\";"
		"inside a 'echo guest >mine; rm deleted; echo guest >ours/f';"
		"echo host >mine; echo host >deleted; rmdir ours;"
		"inside a 'cat mine ours/f; ! test -e deleted'",
		"5\n4\nguest\nguest\n");
}

Test(named, pause_holds_memory_and_uses_no_processor)
{
	assert_everywhere(
		"up a; inside a 'mkfifo ask told; kept=42;"
		"  (while :; do :; done) & (while :; do ls / >/dev/null; done) &"
		"  (read x <ask; echo $kept >told) &'; runsbx pause a; runsbx pause a; "
		"field a state;"
		"refused runsbx exec a true; all=$(family a);"
		"used() { for pid in ${all#* }; do grep -s . /proc/$pid/schedstat || :; done; };"
		"still() { before=$(used); sleep 0.1; test \"$before\" = \"$(used)\"; }; "
		"soon still;"
		"runsbx resume a; field a state; inside a 'echo >ask; cat told';"
		"moving() { ! still; }; soon moving",
		"paused\nrunsbx: sandbox 'a' is paused; let it go on with runsbx resume\n"
		"running\n42\n");
}

Test(named, pause_disturbs_no_call)
{
	assert_everywhere(
		"up a; mkfifo out; inside a 'echo begun; n=0; until test -e stop; do"
		"  mkdir d; echo $n | cat >d/f; test $(cat d/f) = $n; rm -r d; n=$((n + 1));"
		"  done; echo whole' >out & exec 3<out; read word <&3;"
		"for n in $(seq 25); do runsbx pause a; runsbx resume a; done;"
		"inside a ': >stop'; cat <&3",
		"whole\n");
}

Test(named, a_stopped_sandbox_keeps_its_status)
{
	assert_output(NAMED("up a -- sh -c 'echo said; exit 3' >log; status runsbx wait a;"
			    "status runsbx wait a; cat log; field a state; field a exit_code;"
			    "runsbx list | sed 1d | tr -s ' ' | cut -d' ' -f1-3,6-;"
			    "refused runsbx exec a true | cut -d, -f1; runsbx delete a;"
			    "runsbx list; runsbx list --json"),
		      "3\n3\nsaid\nstopped\n3\na stopped (3) sh -c 'echo said; exit 3'\n"
		      "runsbx: sandbox 'a' has stopped\n[]\n");
}

Test(named, a_failed_start_leaves_nothing)
{
	assert_output(NAMED("status up a -- no-such-program 2>&1 | cut -c-42;"
			    "refused up a -w /nowhere | cut -c-31; ls $RUNSBX_STATE_DIR"),
		      "runsbx: no-such-program: command not found\n127\n"
		      "runsbx: cannot enter '/nowhere'\n");
}

Test(named, a_detached_sandbox_holds_no_pipe_of_the_caller)
{
	assert_output(NAMED("up a -- sleep 100 2>&1 5>&1 | cat; field a state"), "running\n");
}

Test(named, an_attached_sandbox_goes_with_its_command)
{
	assert_output(
		NAMED("mkfifo out; for how in 'run a' 'do --sandbox-name a'; do"
		      "  runsbx $how -- sh -c 'mkfifo go; echo begun; read x <go; exit 4' >out &"
		      "  read word <out; inside a 'echo >go' 2>/dev/null || :; status wait $!;"
		      "  runsbx list; done;"
		      "runsbx run a & soon inside a : 2>/dev/null; kill $!; status wait $!;"
		      "ls $RUNSBX_STATE_DIR"),
		"4\n4\n143\n");
}

Test(named, delete_asks_first_unless_forced)
{
	assert_output(NAMED("mkfifo out; for how in '' --force; do up a --share .;"
			    "  inside a \"trap 'echo asked$how >>log; exit' TERM; echo; sleep 100 "
			    "& wait\""
			    "  >out 2>err & read word <out; all=$(family a); runsbx pause a;"
			    "  runsbx delete a $how; wait $! || code=$?; done; cat log; echo $code;"
			    "cut -d, -f1 err; for pid in ${all#* }; do ! test -e /proc/$pid || "
			    "echo left; done"),
		      "asked\n137\nrunsbx: the sandbox has ended\n");
}

Test(named, idle_time_is_that_without_a_command)
{
	/* The command is queued before the sandbox is up, so that no load can make it late. */
	assert_output(
		NAMED("id=idle-$$; mkfifo env; up $id --idle-timeout 0.3 --env-file env --report r "
		      "&"
		      "exec 3>env; runsbx exec $id sh -c 'sleep 0.6; echo outlasted' 3>&- &"
		      "queued() { test $(grep -c /$id$ /proc/net/unix) = 2; }; soon queued;"
		      "exec 3>&-; wait $!; soon test ! -e $RUNSBX_STATE_DIR/$id; cut -d, -f1 r"),
		"outlasted\n{\"exit_code\": 124\n");
}

Test(named, an_idle_sandbox_never_wakes)
{
	assert_output(
		NAMED("up a; inside a 'ls >f'; all=$(family a);"
		      "used() { for pid in $all; do cat /proc/$pid/schedstat; done; };"
		      "still() { before=$(used); sleep 2.1; test \"$before\" = \"$(used)\"; };"
		      "sleep 0.1; still || still"),
		"");
}

Test(named, an_idle_sandbox_leaves_the_keyboard_alone)
{
	struct command command = named_script(
		USER_CALLER, "trap : INT; (soon inside a : 2>/dev/null; echo up) </dev/null &"
			     "runsbx run a || echo status $?; ls $RUNSBX_STATE_DIR");

	command.terminal = true;

	struct process *shell = process_start(command);
	process_await(shell, "up");
	process_send(shell, "\003");
	assert_output(process_finish(shell), "up\r\n^Cstatus 130\r\n");
}

Test(named, a_signal_to_its_runsbx_removes_a_sandbox)
{
	assert_output(NAMED("up a; up b -- sleep 100; kill $(field a pid) $(field b pid);"
			    "empty() { test -z \"$(ls $RUNSBX_STATE_DIR)\"; }; soon empty"),
		      "");
}

Test(named, a_command_that_was_given_up_never_starts)
{
	assert_output(NAMED("up a; pid=$(field a pid); kill -STOP $pid;"
			    "status timeout --preserve-status 0.2 runsbx exec a touch late;"
			    "kill -CONT $pid; inside a ls"),
		      "143\n");
}

Test(named, force_ends_a_sandbox_whose_sentry_is_stuck)
{
	assert_output(
		NAMED("up a -- sleep 100 2>/dev/null;"
		      "kill -STOP $(pgrep -P $(field a pid) -f runsbx-sentry);"
		      "refused runsbx delete --force a | grep -c 'is deleted, but.*did not answer';"
		      "runsbx list --json"),
		"1\n[]\n");
}

Test(named, running_out_of_descriptors_loses_nothing)
{
	struct command command = named_script(
		USER_CALLER,
		"up a; inside a 'echo kept >f'; mkfifo out; clients=;"
		"while runsbx exec a sh -c 'echo begun; exec sleep 100' >out 2>&1 &"
		"  clients=\"$clients $!\"; read word rest <out; test $word = begun; do :; done;"
		"echo $rest | cut -c-23; kill $clients 2>/dev/null || :;"
		"wait; soon inside a 'cat f' 2>/dev/null");

	command.max_files = 64;
	assert_output(process_finish(process_start(command)), "the sandbox has no room\nkept\n");
}

Test(named, limits_bind_commands_that_enter)
{
	assert_output(NAMED("up a --max-output 4; status runsbx exec a -q echo 123456789;"
			    "up b --disk 1M; status inside b"
			    "  'for n in 1 2 3; do head -c 600K /dev/zero >$n; done' 2>err;"
			    "grep -o 'disk limit' err; status runsbx wait -q b"),
		      "1234137\n137\ndisk limit\n137\n");
}

Test(named, one_run_wins_a_race_for_an_id)
{
	assert_output(
		NAMED("for n in $(seq 12); do status up a 2>>err & done | sort | uniq -c | xargs;"
		      "sort -u err; inside a 'echo alive'"),
		"1 0 11 125\nrunsbx: sandbox 'a' already exists; delete it, or choose another "
		"id\nalive\n");
}

Test(named, what_a_crash_left_is_cleared)
{
	assert_output(
		NAMED("gone() { ! grep -qs '^State:.[^Z]' /proc/$1/status; };"
		      "crash() { up $1 -- sleep 100; all=$(family $1); kill -KILL ${all%% *};"
		      "  for pid in $all; do soon gone $pid; done; test -S $RUNSBX_STATE_DIR/$1; };"
		      "crash a; runsbx list; ls $RUNSBX_STATE_DIR; crash a; up a; inside a 'echo "
		      "new';"
		      "crash b; refused runsbx exec b true | cut -d';' -f1"),
		"new\nrunsbx: sandbox 'b' not found\n");
}

Test(named, a_share_above_the_state_folder_cannot_take_a_socket_away)
{
	assert_output(
		NAMED("export RUNSBX_STATE_DIR=$PWD/above/state; up a;"
		      "runsbx --share . -- sh -c 'mv above moved; rm -rf above; :' 2>/dev/null;"
		      "field a state"),
		"running\n");
}

Test(named, a_lost_sentry_or_zygote_is_told)
{
	assert_output(NAMED("up a; set -- $(family a); kill -KILL $3; soon test ! -e /proc/$3;"
			    "refused runsbx exec a true | cut -d';' -f1; kill -KILL $2;"
			    "refused runsbx wait a | cut -d'(' -f1"),
		      "runsbx: the process that starts the sandbox's commands was killed\n"
		      "runsbx: the sentry died of signal 9 \n");
}

Test(named, guests_cannot_reach_the_zygote)
{
	assert_everywhere(
		"up a --user root; set -- $(family a); test $# = 3;"
		"inside a \"! test -e /proc/$3 && ! kill -KILL $3 && ! kill -KILL -$3 &&"
		"  ! renice 5 -p $3 && ! prlimit -n5 -p $3 && perl -e '"
		"  exit(syscall(101, 0x4206, $3, 0, 0) != -1 || syscall(434, $3, 0) != -1)'"
		"  \" 2>/dev/null; inside a 'set -- /proc/[0-9]*; echo $#'",
		"1\n");
}

Test(named, guests_cannot_reach_a_control_socket)
{
	/* A sandbox with another state folder sees the socket, which is inert. */
	assert_output(
		NAMED("state=$RUNSBX_STATE_DIR; up a --share $SCRATCH; stat -c %a $state $state/a;"
		      "inside a \"! test -e $state\";"
		      "for flags in '' \"--share $SCRATCH\"; do"
		      "  RUNSBX_STATE_DIR=$SCRATCH/other runsbx $flags -- perl -MIO::Socket::UNIX "
		      "-le"
		      "  'print IO::Socket::UNIX->new($ARGV[0]) ? q(in) : $! if -S $ARGV[0]' "
		      "$state/a;"
		      "done"),
		"700\n600\nConnection refused\nConnection refused\n");
}

Test(named, the_state_folder_must_be_private)
{
	assert_output(
		NAMED("up a; ln -s a $RUNSBX_STATE_DIR/b;"
		      "refused runsbx exec b true | cut -d';' -f1; mkdir -m 777 open;"
		      "(export RUNSBX_STATE_DIR=open; refused up c | cut -c-31);"
		      "(export RUNSBX_STATE_DIR=$(printf %0200d/state 0); up c; runsbx delete c)"),
		"runsbx: sandbox 'b' not found\nrunsbx: another user can change\n");
}

Test(named, another_user_is_turned_away)
{
	if (geteuid() != 0)
		cr_skip_test("only root can act as two users");
	/* Even where the modes would let that user in. */
	assert_output(
		NAMED("up a; chmod 755 $SCRATCH $RUNSBX_STATE_DIR; chmod 666 $RUNSBX_STATE_DIR/a;"
		      "setpriv --reuid 65534 perl -MIO::Socket::UNIX -e"
		      "  '$s = IO::Socket::UNIX->new(shift) or die; print length(<$s> // q())'"
		      "  $RUNSBX_STATE_DIR/a"),
		"0");
}

Test(named, mistakes_get_one_line)
{
	const struct {
		const char *const *words, *cause;
	} mistakes[] = {
		{ WORDS("run"), "write runsbx run ID" },
		{ WORDS("run", "--", "true"), "write runsbx run ID" },
		{ WORDS("run", "../a"), "is not a sandbox id" },
		{ WORDS("exec", "a"), "write runsbx exec ID" },
		{ WORDS("exec", "a", "--memory", "1G", "true"), "give it to the run" },
		{ WORDS("wait", "a", "b"), "too much" },
		{ WORDS("list", "--force"), "list has no --force" },
		{ WORDS("--detach", "--", "true"), "do has no --detach" },
		{ WORDS("--idle-timeout", "1", "--", "true"), "with an id" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
		assert_complaint(RUN(.argv = join_words(WORDS(RUNSBX), mistakes[i].words)), 125,
				 mistakes[i].cause);
}
