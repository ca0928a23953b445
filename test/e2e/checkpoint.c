/* Checkpoints as their user meets them: the verbs, the file, keys, and the files that come back. */
#include "test/e2e/named.h"

/*
 *   counter ID [FLAGS]    starts a sandbox whose command counts in its memory, and waits for that
 *   count ID              has it count once more, and prints the count
 *   back ID FILE [FLAGS]  restores a detached sandbox
 *   cause COMMAND...      prints why it is refused, without the remedy
 *   edit ...              runs checkpoint_file.py
 */
static const char functions[] =
	"COUNT='mkfifo /tmp/ask /tmp/told; while read x </tmp/ask; do n=$((n + 1));"
	"  echo $n >/tmp/told; test \"$x\" != end || exit 7; done';"
	"counter() { up \"$@\" -- sh -c \"$COUNT\"; soon inside $1 'test -p /tmp/told'; };"
	"count() { inside $1 'echo >/tmp/ask; cat /tmp/told'; };"
	"back() { id=$1 file=$2; shift 2;"
	"  runsbx restore $id --file $file --detach --timeout 120 $FLAGS \"$@\"; };"
	"cause() { refused \"$@\" | sed 's/^runsbx: //; s/;.*//'; };"
	"edit() { /usr/bin/python3 -S $SOURCE/test/e2e/checkpoint_file.py \"$@\"; };";

static struct process *run_as(enum user user, const char *script)
{
	return process_finish(
		process_start(named_script(user, xasprintf("%s%s", functions, script))));
}
#define CHECKPOINTING(script) run_as(USER_CALLER, script)

Test(checkpoint, deletes_the_sandbox_which_goes_on_from_the_file)
{
	static const char script[] =
		"counter a; count a; runsbx checkpoint a --file f; runsbx list --json;"
		"back b f; count b; runsbx list | grep -c 'sh -c .mkfifo';"
		"runsbx checkpoint b --file f --leave-running; count b; back c f; count c;"
		"inside c 'echo end >/tmp/ask; cat /tmp/told' >/dev/null 2>&1 || :;"
		"status runsbx wait c";
	static const char out[] = "1\n[]\n2\n1\n3\n3\n7\n";

	assert_output(CHECKPOINTING(script), out);
	assert_output(
		run_as(unprivileged_user(), xasprintf("FLAGS='--platform ptrace'; %s", script)),
		out);
}

Test(checkpoint, a_restored_command_has_the_streams_and_signals)
{
	static const char script[] =
		"up a -- sh -c 'trap \"echo bye; exit 3\" TERM; mkfifo /tmp/go; read x </tmp/go;"
		"  read y; echo got $y; echo oops >&2; sleep 100 & wait';"
		"soon inside a 'test -p /tmp/go'; runsbx checkpoint a --file f;"
		"echo word | runsbx restore b --file f >out 2>err & pid=$!;"
		"soon inside b : 2>/dev/null; inside b 'echo >/tmp/go'; soon test -s err;"
		"kill $pid; status wait $pid; cat out err";

	assert_output(CHECKPOINTING(script), "3\ngot word\nbye\noops\n");
}

Test(checkpoint, those_who_wait_are_told)
{
	static const char script[] =
		"runsbx run a -- sleep 100 2>run & run=$!; soon inside a : 2>/dev/null;"
		"runsbx wait a 2>wait & waiter=$!;"
		"soon grep -q '(runsbx) S' /proc/$waiter/stat;"
		"runsbx exec a -- sh -c 'touch /tmp/in; exec sleep 100' 2>exec & exec=$!;"
		"soon inside a 'test -e /tmp/in'; runsbx checkpoint a --file f;"
		"for pid in $run $waiter $exec; do status wait $pid; done; cat run wait exec";
#define TOLD "sandbox 'a' was checkpointed; runsbx restore lets it go on\n"

	assert_output(CHECKPOINTING(script),
		      "137\n137\n137\nrunsbx: " TOLD "runsbx: " TOLD
		      "runsbx: the sandbox has ended, and this command with it: " TOLD);
}

Test(checkpoint, takes_a_paused_sandbox_and_no_stopped_one)
{
	assert_output(
		CHECKPOINTING("counter a; runsbx pause a;"
			      "runsbx checkpoint a --file f --leave-running; field a state;"
			      "runsbx resume a; count a; runsbx pause a;"
			      "runsbx checkpoint a --file f; back b f; count b;"
			      "up c -- true; runsbx wait c; cause runsbx checkpoint c --file g;"
			      "cause runsbx fork c d --memory; field c state; ls"),
		"paused\n1\n2\nsandbox 'c' has stopped, so it has no processes to save\n"
		"sandbox 'c' has stopped, so it has no processes to save\nstopped\nf\n");
}

Test(checkpoint, the_file_is_private_and_replaced_whole_or_not_at_all)
{
	assert_output(
		CHECKPOINTING(
			"counter a; inside a 'head -c 1M /dev/urandom >/tmp/big'; umask 0;"
			"echo old >f; (ulimit -f 100; cause runsbx checkpoint a --file f); count a;"
			"cause runsbx checkpoint a --file none/f; : >empty;"
			"cause runsbx checkpoint a --file f --key-file empty;"
			"mkfifo slow; runsbx checkpoint a --file slow & exec 3<slow;"
			"head -c 100000 <&3 >/dev/null; kill -KILL $!; wait $! 2>&- || :; count a; "
			"cat f; ls -A;"
			"runsbx checkpoint a --file f; stat -c %a f"),
		"cannot write 'f': File too large\n1\n"
		"cannot write 'none/f': No such file or directory\n--key-file empty is empty\n"
		"2\nold\nempty\nf\nslow\n600\n");
}

Test(checkpoint, goes_through_pipes)
{
	assert_output(CHECKPOINTING("counter a; count a; head -c 32 /dev/urandom >key;"
				    "cat key | runsbx checkpoint a --file - --key-file /dev/stdin |"
				    "  back b - --key-file key; count b"),
		      "1\n2\n");
}

Test(checkpoint, a_pipe_that_is_never_read_costs_nothing)
{
	static const char script[] =
		"up a; mkfifo p; cause runsbx checkpoint a --file p & exec 3<p;"
		"head -c 77 <&3 >/dev/null; exec 3<&-; wait; field a state";

	assert_output(CHECKPOINTING(script), "cannot write 'p': Broken pipe\nrunning\n");
}

Test(checkpoint, a_bad_file_is_refused_by_name)
{
	assert_output(
		CHECKPOINTING(
			"up a; inside a 'head -c 1M /dev/urandom >/tmp/big'; runsbx tar a --file t;"
			"runsbx exec a -- sh -c 'sleep 100 >/dev/null 2>&1 &';"
			"runsbx checkpoint a --file good; try() { cause back b f; cp good f; };"
			"try; cp t f; try; : >f; try;"
			"for size in 5 40 80 500000 -20 -1; do truncate -s $size f; try; done | "
			"uniq;"
			"for at in 9 80 500000 -20; do edit flip f $at; try; done;"
			"echo >>f; try; edit swap f; try; edit newer f; try;"
			"edit bomb f; cause back b f --disk 16M; runsbx list --json"),
		"cannot read 'f': No such file or directory\n"
		"'f' is not a checkpoint\n"
		"'f' is empty, and so not a checkpoint\n"
		"the checkpoint 'f' is cut short\n"
		"the checkpoint 'f' is corrupt: its header fails its checksum\n"
		"the checkpoint 'f' is corrupt: the head of a chunk fails its checksum\n"
		"the checkpoint 'f' is corrupt: a chunk fails its checksum\n"
		"the checkpoint 'f' is corrupt: a chunk fails its checksum\n"
		"the checkpoint 'f' is corrupt: something follows its end\n"
		"the checkpoint 'f' is corrupt: the head of a chunk fails its checksum\n"
		"the checkpoint 'f' has version 2, and this runsbx reads up to 1\n"
		"the files in the checkpoint 'f' are more than the sandbox may hold\n[]\n");
}

Test(checkpoint, no_guest_runs_from_a_file_with_a_bad_end)
{
	static const char script[] =
		"mkdir out; up a --share out -- perl -e 'mkdir q(out/ran) while 1';"
		"soon test -e out/ran; runsbx checkpoint a --file f; rmdir out/ran;"
		"cp f g; echo >>g; cause back b g --share out; ls out;"
		"back b f --share out; soon test -e out/ran";

	assert_output(CHECKPOINTING(script),
		      "the checkpoint 'g' is corrupt: something follows its end\n");
}

Test(checkpoint, a_signal_ends_a_restore_that_waits_for_its_file)
{
	assert_output(CHECKPOINTING("counter a; runsbx checkpoint a --file f; mkfifo slow;"
				    "runsbx restore b --file slow & exec 3>slow; head -c -20 f >&3;"
				    "soon test -S $RUNSBX_STATE_DIR/b; kill $!;"
				    "status wait $! 2>/dev/null; runsbx list --json"),
		      "143\n[]\n");
}

Test(checkpoint, keys_are_needed_checked_and_read_as_people_save_them)
{
	assert_output(
		CHECKPOINTING(
			"K=0123456789abcdeffedcba9876543210; echo $K >key; counter a;"
			"inside a 'head -c 300000 /dev/urandom >/tmp/noise';"
			"runsbx checkpoint a --file plain --leave-running;"
			"echo hunter2 >short; printf '%032d' 0 >dull;"
			"for key in short dull none /dev/zero f; do"
			"  cause runsbx checkpoint a --file f --key-file $key; done;"
			"runsbx checkpoint a --file f --key-file key; echo x$K >other;"
			"cause back b f; cause back b f --key-file other;"
			"cause back b plain --key-file key; cp f g; edit flip g 200000;"
			"cause back b g --key-file key; cause back b f --key-file key --report f;"
			"printf '\\357\\273\\277%s \\r\\n\\r\\n' $K >dos; back b f --key-file dos;"
			"count b; status inside b 'test -e dos'"),
		"the key in short is too weak: it needs 16 bytes, of which 8 differ\n"
		"the key in dull is too weak: it needs 16 bytes, of which 8 differ\n"
		"cannot read --key-file none: No such file or directory\n"
		"--key-file /dev/zero is larger than 64 KiB, so it is no key\n"
		"--file f would overwrite its own key\n"
		"the checkpoint 'f' is encrypted\n"
		"wrong key for the checkpoint 'f'\n"
		"the checkpoint 'plain' is not encrypted, so no key vouches for it\n"
		"the checkpoint 'g' is corrupt: a chunk fails its authentication\n"
		"--report f would overwrite the checkpoint or its key\n1\n1\n");
}

Test(checkpoint, encryption_hides_the_contents_anew_each_time)
{
	assert_output(
		CHECKPOINTING(
			"up a; head -c 32 /dev/urandom >key; echo 'a fairly long phrase' >words;"
			"inside a 'cd /tmp; head -c 600000 /dev/urandom >a; echo tell-tale >>a;"
			"  head -c 600000 /dev/urandom >>a';"
			"save() { runsbx checkpoint a --leave-running --file \"$@\"; };"
			"save plain; save one --key-file key; save two --key-file key;"
			"save three --key-file words; grep -al tell-tale plain one two three;"
			"for f in one two; do tail -c +1000 $f | head -c 99 | cksum; done |"
			"  uniq | wc -l; back b three --key-file words"),
		"plain\n2\n");
}

Test(checkpoint, one_file_is_restored_many_times_at_once)
{
	assert_output(
		CHECKPOINTING("counter a; count a; runsbx checkpoint a --file f; sum=$(cksum f);"
			      "for id in b c d e; do back $id f & done; wait;"
			      "count b; count b; inside b 'touch /tmp/mine';"
			      "for id in c d e; do count $id; inside $id 'test ! -e /tmp/mine';"
			      "done; test \"$sum\" = \"$(cksum f)\""),
		"1\n2\n3\n2\n2\n2\n");
}

Test(checkpoint, the_policy_is_the_restoring_commands)
{
	assert_output(
		CHECKPOINTING(
			"mkdir out; touch old new; counter a --share out --hide old -e A=1;"
			"runsbx checkpoint a --file f; back b f --hide new -e B=2 --disk 1M;"
			"inside b 'echo ${A-} $B $(ls); touch out/x; df -k . | grep -c \" 1024 \"';"
			"count b; ls out; cause back c f --import-tar f"),
		"2 f old out\n1\n1\na checkpoint brings its own files\n");
}

Test(checkpoint, files_open_nothing_to_a_lesser_user)
{
	static const char script[] =
		"mkdir -m 700 theirs; touch theirs/f; chown -R 4242 theirs; up a --user nobody;"
		"inside a 'touch /tmp/mine'; runsbx checkpoint a --file f --leave-running;"
		"back b f --user nobody; runsbx exec a --user root chmod 755 theirs;"
		"runsbx checkpoint a --file f; refused back c f --user nobody | sed 's/.*: //';"
		"back c f --user nobody --any-user; inside c 'ls theirs'";

	if (geteuid() != 0)
		cr_skip_test("only root's sandboxes can read more than their user");
	assert_output(CHECKPOINTING(script),
		      "the sandbox's user could not have made that change; if you trust the "
		      "checkpoint, add --any-user\nf\n");
}

Test(checkpoint, holds_placeholders_and_no_secret)
{
	assert_output(CHECKPOINTING("export TOKEN=made-up-value-1 OTHER=made-up-value-2;"
				    "FLAGS='--secret TOKEN@api.test --dns 127.0.0.1:9'; counter a;"
				    "old=$(inside a 'echo $TOKEN'); runsbx checkpoint a --file f;"
				    "edit unpack f >all; grep -aq $old all;"
				    "status grep -aq -e made-up-value -e 'PRIVATE KEY' all;"
				    "back b f; test $old = $(inside b 'echo $TOKEN');"
				    "FLAGS=; back c f; inside c 'echo ${TOKEN-none}'"),
		      "1\nnone\n");
}

Test(checkpoint, is_audited)
{
	assert_output(
		CHECKPOINTING(
			"counter a --audit log; runsbx fork a b --memory --detach;"
			"runsbx delete --force b; runsbx checkpoint a --file f;"
			"back c f --audit log; runsbx delete --force c;"
			"runsbx audit verify log >/dev/null; grep -o -e '\"action\":\"[cf][a-z]*\"'"
			" -e '\"memory_of[^,]*' -e '\"checkpoint[a-z]*\":[^,]*' log | sort"),
		"\"action\":\"checkpoint\"\n\"action\":\"fork\"\n\"checkpoint\":\"f\"\n"
		"\"checkpointed\":true\n\"memory_of\":\"a\"\n");
}

Test(checkpoint, a_fork_with_memory_goes_its_own_way)
{
	assert_output(
		CHECKPOINTING("counter a; count a; runsbx fork a b --memory --detach; count b;"
			      "count b; count a; cause runsbx fork a b --memory --detach;"
			      "count a; runsbx delete --force a;"
			      "runsbx fork --memory b c --detach; runsbx checkpoint c --file f;"
			      "back d f; count d; count b"),
		"1\n2\n3\n2\nsandbox 'b' already exists\n3\n4\n4\n");
}

Test(checkpoint, requests_wait_their_turn)
{
	static const char script[] =
		"counter a; for id in b c d e; do runsbx fork a $id --memory --detach &"
		"  inside a : & done; wait; for id in b c d e; do count $id; done;"
		"inside a 'head -c 1M /dev/urandom >/tmp/big'; mkfifo slow;"
		"runsbx checkpoint a --file slow & exec 3<slow; head -c 100000 <&3 >f;"
		"runsbx exec a true 2>told & late=$!; soon grep -q '(runsbx) S' /proc/$late/stat;"
		"cat <&3 >>f; wait $late || grep -c -e 'was checkpointed' -e 'not found' told;"
		"back a f; count a";

	assert_output(CHECKPOINTING(script), "1\n1\n1\n1\n1\n1\n");
}

/* The two counts that a guest keeps in a file and in memory must agree in every copy. */
Test(checkpoint, a_file_that_is_being_written_is_taken_at_the_same_moment)
{
	assert_output(
		CHECKPOINTING(
			"up a -- perl -e 'open F, q(+>/tmp/f); print F q(x) x 8e6; for ($n = 0;;"
			"  $n++) { seek F, 8e6, 0; read F, $old, 9; exit 1 if $old != $n;"
			"  exit 0 if -e q(/tmp/end); seek F, 8e6, 0; printf F q(%9d), $n + 1 }';"
			"soon inside a 'test $(wc -c </tmp/f) -gt 8000000' 2>/dev/null;"
			"runsbx fork a b --memory --detach;"
			"runsbx checkpoint a --file f --leave-running; back c f;"
			"for id in a b c; do inside $id 'touch /tmp/end' 2>/dev/null || :;"
			"  status runsbx wait $id; done"),
		"0\n0\n0\n");
}

static const char make_files[] =
	"mkdir -p image/moved/sub image/same image/replaced;"
	"for f in edited gone mode linked same/edited moved/sub/f replaced/f; do"
	"  echo image >image/$f; done; ln image/linked unmet; up a --user root;"
	"inside a 'cd image; echo a >>edited; echo a >>same/edited; echo a >>linked; rm gone;"
	"  chmod 600 mode; mv moved here; rm -r replaced; mkdir replaced new;"
	"  for f in z a m b; do echo $f >new/$f; done; ln new/a hard; ln -s new/a soft; : >empty;"
	"  mkfifo fifo; truncate -s 1G holes; echo end >>holes; chown 7:8 new/m;"
	"  touch -a -d @1000.5 new/b empty; echo shared >/dev/shm/x; mkdir /dev/shm/d;"
	"  echo mine >/dev/mine';"
	"runsbx exec a -w image -- python3 -S -c \"import os, socket\n"
	"socket.socket(socket.AF_UNIX).bind('socket'); os.setxattr('hard', 'user.a', b'b')\";";

Test(checkpoint, files_come_back_as_programs_remember_them)
{
	static const char script[] =
		"look() { inside $1 'ls -U image/new; stat -c %b image/holes; all=\"image /dev/shm"
		"  /dev/mine /dev/null\"; find $all ! -type d -printf \"%p %s %A@\\n\" | sort;"
		"  find $all -printf \"%p %D %i %M %n %U %G %T@ %C@ %l\\n\" | sort';"
		"  runsbx diff $1; };"
		"look a >before; runsbx fork a b --memory --detach; runsbx checkpoint a --file f;"
		"mkdir extra; back c f --user root --mount src=extra,dst=/made/up;"
		"runsbx checkpoint c --file f --leave-running; back d f --user root;"
		"for id in b c d; do look $id | diff before -; done; grep -c ^image/socket before;"
		"inside d 'cat unmet /dev/shm/x /dev/mine; tail -c 4 image/holes';"
		"runsbx exec d -- python3 -Sc 'import os; print(os.listxattr(\"image/new/a\"))';"
		"inside c 'touch image/n1 image/n2; (find image ! -name hard -printf \"%i\\n\";"
		"  stat -c %i /made) | sort | uniq -d'";

	assert_output(CHECKPOINTING(xasprintf("%s%s", make_files, script)),
		      "2\nimage\na\nshared\nmine\nend\n['user.a']\n");
}

/* As on another host, where two files of the image have each other's numbers. */
Test(checkpoint, a_file_in_use_keeps_its_number_and_no_other_gets_it)
{
	static const char script[] =
		"echo same >held; cp -p held other; up a -- sh -c 'exec 3<held; : >/tmp/in; sleep "
		"100';"
		"soon inside a 'test -e /tmp/in'; old=$(inside a 'stat -c %i held');"
		"runsbx checkpoint a --file f; mv held swap; mv other held; mv swap other;"
		"back b f; for i in 1 2; do inside b 'stat -c \"%i %n\" held other; ls -i' |"
		"  awk -v old=$old '$1 == old { print $2 }'; done";

	assert_output(CHECKPOINTING(script), "held\nheld\nheld\nheld\n");
}

Test(checkpoint, apply_still_knows_what_the_host_had)
{
	assert_output(CHECKPOINTING("echo old >calm; echo old >raced; up a;"
				    "inside a 'echo new >calm; echo new >raced';"
				    "runsbx checkpoint a --file f; echo host >raced; back b f;"
				    "status runsbx apply b --only raced 2>/dev/null;"
				    "runsbx apply b --only calm >/dev/null; cat calm raced"),
		      "125\nnew\nhost\n");
}

Test(checkpoint, files_of_version_1_are_still_read)
{
	assert_output(
		CHECKPOINTING(
			"S=$SOURCE/test/e2e/checkpoint-v1; back a $S.plain --user root;"
			"back b $S.encrypted --user root --key-file $S.key; for id in a b; do"
			"  inside $id 'cd /sample; echo $(cat hard soft /dev/shm/memory;"
			"  tail -c 4 holes; stat -c \"%i %h %a %u %Y %s\" text holes; ls -U)';"
			"done | uniq -c | tr -s ' '"),
		" 2 words words memory end 4503599627370518 2 640 7 1700000000 6 4503599627370520 "
		"1 644 0 1700000000 1048580 fifo holes soft hard text\n");
}
