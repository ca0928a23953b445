/* --show-denied. Its lines about the network are tested in test/egress. */
#include "test/e2e/script.h"

/* `told ARGUMENT...` runs runsbx, and prints its headings without ids. The rest is in ../log. */
static const char preamble[] =
	"told() { runsbx $on --show-denied \"$@\" >../out 2>../log || :;"
	"  sed -n \"s/\\[[0-9]*\\]//; s|$PWD/||g; s|$HOME|~|g; s/^runsbx: //p\" ../log; };"
	"frames() { sed -n 's/^ *#[0-9]* *\\([a-z_]*\\)+0x.* in .*mishap+.*/\\1/p' ../log | xargs; "
	"}; ";

static void expect(const char *script, const char *out)
{
	static const char *const platforms[] = { "notify", "ptrace" };

	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++)
		assert_output(process_finish(process_start(host_script(
				      unprivileged_user(),
				      xasprintf("%s on='--platform %s'; mishap=%s; %s", preamble,
						platforms[i], guest_program("mishap"), script)))),
			      out);
}

Test(denied, shows_a_refused_call_once_and_no_probe)
{
	expect("told --report ../report -- $mishap refused; frames; grep -o '\"denied\": [0-9]*' "
	       "../report",
	       "mishap was denied the syscall setns (no namespaces)\nbe_refused main _start\n"
	       "\"denied\": 3\n");
}

Test(denied, shows_a_hidden_path_only_if_the_host_has_it)
{
	expect("mkdir ~/.ssh shared; touch ~/.ssh/key a.pem shared/b.pem;"
	       "look='ls . shared ~ >/dev/null; cat ~/.ssh/key ~/.aws/key a.pem a.pem no.pem "
	       "shared/b.pem shared/no.pem';"
	       "told --hide '*.pem' --share shared -- sh -c \"$look 2>&1\"; grep -c 'No such file' "
	       "../out;"
	       "told --show ~/.ssh -- cat ~/.ssh/key",
	       "cat was denied ~/.ssh (hidden by default: SSH keys); --show ~/.ssh would allow it\n"
	       "cat was denied a.pem (--hide '*.pem')\ncat was denied shared/b.pem (--hide "
	       "'*.pem')\n7\n");
}

Test(denied, names_the_path_that_would_lift_a_rule)
{
	expect("mkdir ~/.ssh; mount=type=bind,source=$HOME,destination=/mnt,readonly;"
	       "told --mount $mount -- ls /mnt/.ssh; told --mount $mount --show ~/.ssh -- ls "
	       "/mnt/.ssh",
	       "ls was denied /mnt/.ssh (hidden by default: SSH keys); --show ~/.ssh would allow "
	       "it\n");
}

Test(denied, shows_writes_to_what_is_read_only)
{
	expect("touch old; told --read-only -- sh -c 'exec 2>&1; test -w . || mkdir __pycache__;"
	       "  mkdir new; rm -f old';"
	       "told --mount type=bind,source=$PWD,destination=/mnt,readonly -- sh -c 'exec 2>&1; "
	       ": >/mnt/old'",
	       "mkdir was denied a write to new (--read-only); --write would allow it\n"
	       "rm was denied a write to old (--read-only); --write would allow it\n"
	       "sh was denied a write to /mnt/old (its --mount is readonly)\n");
}

Test(denied, shows_what_is_aimed_outside)
{
	expect("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"host\")';"
	       "told -- python3 -c 'import socket; "
	       "socket.socket(socket.AF_UNIX).connect(\"host\")';"
	       "told -- sh -c \"exec 2>&1; true & wait; kill \\$!; kill -0 $$; kill -CONT $$\" | "
	       "sed s/$$/N/",
	       "python3 was denied host (the host's sockets and devices are out of reach)\n"
	       "sh was denied a signal to process N (it is outside the sandbox)\n");
}

Test(denied, explains_a_crash)
{
	expect("for action in fault jump overflow abort recover; do told -- $mishap $action |"
	       "  sed 's/0x7f[0-9a-f]*/@/'; sed -n 's/^ *=> \\(mov\\|no\\)/\\1/p' ../log; frames; "
	       "done",
	       "mishap crashed with SIGSEGV (SEGV_MAPERR, address 0x8)\nmov dword ptr [rdi], 7\n"
	       "fault main _start\n"
	       "mishap crashed with SIGSEGV (SEGV_MAPERR, address 0x8)\nno code there\n"
	       "jump_to_nowhere main _start\n"
	       "mishap crashed with SIGSEGV (SEGV_MAPERR, address @)\noverflow overflow\n"
	       "mishap crashed with SIGABRT\nmain _start\n\n");
}

Test(denied, unwinds_a_program_that_exists_only_inside)
{
	expect("told -- sh -c \"mkdir d; cp $mishap d; exec d/mishap fault\" >/dev/null; frames",
	       "fault main _start\n");
}

Test(denied, unwinds_through_a_handler_on_another_stack)
{
	expect("told -- $mishap handler; frames",
	       "mishap crashed with SIGABRT\nfault fail_in_handler main _start\n");
}

Test(denied, unwinds_a_static_program)
{
	expect("echo 'void f(void) { __builtin_trap(); } int main(void) { f(); }' |"
	       "cc -static -fomit-frame-pointer -o mishap -xc -; told -- ./mishap >/dev/null;"
	       "frames | sed 's/ __[a-z_]*//g'",
	       "f main _start\n");
}

Test(denied, comes_to_an_end)
{
	assert_output(SCRIPT(xasprintf("runsbx --read-only --show-denied -- %s write 1100 2>log;"
				       "grep -c 'was denied' log; tail -n 1 log",
				       guest_program("mishap"))),
		      "1000\nrunsbx: that makes 1000 distinct denials; no more are shown\n");
}

Test(denied, is_for_the_command_that_asks)
{
	expect("runsbx run box $on --detach; trap 'runsbx delete --force box' EXIT;"
	       "for time in 1 2; do runsbx exec box $mishap refused;"
	       "  runsbx exec box --show-denied $mishap refused 2>&1 | grep -c "
	       "'setns\\|be_refused'; done",
	       "2\n2\n");
}

Test(denied, starts_lines_afresh_on_a_raw_terminal)
{
	struct process *process = START(RUNSBX_WITH("--show-denied", "--", "sh", "-c",
						    "$0 refused; read x", guest_program("mishap")),
					.terminal = true, .keep_input_open = true);

	process_await(process, "(no namespaces)\r\n    #0 ");
	process_send(process, "\n");
	assert_status(process_finish(process), 0);
}
