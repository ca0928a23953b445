/* Processes across a checkpoint: their memory, threads, signals and family, and real programs. */
#include "test/e2e/named.h"
#include "test/e2e/stress.h"

static const char *on(const char *platform, const char *script)
{
	return xasprintf("FLAGS='--platform %s'; BIN=%s;"
			 "edit() { python3 -BS $SOURCE/test/e2e/checkpoint_state.py \"$@\"; };"
			 /* The sandbox may end at the word, and take the teller with it. */
			 "tell() { inside $1 \": >$2\" 2>/dev/null || :; };"
			 "back() { runsbx restore --detach --timeout 120 $FLAGS \"$@\"; }; %s",
			 platform, guest_program(""), script);
}

PLATFORM_TEST(restore, processes_keep_their_state)
{
	static const char script[] =
		"up a -- $BIN/keeps >a.out 2>&1; soon grep -q . a.out;"
		"runsbx checkpoint a --file one --leave-running; back b --file one >b.out 2>&1;"
		"runsbx pause b; runsbx checkpoint b --file two --leave-running; field b state;"
		"runsbx resume b; back c --file two --platform $OTHER --no-fast-path >c.out 2>&1;"
		"runsbx fork c d --memory --detach >d.out 2>&1;"
		"for id in a b c d; do tell $id go; status runsbx wait $id; cat $id.out; "
		"done";
	const bool is_ptrace = streq(platform, "ptrace");
	const char *whole = xasprintf("OTHER=%s; %s", is_ptrace ? "notify" : "ptrace", script);

	assert_output(process_finish(process_start(named_script(
			      is_ptrace ? unprivileged_user() : USER_CALLER, on(platform, whole)))),
		      "paused\n0\nready\nkept\n0\nkept\n0\nkept\n0\nkept\n");
}

/* The other copy shows that there was time enough to write. */
PLATFORM_TEST(restore, a_paused_copy_runs_nothing_until_it_is_resumed)
{
	static const char script[] =
		"up a -- sh -c 'while :; do echo; sleep 0.01; done' >a.out; soon test -s a.out;"
		"runsbx checkpoint a --file f; back b --file f --paused >b.out;"
		"back c --file f >c.out; soon test -s c.out; field b state; wc -c <b.out;"
		"runsbx resume b; soon test -s b.out; field b state";

	assert_output(NAMED(on(platform, script)), "paused\n0\nrunning\n");
}

/* Every fourth checkpoint leaves the sandbox running, and is itself restored. */
PLATFORM_TEST(restore, cycles_at_random_moments)
{
	static const char script[] =
		"up a -- $BIN/churn >out 2>&1; cycle=0;"
		"awk -v n=$CYCLES -v seed=$SEED 'BEGIN { srand(seed); while (n--) print rand() ^ 3 "
		"/ 20 }' |"
		"while read -r delay; do cycle=$((cycle + 1)); sleep $delay;"
		"  test $((cycle % 4)) != 0 || runsbx checkpoint a --file f --leave-running;"
		"  runsbx checkpoint a --file f || { cat out; exit 1; };"
		"  back a --file f >>out 2>&1 || { cat out; exit 1; }; done;"
		"tell a stop; status runsbx wait a; sed '/was checkpointed/d; "
		"s/^[1-9][0-9]* rounds$/sound/' out";
	const int cycles = stress_setting("STRESS_CYCLES", 12);
	struct command command = named_script(
		USER_CALLER, on(platform, xasprintf("CYCLES=%d SEED=%d; %s", cycles,
						    stress_setting("STRESS_SEED", 1), script)));

	command.deadline_s += 2 * cycles;
	assert_output(process_finish(process_start(command)), "0\nsound\n");
	stress_count("cycles", (unsigned long)cycles);
}

/* The first loses the vDSO, and the second has clocks that would go back as well. */
Test(restore, another_kernel_or_boot_will_do_but_not_a_lesser_processor)
{
	static const char script[] =
		"up a -- $BIN/churn >out 2>&1; soon inside a 'test -s journal'; runsbx checkpoint "
		"a --file f;"
		"cp f g; edit g feature avx1024; refused back a --file g | grep -c "
		"\"processor.*'avx1024'\";"
		"for change in kernel uptime; do edit f $change; back a --file f >out 2>&1;"
		"  inside a 'grep -c vdso /proc/$(pgrep -ox churn)/maps || :';"
		"  runsbx checkpoint a --file g; back a --file g >out 2>&1;"
		"  tell a stop; status runsbx wait a; runsbx delete a; done;"
		"up a -- python3 -Sc 'import os, time; print(flush=True)\n"
		"while time.monotonic() < 3e8: time.sleep(0.01)\n"
		"time.sleep(0.01); print(os.getpid() > 0)' >out 2>&1;"
		"soon test -s out; runsbx checkpoint a --file f; edit f uptime;"
		"runsbx restore a --file f --timeout 60";

	assert_output(NAMED(on("auto", script)), "1\n0\n0\n0\n0\nTrue\n");
}

/* Its one process is a static program in its own layer, which needs no more than SSE2. */
Test(restore, a_process_of_version_1_goes_on)
{
	static const char script[] =
		"mkdir empty; up a --rootfs empty; runsbx checkpoint a --file here;"
		"cp $SOURCE/test/e2e/checkpoint-process-v1.checkpoint f; edit f processor here;"
		"echo 7 | status runsbx restore a --rootfs empty --file f --any-user --timeout 60";

	assert_output(NAMED(on("auto", script)), "pipe memory signal thread 7\n3\n");
}

/* Whatever it holds, the sentry refuses it or runs it, and is there to be told to stop. */
Test(restore, spoilt_state_is_refused_or_stays_inside)
{
	static const char script[] =
		"up a -- $BIN/churn >out 2>&1; soon inside a 'test -s journal'; runsbx checkpoint "
		"a --file f;"
		"for seed in $(seq $FIRST $LAST); do cp f g; edit g spoil $seed;"
		"  if back a --file g >out 2>&1; then runsbx delete --force a 2>out; else echo "
		"refused; fi;"
		"  ! grep -a -e Sanitizer -e 'runtime error' -e 'sentry' out >&2 || echo seed "
		"$seed;"
		"done | sort -u";
	const int first = stress_setting("STRESS_SEED", 1),
		  count = stress_setting("STRESS_CYCLES", 24);
	struct command command = named_script(
		USER_CALLER,
		on("auto", xasprintf("FIRST=%d LAST=%d; %s", first, first + count - 1, script)));

	command.deadline_s += 2 * count;
	assert_output(process_finish(process_start(command)), "refused\n");
	stress_count("spoilt", (unsigned long)count);
}

/* The test stands in for an hour's sleep, by cutting down the time that the host has noted as left.
 */
PLATFORM_TEST(restore, a_sleep_goes_on_for_the_time_that_was_left)
{
	static const char script[] =
		"up a -- python3 -Sc 'import ctypes; long = ctypes.c_long * 2; left = long(); "
		"print(flush=True)\n"
		"wanted = long(3600, 0); print(ctypes.CDLL(None).nanosleep(wanted, left), "
		"list(wanted))' >out;"
		"soon test -s out; soon inside a 'ps -o stat= -C python3 | grep -q S'; runsbx "
		"checkpoint a --file f 2>&-;"
		"edit f sleep; runsbx restore a --file f --timeout 60 $FLAGS";

	assert_output(NAMED(on(platform, script)), "0 [3600, 0]\n");
}

Test(restore, the_audit_log_knows_only_the_processes_that_guests_know)
{
	assert_output(
		NAMED(on("auto",
			 "up a; inside a 'sh -c \"sleep 100 & echo \\$\\$ \\$!; wait\" >ids &';"
			 "soon inside a 'test -s ids'; set -- $(inside a 'cat ids');"
			 "runsbx checkpoint a --file f; back a --file f --audit log; runsbx delete "
			 "--force a;"
			 "python3 -Sc 'import json\nfor r in map(json.loads, open(\"log\")):\n"
			 "  if \"pid\" in r: print(r[\"event\"], r[\"pid\"], r.get(\"parent\"))' |"
			 "grep -e spawn -e exit | sed \"s/$1/sh/; s/$2/sleep/\"")),
		"spawn sh None\nspawn sleep sh\n");
}

Test(restore, a_program_that_is_shared_by_itself_may_be_replaced)
{
	static const char script[] =
		"FLAGS='--mount type=bind,readonly,src=tool,dst=/dev/tool';"
		"cp /bin/sh tool; up a -- /dev/tool -c 'echo; until test -e go; do sleep 0.01; "
		"done; exit 3' >out 2>&1;"
		"soon test -s out; for next in true false; do runsbx checkpoint a --file f;"
		"  rm tool; cp /bin/$next tool; back a --file f; done;"
		"status inside a /dev/tool; tell a go; status runsbx wait a";

	assert_output(NAMED(on("auto", script)), "1\n3\n");
}

static void assert_refused(const char *program, const char *cause)
{
	const struct process *run =
		NAMED(on("auto", xasprintf("up a -- python3 -Sc '%s\nprint(flush=True)\nwhile not "
					   "os.path.exists(\"go\"): "
					   "time.sleep(0.01)\nos._exit(0)' >out; soon test -s out;"
					   "refused runsbx checkpoint a --file f | grep -c "
					   "'process [0-9]* (python3) %s';"
					   "tell a go; status runsbx wait a; ls",
					   xasprintf("import ctypes, os, signal, struct, time; "
						     "libc = ctypes.CDLL(None)\n%s",
						     program),
					   cause)));

	assert_output(run, "1\n0\nout\n");
}

Test(restore, what_cannot_be_saved_is_named_and_runs_on)
{
	assert_refused(
		"code = ctypes.create_string_buffer(struct.pack(\"HBBI\", 6, 0, 0, 0x7fff0000))\n"
		"assert libc.prctl(22, 2, struct.pack(\"HP\", 1, ctypes.addressof(code))) == 0",
		"has a seccomp filter");
	assert_refused("child = os.fork()\nif not child: signal.pause()\n"
		       "assert libc.ptrace(0x4206, child, 0, 0) == 0",
		       "is traced by a debugger");
	assert_refused(
		"if not libc.syscall(56, 0x400 | signal.SIGCHLD, 0, 0, 0, 0): signal.pause()",
		"shares its memory, descriptors or folders");
	/* 0x4000 is MAP_NORESERVE. Each private one is kept apart from the next. */
	assert_refused("import mmap; maps = []\nfor _ in range(5):\n"
		       "  maps += [mmap.mmap(-1, size, 0x4002, prot) for size, prot in ((999 << "
		       "30, 3), (8 << 20, 0))]\n"
		       "  maps[-2][0] = 1",
		       "brings the mappings");
	assert_refused("import mmap; shared = mmap.mmap(-1, 5 << 40, 0x4001)",
		       "brings the mappings");
}

Test(restore, what_could_not_be_opened_again_is_refused)
{
	static const char in_a_share[] =
		"mkdir s; up a --share s -- sh -c 'exec 3>s/f; chmod 444 s/f; : >s/up; exec sleep "
		"100';"
		"soon test -e s/up; refused runsbx checkpoint a --file f | grep -c 's/f, whose "
		"mode';"
		"chmod 644 s/f; runsbx checkpoint a --file f; back a --share s --file f";

	assert_refused("os.open(\"/proc/self/fd/1\", os.O_PATH | os.O_NOFOLLOW)",
		       "uses /proc/.*/fd/1, which a restore");
	assert_refused("os.open(os.ttyname(os.openpty()[1]), os.O_PATH)",
		       "uses /dev/pts/.*, which a restore");
	assert_output(process_finish(process_start(
			      named_script(unprivileged_user(), on("auto", in_a_share)))),
		      "1\n");
}

Test(restore, the_restoring_command_sets_the_limits)
{
	assert_output(
		NAMED(on("auto",
			 "up a -- python3 -Sc 'import os, time; data = os.urandom(1 << 20) * 100\n"
			 "os.fork() or os._exit(0); print(flush=True); time.sleep(100)' >out;"
			 "soon test -s out; runsbx checkpoint a --file f;"
			 "for limit in '--memory 48M' '--pids 1'; do"
			 "  status runsbx restore b --file f --timeout 60 $limit 2>err; grep -c -- "
			 "\"$limit\" err;"
			 "done")),
		"137\n1\n137\n1\n");
}

Test(restore, a_small_file_cannot_outrun_the_memory_limit)
{
	assert_output(
		NAMED(on("auto",
			 "up a -- sleep 100; runsbx checkpoint a --file f;"
			 "edit f sprinkle; status runsbx restore a --file f --memory 32M 2>err;"
			 "grep -c -- '--memory 32M' err")),
		"137\n1\n");
}

/* Starts sandbox `a`, whose Python runs `before`, waits for /tmp/go, and runs `after`. */
static const char *waiting(const char *flags, const char *before, const char *after)
{
	return xasprintf(
		"up a %s -- python3 -Sc 'import ctypes, mmap, os, struct, time\n%s\n"
		"print(flush=True)\nwhile not os.path.exists(\"/tmp/go\"): time.sleep(0.01)\n"
		"%s' >out 2>&1; soon test -s out;"
		"finish() { tell a /tmp/go; status runsbx wait a; sed /./!d out; };",
		flags, before, after);
}

static void assert_after(const char *start, const char *script, const char *out)
{
	assert_output(NAMED(on("auto", xasprintf("%s %s", start, script))), out);
}

Test(restore, a_region_may_be_larger_than_the_hosts_memory)
{
	assert_after(waiting("",
			     "kib = sum(int(line.split()[1]) for line in open(\"/proc/meminfo\")"
			     " if \"Total:\" in line and line[0] in \"MS\")\n"
			     "maps = [mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)"
			     " for _ in range((kib >> 20) + 2)]; maps[1][5] = 7",
			     "print(maps[1][5])"),
		     "runsbx checkpoint a --file f; back a --file f >out; finish", "0\n7\n");
}

Test(restore, what_would_not_fit_its_own_limits_is_not_deleted)
{
	static const char forks[] = "data = os.urandom(1 << 20) * 24\n"
				    "for _ in range(4): os.fork() or time.sleep(100)";
	static const char script[] =
		"refused runsbx checkpoint a --file f | grep -o 'more than --[a-z]*';"
		"runsbx checkpoint a --file f --leave-running; back b --file f; finish";

	assert_after(waiting("--memory 96M", forks, ""), script, "more than --memory\n0\n");
	assert_after(waiting("--disk 8M", "shared = mmap.mmap(-1, 16 << 20)", ""), script,
		     "more than --disk\n0\n");
	assert_after(waiting("--disk 8M",
			     "maps = [mmap.mmap(-1, 6 << 20) for _ in range(2)]\n"
			     "for each in maps: each.write(b\"x\" * len(each))",
			     ""),
		     script, "more than --disk\n0\n");
}

Test(restore, a_working_folder_may_have_moved_or_gone)
{
	static const char show[] = "try: print(os.path.basename(os.getcwd()), os.listdir())\n"
				   "except FileNotFoundError: print(\"gone\")";
	static const char cycle[] =
		"runsbx checkpoint a --file f; back a --share s --file f >out; finish";
	const char *in_share =
		xasprintf("mkdir -p s/d; %s", waiting("--share s", "os.chdir(\"s/d\")", show));

	assert_after(in_share, xasprintf("rmdir s/d; %s", cycle), "0\ngone\n");
	assert_after(in_share, xasprintf("mv s/d s/e; %s", cycle), "0\ne []\n");
	assert_after(waiting("",
			     "child = os.fork() or os._exit(0)\n"
			     "os.chdir(f\"/proc/{child}\"); os.wait()",
			     show),
		     xasprintf("mkdir -p s; %s", cycle), "0\ngone\n");
}

Test(restore, a_stopped_sleeper_can_be_saved_again)
{
	assert_after("up a -- sleep 100;"
		     "is() { inside a \"ps -o s=,comm= -C sleep | grep -q '^$1 sleep'\"; };",
		     "soon is S; inside a 'kill -STOP $(pgrep -x sleep)'; for round in 1 2; do "
		     "soon is T;"
		     "  runsbx checkpoint a --file f; back a --file f; done;"
		     "soon is T; inside a 'kill -CONT $(pgrep -x sleep)'; soon is S; echo asleep",
		     "asleep\n");
}

Test(restore, a_running_program_of_a_share_must_be_unchanged)
{
	assert_after("mkdir s; cp /bin/sleep s; up a --share s -- s/sleep 100;",
		     "soon inside a 'pgrep -x sleep' >/dev/null; runsbx checkpoint a --file f;"
		     "cp /bin/cat s/sleep;"
		     "refused back a --share s --file f | grep -c 's/sleep .* has changed';"
		     "cp /bin/sleep s; back a --share s --file f; inside a 'pgrep -cx sleep'",
		     "1\n1\n");
}

/* The section spans the stub, and its abort handler exits with 7. */
Test(restore, a_restartable_sequence_does_not_capture_a_puppet)
{
	assert_after(
		waiting("",
			"libc = ctypes.CDLL(None); libc.pthread_self.restype = ctypes.c_ulong\n"
			"area = libc.pthread_self() + ctypes.c_long.in_dll(libc, "
			"\"__rseq_offset\").value\n"
			"page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
			"at = ctypes.addressof(ctypes.c_char.from_buffer(page))\n"
			"page.write(struct.pack(\"4QI\", 0, 0x10000, 0x10000, at + 36, "
			"0x53053053))\n"
			"page.write(bytes.fromhex(\"b8e7000000bf070000000f05\")); sleep = "
			"time.sleep\n"
			"def armed_sleep(_): ctypes.c_ulong.from_address(area + 8).value = at; "
			"sleep(0.1)\n"
			"time.sleep = armed_sleep",
			"print(\"on\", flush=True); os._exit(0)"),
		"runsbx checkpoint a --file f --leave-running; runsbx checkpoint a --file f;"
		"back a --file f >out; finish",
		"0\non\n");
}

Test(restore, another_users_processes_need_consent)
{
	if (geteuid() != 0)
		cr_skip_test("only root can give a sandbox less than it has itself");
	assert_output(
		NAMED(on("auto",
			 "up a -- sleep 100; runsbx checkpoint a --file f;"
			 "refused back b --file f --user nobody | grep -c 'as user 0.*--any-user';"
			 "back b --file f --user nobody --any-user; inside b 'ps -o user= -C "
			 "sleep'")),
		"1\nroot\n");
}

#define PROGRAMS "pandas", "bash", "node", "redis", "java"

static const char programs_say[] = "pandas 19999900000\n"
				   "5000050000\n3 0 0 1\n143\n"
				   "request 2\nrequest 3\nsame connection true\nsame child\n"
				   "100000\nBackground saving started\nqueue job\n"
				   "java 5000 4\n";

static struct command try_programs(void)
{
	return (struct command){
		.argv = join_words(WORDS("env", xasprintf("PATH=%s:/usr/bin:/bin", staged("bin"))),
				   WORDS(staged("source/test/restore/run"), PROGRAMS)),
		.deadline_s = 300,
	};
}

Test(restore, real_programs_carry_on)
{
	assert_output(process_finish(process_start(try_programs())), programs_say);
}

Test(restore, real_programs_carry_on_in_a_container)
{
	assert_output(run_in_container(try_programs()), programs_say);
}
