/* --audit, --label and the audit verb. The relay's records are in test/egress and test/secrets. */
#include "test/e2e/named.h"

/* `events EVENTS KEY...` prints those fields of the records in ./log, with $PWD as a dot. */
#define FUNCTIONS                                                                             \
	"events() { /usr/bin/python3 -ISc 'import json, os, sys\n"                            \
	"for record in map(json.loads, open(\"log\")):\n"                                     \
	"    if record[\"event\"] in sys.argv[1].split(\",\"):\n"                             \
	"        words = [record[key] for key in sys.argv[2:] if key in record]\n"            \
	"        print(\" \".join(map(str, words)).replace(os.getcwd(), \".\"))' \"$@\"; }\n" \
	"verdict() { runsbx audit verify \"$@\" | sed -n '1s/[0-9]* records.*/ok/; 1p'; }\n"

static struct process *run(const char *script)
{
	return process_finish(process_start(
		named_script(unprivileged_user(), xasprintf("%s%s", FUNCTIONS, script))));
}

Test(audit, misses_nothing_that_strace_sees)
{
	assert_output(run("for platform in auto ptrace; do mkdir $platform; (cd $platform;"
			  " /usr/bin/python3 -B $SOURCE/test/e2e/audit_strace.py"
			  " --platform $platform); done"),
		      "");
}

Test(audit, records_commands_with_their_arguments_folder_and_parent)
{
	assert_output(
		run("mkdir in; printf '#!/bin/sh\\nexit 3\\n' >in/s; chmod +x in/s;"
		    "status runsbx --audit log -- sh -c 'cd in; ./s \"a b\" \"\"; kill -9 $$' 2>&1;"
		    "events exec folder args | tail -n 1; events exec path | tail -n 1;"
		    "test $(events exec pid | head -n 1) = $(events exec parent | tail -n 1);"
		    "events exit,result event exit_code signal; stat -c %a log"),
		"137\n./in ['./s', 'a b', '']\n./in/s\nexit 3\nexit 9\nresult 137 9\n600\n");
}

Test(audit, records_where_a_change_landed_however_it_was_spelled)
{
	assert_output(
		run("mkdir real; ln -s real way; runsbx --audit log -- /usr/bin/python3 -ISc '"
		    "import os\n"
		    "os.umask(0o22)\n"
		    "fd = os.open(\"way/f\", os.O_CREAT | os.O_WRONLY)\n"
		    "os.fchmod(fd, 0o4700)\n"
		    "open(f\"/proc/self/fd/{fd}\", \"a\")\n"
		    "os.utime(fd)\n"
		    "os.setxattr(fd, \"user.a\", b\"b\")\n"
		    "os.chown(fd, os.getuid(), -1)\n"
		    "os.truncate(\"way/f\", 5)\n"
		    "os.link(\"way/f\", \"hard\")\n"
		    "os.symlink(\"text\", \"soft\")\n"
		    "os.mkdir(\"way/../d\")\n"
		    "os.rename(\"f\", \"d/g\", src_dir_fd=os.open(\"way\", os.O_PATH))\n"
		    "os.unlink(\"soft\")\n"
		    "os.rmdir(\"d\")' 2>/dev/null || :;"
		    "events open,chmod,touch,set-xattr,chown,truncate,link,create,rename,remove"
		    " event path to access created mode target error | grep -F ' ./'"),
		"open ./real/f write True\nchmod ./real/f 4700\nopen ./real/f write\n"
		"touch ./real/f\nset-xattr ./real/f\nchown ./real/f\ntruncate ./real/f\n"
		"link ./real/f ./hard\ncreate ./soft 0777 text\ncreate ./d 0755\nopen ./real path\n"
		"rename ./real/f ./d/g\nremove ./soft\nremove ./d ENOTEMPTY\n");
}

Test(audit, records_denials_and_limits)
{
	assert_output(
		run("echo x >private; status runsbx -q --audit log --hide private --read-only"
		    " --max-output 1 -- sh -c '(cat private; touch new) 2>&-; echo xx; sleep 60'"
		    " 2>/dev/null >/dev/null;"
		    "events denial,limit event kind subject limit | grep -F -e ' ./' -e limit"
		    " | uniq"),
		"denial hidden ./private\ndenial read-only ./new\nlimit output\n");
}

Test(audit, keeps_hostile_bytes_as_data)
{
	assert_output(
		run("name=$(printf 'a\\n{\"\\033[2J\\377\\342\\200\\256\\\\');"
		    "runsbx --audit log --audit-io 1k --label \"k=$(printf '\\033')\" -- sh -c"
		    " 'touch \"$1\"; printf \"\\0\\376\"' sh \"$name\" >/dev/null;"
		    "verdict log; runsbx audit show log >shown; grep -c 'x1b.2J.xff' shown;"
		    "LC_ALL=C grep -c '[^ -~]' log shown || :;"
		    "test \"$(events open path_base64 | base64 -d)\" = \"$PWD/$name\";"
		    "events stdout data_base64"),
		"intact: ok\n2\nlog:0\nshown:0\nAP4=\n");
}

Test(audit, records_streams_up_to_the_limit_and_passes_them_whole)
{
	assert_output(run("printf abcdef | runsbx --audit log --audit-io 4 -- sh -c 'cat;"
			  " printf e >&2' 2>err | cat; echo; events stdin,stdout,stderr event data"
			  " truncated | sort"),
		      "abcdef\nstderr e\nstdin abcd True\nstdout abcd True\n");
}

Test(audit, is_out_of_the_guests_reach_even_in_a_share)
{
	assert_output(
		run("mkdir d; echo 0123456789abcdef >d/key;"
		    "runsbx --share . --show d/log --audit d/log --audit-key d/key -- sh -c '"
		    " ls d; cat d/key; echo x >d/log; echo x >d/new; mv d/new d/log; rm -f d/log;"
		    " ln d/log l; mv d e; cat e/log e/key; rm -rf e; :' 2>/dev/null;"
		    "verdict d/log --audit-key d/key; ln d/log twin;"
		    "refused runsbx --audit twin -- true | grep -c 'hard link';"
		    "refused runsbx --audit out -- true 3>out <out | grep -c streams;"
		    "ln -s ~/.profile planted; refused runsbx --audit planted -- true | grep -c "
		    "symlink;"
		    "runsbx --audit log --keep . -- sh -c 'echo x >log; :' 2>/dev/null || :;"
		    " verdict log"),
		"intact: ok\n1\n1\n1\nintact: ok\n");
}

Test(audit, verify_finds_edits_gaps_and_a_missing_end)
{
	assert_output(
		run("runsbx --audit log --report report -- true;"
		    "hash=$(sed 's/.*audit_hash\": \"\\(.*\\)\".*/\\1/' report);"
		    "check() { verdict - | cut -d: -f2 | tr -s 0-9 N; };"
		    "verdict log --expect $hash; sed '2s/true/trap/' log | check;"
		    "sed 3d log | check; sed '3{h;d};4G' log | check; sed '$d' log | check;"
		    "head -c -9 log | check; check </dev/null;"
		    "{ printf '\\357\\273\\277'; sed 's/$/\\r/' log; } | check;"
		    "runsbx --audit other -- true; verdict other --expect $hash | cut -d: -f2;"
		    "status runsbx audit verify /dev/null | tail -n 1"),
		"intact: ok\n line N does not match its hash\n line N is record N, where N is due\n"
		" line N is record N, where N is due\n the run that starts at line N has no end\n"
		" line N is not a whole record\n it holds no record\n ok\n"
		" no record has the expected hash\n1\n");
}

Test(audit, chain_is_as_documented_and_a_key_cannot_be_done_without)
{
	assert_output(
		run("echo 0123456789abcdef >key; echo fedcba9876543210 >wrong;"
		    "runsbx --audit log --audit-key key -- true; runsbx --audit plain -- true;"
		    "/usr/bin/python3 -ISc 'import hashlib, hmac\n"
		    "for name in \"log\", \"plain\":\n"
		    "    last = b\"0\" * 64\n"
		    "    for line in open(name, \"rb\"):\n"
		    "        text, last = last + line[:-76], line[-67:-3]\n"
		    "        keyed = hmac.new(b\"0123456789abcdef\", text, \"sha256\")\n"
		    "        made = keyed if name == \"log\" else hashlib.sha256(text)\n"
		    "        assert made.hexdigest() == last.decode()';"
		    "verdict log --audit-key wrong | cut -d: -f2;"
		    "verdict plain --audit-key key | cut -d: -f2;"
		    "refused runsbx audit verify log; refused runsbx --audit log -- true | cut "
		    "-d';' -f1"),
		" line 1 does not match its HMAC\n line 1 has no HMAC\n"
		"runsbx: log was written with a key; give it with --audit-key\n"
		"runsbx: the audit log log was begun with --audit-key\n");
}

Test(audit, runs_share_one_chain_and_no_other_file_is_touched)
{
	assert_output(
		run("for i in 1 2 3 4; do runsbx --audit log -- ls -R /etc >/dev/null 2>&1 &"
		    " done; wait; runsbx audit verify log | sed -n '1s/.* of //p';"
		    "echo precious >notes; refused runsbx --audit notes -- true | cut -d';' -f1;"
		    "cat notes"),
		"4 runs\nrunsbx: notes does not end as an audit log does\nprecious\n");
}

Test(audit, the_sandbox_stops_when_the_log_cannot_be_written)
{
	assert_output(
		run("flood='i=0; while [ $i -lt 200000 ]; do i=$((i+1)); : </dev/null; done;"
		    " touch survived'; cause() { sed 's/[;,].*//'; };"
		    "refused runsbx --share . --audit /dev/full -- sh -c \"$flood\" | cause;"
		    "(ulimit -f 400; refused runsbx --share . --audit cut -- sh -c \"$flood\") | "
		    "cause;"
		    "verdict cut | cut -d: -f2;"
		    "refused runsbx --share . --audit log --audit-limit 100k -- sh -c \"$flood\""
		    " | cause; verdict log; events limit limit;"
		    "mkfifo pipe; head -n 9 pipe >/dev/null &"
		    " refused runsbx --share . --audit pipe -- sh -c \"$flood\" | cause;"
		    "test ! -e survived"),
		"runsbx: cannot write the audit log /dev/full: No space left on device\n"
		"runsbx: cannot write the audit log cut: File too large\n"
		" the run that starts at line 1 has no end\n"
		"runsbx: the audit log log reached its limit\nintact: ok\naudit\n"
		"runsbx: cannot write the audit log pipe: Broken pipe\n");
}

Test(audit, a_slow_reader_loses_nothing)
{
	assert_output(
		run("mkfifo pipe; (sleep 0.3; cat) <pipe >log &"
		    " runsbx --audit pipe -- sh -c 'i=0; while [ $i -lt 3000 ]; do i=$((i+1));"
		    " : </etc/passwd; done'; wait; verdict log;"
		    "events open path | grep -c ^/etc/passwd"),
		"intact: ok\n3000\n");
}

Test(audit, what_was_sent_is_written_though_runsbx_is_killed)
{
	assert_output(run("mkfifo pipe out; cat pipe >log &"
			  " runsbx --audit pipe -- sh -c ': >last; echo; exec sleep 60' >out &"
			  " read -r line <out; kill -9 $!; wait; events open path | grep last;"
			  "verdict log | cut -d: -f2"),
		      "./last\n the run that starts at line 1 has no end\n");
}

Test(audit, ties_each_exec_to_its_labels_and_records_the_hosts_acts)
{
	assert_output(
		run("up a --audit log --audit-io 1k --label team=x --label call=none;"
		    "printf in | runsbx exec a --label call=1 -- sh -c 'cat >one';"
		    "events result labels; runsbx exec a -q --label call=2 --max-output 1"
		    " -- sh -c 'echo xx; sleep 60' >/dev/null || echo $?;"
		    "runsbx cp a:$PWD/one got; runsbx cp got a:/tmp; runsbx tar a --file a.tar;"
		    "runsbx pause a; runsbx resume a; runsbx fork a b --detach; inside b 'rm one';"
		    "runsbx delete a b; events stdin,limit,remove event job labels;"
		    "events open path labels | grep /one; events request action path;"
		    "runsbx audit show log --label call=2 | grep -c -e one -e cat || :; verdict "
		    "log"),
		"{'team': 'x', 'call': '1'}\n137\nstdin 1 {'team': 'x', 'call': '1'}\n"
		"limit 2 {'team': 'x', 'call': '2'}\nremove 1 {'team': 'x', 'call': 'none'}\n"
		"./one {'team': 'x', 'call': '1'}\ncopy-out ./one\ncopy-in /tmp\nexport\npause\n"
		"resume\nfork\ndelete\ndelete\n0\nintact: ok\n");
}

Test(audit, policy_lets_the_trial_pass_and_little_else)
{
	assert_output(
		run("mkdir work data tools out spare 'in,put'; echo 1 >'data/a $b'; echo 2 "
		    ">data/other;"
		    "touch data/mark 'in,put/f'; echo 'echo 3' >tools/t; ln -s tools current; cd "
		    "work;"
		    "job='cat \"$1/data/a \\$b\" $1/in,put/f; test -e $1/data/mark; sh "
		    "$1/current/t;"
		    " : >$1/out/f';"
		    "runsbx --audit log --share ../out --share ../spare --share ../in,put"
		    " --memory 1G -- sh -ec \"$job\" sh $OLDPWD; runsbx audit policy log >policy;"
		    "sed \"1d; s,$OLDPWD,,g\" policy;"
		    "top=$OLDPWD; eval \"set -- $(sed '1,2d; s/^/--/; s/ = /=/' policy | tr '\\n' "
		    "' ')\";"
		    "runsbx \"$@\" -- sh -ec \"$job; ls \\$1/data\" sh $top"),
		"1\n3\nversion = 1\nmemory = 1G\nview = project\nshow = \"/data/a \\$b\"\n"
		"show = /data/mark\nshow = /tools/t\nshow = /current/t\nread-only = true\n"
		"mount = "
		"\"type=bind,\\\"source=/in,put\\\",\\\"destination=/in,put\\\",readonly\"\n"
		"share = /out\n1\n3\na $b\nmark\n");
}

Test(audit, policy_shows_no_credentials_that_the_trial_did_not)
{
	assert_output(
		run("mkdir ~/.ssh ~/.aws ~/.kube ~/own; echo 1 >~/.ssh/id; echo 2 "
		    ">~/.aws/credentials;"
		    "echo 3 >~/own/f; up a --audit log --view project --show ~/.aws --show ~/.kube;"
		    "inside a 'mkdir ~/own; : >~/own/f; mkdir ~/.ssh; : >~/.ssh/id; :' 2>/dev/null;"
		    "runsbx exec a --label k=v -- sh -c 'cat ~/.aws/credentials ~/own/f ~/.ssh/id;"
		    " mkdir ~/.ssh; :' 2>/dev/null; runsbx delete a;"
		    "runsbx audit policy log --label k=v | sed -n \"s,^show = $HOME,,p\""),
		"2\n/.aws\n");
}

Test(audit, policy_grants_no_more_than_the_trial_had)
{
	assert_output(run("top=$PWD; mkdir -p work a/ro d/pub; echo secret >d/private; cd work;"
			  "derive() { rm -f log; runsbx --audit log \"$@\";"
			  " runsbx audit policy log | sed \"1,3d; s,$top,,g\"; };"
			  "derive --mount type=bind,src=$top/a/ro,dst=$top/a/ro,readonly --"
			  " sh -c \"mv $top/a $top/b; mkdir -p $top/a/ro; touch $top/a/ro/x\";"
			  "derive --view project --show ../d/pub -- test -d $top/d;"
			  "derive --read-only -- sh -c ': >/dev/shm/x'"),
		      "mount = type=bind,source=/a/ro,destination=/a/ro,readonly\n"
		      "show = /d/pub\nread-only = true\nread-only = true\n");
}

Test(audit, policy_keeps_the_symlinks_and_listings_that_the_trial_used)
{
	assert_output(
		run("top=$PWD; mkdir work venv pub list; ln -s /bin/sh venv/sh; ln -s pub cur;"
		    "echo 1 >pub/f; touch pub/other list/a list/b; cd work;"
		    "printf '#!%s\\ncat ../cur/f ../list/a; ls ../list' $top/venv/sh >job;"
		    "chmod +x job; runsbx --audit log -- ./job; runsbx audit policy log >policy;"
		    "runsbx --policy policy -- sh -c './job; ls ../cur/'"),
		"1\na\nb\n1\na\nb\nf\n");
}

Test(audit, no_flag_spoils_a_log)
{
	assert_output(
		run("seq 20 >k1; seq 30 >k2; runsbx --audit log --audit-key /dev/fd/7 -- true 7<k1;"
		    "for flag in report trace export-tar; do for file in ./log k1; do"
		    " refused runsbx --audit log --audit-key k1 --$flag=$file -- true;"
		    " done; done | grep -c 'would overwrite';"
		    "refused runsbx --audit new --report ./new -- true | grep -c 'would overwrite';"
		    "refused runsbx --audit log --audit-key k2 -- true | grep -c 'another "
		    "--audit-key';"
		    "runsbx --audit log --audit-key k1 -- true; verdict log --audit-key k1;"
		    "runsbx explain --audit next path next || :"),
		"6\n1\n1\nintact: ok\ndeny (--audit next)\n");
}

Test(audit, a_fork_that_cannot_join_the_chain_is_refused)
{
	assert_output(run("up a --audit /dev/fd/5 5>>log; up b --audit moved; mv moved away;"
			  "for id in a b; do refused runsbx fork $id c --detach; done |"
			  " grep -c \"parent's audit log\"; runsbx delete a b; verdict log"),
		      "2\nintact: ok\n");
}

Test(audit, no_record_is_written_through_a_symlink)
{
	assert_output(run("echo kept >victim; ln -s victim out; for flag in audit report trace; do"
			  " refused runsbx --$flag=out -- true; done | grep -c 'is a symlink';"
			  "cat victim"),
		      "3\nkept\n");
}

Test(audit, only_a_descriptor_itself_is_spared_the_symlink_check)
{
	assert_output(run("echo kept >victim; ln -s victim out; for flag in audit report trace; do"
			  " for folder in /proc/self/cwd /dev/fd/7; do"
			  " refused runsbx --$flag=$folder/out -- true 7<.; done; done |"
			  " grep -c 'is a symlink'; cat victim;"
			  "exec 8>report; runsbx --report /proc/$$/fd/8 -- true; grep -c exit_code "
			  "report"),
		      "6\nkept\n1\n");
}

Test(audit, reads_a_log_of_version_1)
{
	assert_output(run("log=$SOURCE/test/e2e/audit-v1.jsonl; verdict $log;"
			  "runsbx audit show $log | diff - $SOURCE/test/e2e/audit-v1.txt;"
			  "runsbx audit policy $log | grep -c '^allow-net = api.test:';"
			  "sed 's/\"version\":1/\"version\":2/' $log >next;"
			  "refused runsbx audit show next | grep -c upgrade"),
		      "intact: ok\n1\n1\n");
}

Test(audit, names_mistakes)
{
	assert_complaint(RUN(.argv = RUNSBX_WITH("--audit-io", "1k", "--", "true")), 125,
			 "--audit FILE");
	assert_complaint(RUN(.argv = RUNSBX_WITH("--label", "a b=c", "--", "true")), 125,
			 "KEY=VALUE");
	assert_complaint(RUN(.argv = RUNSBX_WITH("--audit", "no/log", "--", "true")), 125,
			 "no/log");
	assert_complaint(
		RUN(.argv = RUNSBX_WITH("--audit=log", "--audit-key=/dev/null", "--", "true")), 125,
		"16 to 4096");
	assert_complaint(RUN(.argv = RUNSBX_WITH("audit", "list", "log")), 125,
			 "show, verify or policy");
	assert_complaint(RUN(.argv = RUNSBX_WITH("audit", "show", "/etc/passwd")), 125,
			 "no record");
}
