/* Standard input, output and error, as pipes, files and a terminal. */
#include "test/e2e/harness.h"

#include <sys/ioctl.h>

/* Runs a script outside the sandbox, in which $0 is runsbx. */
static struct process *around_runsbx(const char *script)
{
	return RUN(.argv = WORDS("bash", "-euo", "pipefail", "-c", script, RUNSBX));
}

Test(streams, stay_apart)
{
	const struct process *run = RUN(.argv = SANDBOXED_SH("cat; echo err >&2"), .input = "in\n");

	assert_status(run, 0);
	cr_assert_str_eq(run->out.data, "in\n");
	cr_assert_str_eq(run->err.data, "err\n");
}

Test(streams, named_pipe_can_be_opened_again)
{
	const char *script =
		"mkfifo pipe; cat pipe & \"$0\" -- sh -c 'echo out >/dev/stdout' >pipe; wait";

	assert_output(RUN(.argv = WORDS("sh", "-c", script, RUNSBX)), "out\n");
}

Test(streams, carry_a_conversation)
{
	struct process *run =
		START(.argv = RUNSBX_WITH("--", "head", "-n", "1"), .keep_input_open = true);
	struct process *cat = START(.argv = RUNSBX_WITH("--", "cat"), .keep_input_open = true);

	/* A command may end while its input is still open. */
	process_send(run, "only\n");
	assert_output(process_finish(run), "only\n");

	process_send(cat, "one\n");
	process_await(cat, "one\n");
	process_send(cat, "two\n");
	close_fd(&cat->input_fd);
	assert_output(process_finish(cat), "one\ntwo\n");
}

Test(streams, can_be_detached)
{
	const char *script = "cat; echo out; echo err >&2";
	const struct process *run =
		RUN(.argv = RUNSBX_WITH("--stdout=false", "--", "sh", "-c", script),
		    .input = "in\n");

	assert_status(run, 0);
	cr_assert_str_eq(run->out.data, "");
	cr_assert_str_eq(run->err.data, "err\n");
	assert_output(RUN(.argv = RUNSBX_WITH("--stdin=false", "--stderr=false", "--stdout", "--",
					      "sh", "-c", script),
			  .input = "in\n"),
		      "out\n");
}

Test(streams, keep_their_order_in_one_file)
{
	assert_output(around_runsbx("{ echo 0; $0 -- sh -c 'for n in $(seq 1 2 999); do"
				    "  echo $n; echo $((n + 1)) >&2; done'; echo 1001; } >log 2>&1;"
				    "seq 0 1001 | cmp - log"),
		      "");
}

Test(streams, move_large_data_whole)
{
	assert_output(around_runsbx("head -c 8M /dev/urandom >data;"
				    "$0 -- cat <data >copy; cmp data copy;"
				    "cat data | $0 -- cat | cmp - data"),
		      "");
}

Test(streams, closed_reader_ends_the_writer)
{
	assert_output(around_runsbx("$0 -- yes | head -n 1 || echo ${PIPESTATUS[0]}"), "y\n141\n");
}

Test(streams, no_other_descriptor_passes)
{
	const char *script = xasprintf("$0 -- %s 7>file 8</ | grep ^fds=", guest_program("probe"));

	assert_output(around_runsbx(script), "fds=\n");
}

Test(streams, redirected_files_are_out_of_reach)
{
	assert_output(around_runsbx("echo earlier | tee input >log;"
				    "$0 -- sh -c 'chmod 0 /dev/stdin /dev/stdout; true >/dev/stdin;"
				    "  true >/dev/stdout; echo later' <input >>log 2>/dev/null;"
				    "stat -c %a input log; cat input log"),
		      "644\n644\nearlier\nearlier\nlater\n");
}

static struct process *start_on_terminal(const char *script)
{
	struct process *run = START(.argv = SANDBOXED_SH(script), .terminal = true);

	process_await(run, "ready");
	return run;
}

Test(terminal, is_one_inside_too)
{
	struct process *run =
		start_on_terminal("test -t 0 -a -t 1 -a -t 2 && stty size >/dev/tty &&"
				  "echo ready && read line && echo \"[$line]\"");

	process_send(run, "typed\r");
	assert_output(process_finish(run), "24 80\r\nready\r\ntyped\r\n[typed]\r\n");
}

Test(terminal, ctrl_c_interrupts_the_command)
{
	struct process *run =
		start_on_terminal("trap 'exit 42' INT; echo ready; while :; do sleep 0.02; done");

	process_send(run, "\003");
	assert_status(process_finish(run), 42);
}

Test(terminal, resizing_reaches_the_command)
{
	struct process *run = start_on_terminal(
		"trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.02; done");

	cr_assert(ioctl(run->input_fd, TIOCSWINSZ,
			&(struct winsize){ .ws_row = 50, .ws_col = 132 }) == 0);
	assert_output(process_finish(run), "ready\r\n50 132\r\n");
}

Test(terminal, modes_are_left_as_they_were)
{
	const char *script = "before=$(stty -g); $0 -- stty raw -echo && test $(stty -g) = $before";

	assert_output(RUN(.argv = WORDS("sh", "-c", script, RUNSBX), .terminal = true), "");
}
