/* --trace. */
#include "test/e2e/script.h"

static const char *const platforms[] = { "notify", "ptrace" };

/* `calls FILE` prints a trace with each call on one line, and neither ids nor addresses. */
static const char preamble[] =
	"calls() { awk '{ id = $1; sub(/^[0-9]+ +/, \"\") }"
	"  sub(/ <unfinished ...>$/, \"\") { start[id] = $0; next }"
	"  sub(/^<... [a-z0-9_]+ resumed>/, \"\") { $0 = start[id] $0 }"
	"  { gsub(/0x[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]+/, \"@\");"
	"    gsub(/ +/, \" \"); print }' \"$1\"; }; ";

static void expect_on_both_platforms(const char *script, const char *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++) {
		const char *whole = xasprintf("%s on='--platform %s'; mishap=%s; %s", preamble,
					      platforms[i], guest_program("mishap"), script);

		assert_output(
			process_finish(process_start(host_script(unprivileged_user(), whole))),
			out);
	}
}

Test(trace, has_the_calls_that_strace_has)
{
	/* What differs is /proc/filesystems, and the fields that other calls leave out. */
	expect_on_both_platforms(
		"job='mkdir d; echo some text >d/f; ln -s f d/l; mv d/l d/m; cat d/m missing;"
		"  readlink d/m; chmod 640 d/f; rm -r d'; set -- env -i LC_ALL=C /bin/sh -c "
		"\"$job\";"
		"strace -f -o ../real \"$@\" 2>&1 | cat >../out; runsbx $on --trace=../ours -- "
		"\"$@\" 2>&1 |"
		"  cmp - ../out;"
		"for side in real ours; do calls ../$side | grep -v "
		"'^---\\|^rt_sigreturn\\|^execve(./usr/bin/env' >../all;"
		"  sed 's/(.*//' ../all | sort >../$side.names;"
		"  grep -E '^(openat|read|pread64|write|close|mkdir|symlinkat|renameat2|readlink|"
		"fchmodat|unlinkat|access|mmap|mprotect|dup2|rt_sigaction|prlimit64|exit_group)\\('"
		" ../all |"
		"  grep -v 'nodev\\|^read(3, \"\", [14]0' | sort >../$side.whole; done;"
		"diff ../real.names ../ours.names; diff ../real.whole ../ours.whole;"
		"grep -F -e some -e 'd/m\", R' ../ours.whole | uniq",
		"read(3, \"some text\\n\", 131072) = 10\n"
		"renameat2(AT_FDCWD, \"d/l\", AT_FDCWD, \"d/m\", RENAME_NOREPLACE) = 0\n"
		"write(1, \"some text\\n\", 10) = 10\n");
}

Test(trace, shows_served_calls_as_the_guest_made_them)
{
	expect_on_both_platforms(
		"runsbx $on --trace=../t -- sh -c 'mkfifo p; echo x >p & read x <p; wait; exec "
		"true';"
		"calls ../t | grep -F -e '\"p\", O_' -e pause -e 'ioctl(-1' -e thread-self"
		"  -e 'execve(\"/usr/bin/true' | grep -v ERESTART | sed 's/, @.*)/)/' | sort",
		"execve(\"/usr/bin/true\", [\"true\"]) = 0\n"
		"openat(AT_FDCWD, \"p\", O_RDONLY) = 3\n"
		"openat(AT_FDCWD, \"p\", O_WRONLY|O_CREAT|O_TRUNC, 0666) = 3\n");
}

Test(trace, shows_signals_and_ends)
{
	expect_on_both_platforms(
		"runsbx $on --trace -- $mishap fault 2>../t || echo $?; calls ../t | tail -n 2;"
		"runsbx $on --trace -- sh -c 'exit 3' 2>../t || echo $?; calls ../t | tail -n 2",
		"139\n--- SIGSEGV {si_signo=SIGSEGV, si_code=SEGV_MAPERR, si_addr=0x8} ---\n"
		"+++ killed by SIGSEGV +++\n3\nexit_group(3) = ?\n+++ exited with 3 +++\n");
}

Test(trace, misses_nothing_that_the_fast_path_would_answer)
{
	expect_on_both_platforms(
		"runsbx $on --trace=../t -- sh -c 'for i in $(seq 600); do test -e /etc; done';"
		"grep -c '\"/etc\"' ../t",
		"600\n");
}

Test(trace, keeps_hostile_arguments_as_text)
{
	expect_on_both_platforms("for action in steer pointers; do runsbx $on --trace "
				 "--show-denied -- $mishap $action;"
				 "done 2>../t; tr -d ' -~\\n' <../t | wc -c; calls ../t | grep -F "
				 "-e ']0;x\\7' -e 0x3e8",
				 "0\naccess(\"\\33]0;x\\7\\r\\n\\233\\377\", F_OK) = -1 ENOENT (No "
				 "such file or directory)\n"
				 "write(-1, \"\\33]0;x\\7\\r\\n\\233\\377\\0\", 11) = -1 EBADF "
				 "(Bad file descriptor)\n"
				 "syscall_0x3e8(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS "
				 "(Function not implemented)\n");
}

Test(trace, goes_on_beside_a_tracer_among_the_guests)
{
	/* That tracer cancels the third close(), so it is not one that the guest has made. */
	expect_on_both_platforms("runsbx $on --trace=../t -- strace -qq -e trace=close "
				 "-e inject=close:retval=9:when=3 $mishap calls 2 2>../inner;"
				 "calls ../t | grep '^close(-[23]'; grep -c 'close(-' ../inner",
				 "up\nclose(-3) = -1 EBADF (Bad file descriptor)\n2\n");
}

Test(trace, shows_a_call_that_a_debugger_steps_through)
{
	expect_on_both_platforms("runsbx $on --trace=../t -- $mishap step;"
				 "calls ../t | grep '^close(-[23]'",
				 "up\nclose(-2) = -1 EBADF (Bad file descriptor)\n");
}

Test(trace, loses_nothing_to_a_reader_that_waits)
{
	/* The sentry answers while the reader has yet to start, and by then the guest is held. */
	expect_on_both_platforms(
		"mkfifo ../t; runsbx run slow $on --detach; trap 'runsbx delete --force slow' EXIT;"
		"runsbx exec slow --trace=../t -- sh -c \"$mishap calls 12000; : >end\" |"
		"  { exec 3<../t; read up; runsbx exec slow -- ls; grep -c 'close(-[0-9]*)' <&3; };"
		"runsbx exec slow -- ls",
		"12000\nend\n");
}

Test(trace, ends_on_time_though_its_reader_is_stuck)
{
	assert_output(SCRIPT(xasprintf("mkfifo t; exec 3<>t; runsbx -q --timeout 300ms --trace=t --"
				       "  %s calls 100000000 >/dev/null || echo $?",
				       guest_program("mishap"))),
		      "124\n");
}

Test(trace, covers_a_named_sandbox_or_one_command)
{
	expect_on_both_platforms(
		"runsbx run box $on --trace=../all --detach; trap 'runsbx delete --force box' EXIT;"
		"runsbx exec box -- test -e /first || :; runsbx exec box --trace=../one -- test -e "
		"/second || :;"
		"trap - EXIT; runsbx delete --force box;"
		"for t in all one; do grep -o '^[0-9 ]*execve.*/[a-z]*\"]' ../$t | sed 's/.*-e//'; "
		"done",
		"\", \"/first\"]\n\", \"/second\"]\n\", \"/second\"]\n");
}

Test(trace, says_what_it_cannot_write)
{
	assert_output(
		SCRIPT("refused runsbx --trace=no/t -- echo ran; refused runsbx --trace=/dev/full "
		       "-- true;"
		       "refused runsbx run box --trace --detach;"
		       "runsbx --trace -- sh -c 'ls -l /etc >/dev/null' 2>&1 | head -c 0;"
		       "runsbx --trace=t -- ls -a"),
		"runsbx: cannot write the trace to 'no/t': No such file or directory; give --trace "
		"another file\n"
		"runsbx: cannot write the trace to '/dev/full': No space left on device; give "
		"--trace "
		"another file\n"
		"runsbx: a detached sandbox has no standard error; write --trace=FILE\n.\n..\n");
}
