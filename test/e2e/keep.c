/* --keep, --review and the closing line. */
#include "test/e2e/script.h"
#include "test/e2e/tree.h"

static struct process *run(const char *script)
{
	return process_finish(process_start(host_script(unprivileged_user(), script)));
}

Test(keep, copies_its_paths_however_the_command_ends_and_deletes_nothing)
{
	assert_output(run("mkdir out; echo old >out/stale;"
			  " runsbx --keep out --keep a/b/log -- sh -c '  rm -r out;"
			  " mkdir -p out a/b; echo 1 >first; ln first out/new;"
			  "  touch a/b/log a/other; exit 3' || echo $?;"
			  "runsbx -q --max-output 1 --keep late -- sh -c '  echo 2 >late;"
			  " echo xx; sleep 60' >/dev/null || echo $?;"
			  "runsbx -w out --keep rel -- touch rel;"
			  " runsbx --keep typo -- true 2>&1; find . -type f | sort;"
			  " cat out/new late"),
		      "3\n137\nrunsbx: --keep typo: the command left nothing there\n"
		      "./a/b/log\n./late\n./out/new\n./out/rel\n./out/stale\n1\n2\n");
}

Test(keep, is_not_widened_by_a_symlink_that_an_earlier_run_left)
{
	assert_output(run("runsbx --keep out -- ln -s ~ out; for path in out out/f $PWD/out;"
			  " do  refused runsbx --keep $path -- touch out/f | grep -c symlink;"
			  " done; runsbx --export-tar c.tar -- touch out/f;"
			  "runsbx apply c.tar --only out; ls -A ~"),
		      "1\n1\n1\n");
}

Test(keep, is_not_led_elsewhere_by_a_symlink_made_through_a_share)
{
	assert_output(
		run("for how in '-w s/sub --keep out' \"-w ../home --keep $PWD/s/sub/out\"; do"
		    "  rm -rf s; mkdir -p s/sub victim ../home; runsbx -q --share s $how -- sh -c"
		    "  'cd $0; rmdir s/sub; ln -s ../victim s/sub; echo x >victim/out' $PWD;"
		    "  ls -A victim; done"),
		"");
}

Test(keep, works_after_a_timeout)
{
	/* On a busy host the time may run out before the file is made. */
	assert_output(run("for time in 200ms 2s 20s; do status=0;"
			  "  runsbx -q --timeout $time --keep f -- sh -c ': >f;"
			  " sleep 60' || status=$?;  if test -e f; then break; fi; done;"
			  " echo $status; ls"),
		      "124\nf\n");
}

Test(keep, refuses_an_unwritable_place_before_the_command)
{
	assert_output(run("mkdir -m 555 locked; touch file; for path in locked/a/b file/x;"
			  " do  refused runsbx --keep $path -- echo ran | sed \"s|$PWD/||\"; done"),
		      "runsbx: --keep cannot write in locked: Permission denied;"
		      " name a place that you can write\n"
		      "runsbx: --keep cannot write in file/x: Not a directory;"
		      " name a place that you can write\n");
}

Test(keep, loses_neither_side_of_a_conflict)
{
	assert_output(run("echo old >f; mkfifo ../go;"
			  " refused runsbx --keep f --keep g -- sh -c '  echo guest | tee g >f;"
			  " echo up; read x' <>../go |  { read up; echo host >f; echo >../go;"
			  " grep -c 'kept in'; }; cat f runsbx-kept-*/f runsbx-kept-*/g;"
			  " test ! -e g"),
		      "1\nhost\nguest\nguest\n");
}

Test(keep, copies_out_of_an_image)
{
	assert_output(run("echo 'app/out/own 0 4755 0 image' |"
			  " python3 $SOURCE/test/e2e/make_image.py tar ../i.tar;"
			  "runsbx --rootfs ../i.tar --user 0 -w /app --keep out -- touch out/new;"
			  "runsbx --rootfs ../i.tar --user 0 --keep top --keep none -- touch top"
			  " 2>&1; find . -type f -printf '%p %m\\n' | sort"),
		      "runsbx: --keep none: the command left nothing there\n./out/new 644\n"
		      "./out/own 755\n./top 644\n");
}

static const char *on_terminal(const char *const *flags, const char *script)
{
	struct process *process = RUN(.argv = sandboxed_script(flags, script),
				      .folder = TREE("old", "src/main.c"), .terminal = true);

	assert_status(process, 0);
	return process->out.length ? process->out.data : "";
}

Test(keep, a_terminal_hears_what_was_discarded)
{
	cr_assert_str_eq(on_terminal(NULL, "mkdir 'my out'; touch 'my out/a' 'my out/b'"),
			 "runsbx: discarded the changes to my out/a and 1 more;"
			 " to get them, run it with --review or --keep 'my out'\r\n");
	cr_assert(strstr(on_terminal(NULL, "rm old; touch src/x"), "--keep .\r\n"));
	cr_assert_null(strchr(on_terminal(NULL, "touch \"$(printf '\\033[2J')\""), '\033'));
	cr_assert_str_eq(on_terminal(NULL, ": >>old; touch t ../elsewhere; rm t"), "");
	cr_assert_str_eq(on_terminal(WORDS("-q"), "touch new"), "");
}

#define EDITS "echo new >a; rm b; mkdir d; printf '\\033[2J\\n' >d/.bashrc"

/* Each pair of `dialogue` is a text to wait for, and the line to answer it with. */
static struct process *review(const char *folder, const char *const *dialogue)
{
	struct process *process = START(.argv = sandboxed_script(WORDS("--review"), EDITS),
					.folder = folder, .terminal = true);

	for (; *dialogue; dialogue += 2) {
		process_await(process, dialogue[0]);
		process_send(process, dialogue[1]);
	}
	assert_status(process_finish(process), 0);
	return process;
}

Test(review, applies_on_yes_after_showing_a_harmless_patch)
{
	const char *folder = TREE("a", "b");
	const char *again =
		"2J\r\nApply 4 changes? [y]es, [n]o, [d]iff, [l]ist, [c]hoose, [s]ave aside: ";
	const char *out = review(folder, WORDS("aside: ", "d\n", again, "YES\n"))->out.data;

	cr_assert(strstr(out, "M a\r\nD b\r\nA d\r\nA d/.bashrc\t[runs code later: shell"), "%s",
		  out);
	cr_assert(strstr(out, "-a\r\n+new\r\n") && strstr(out, "+\\x1b[2J"), "%s", out);
	cr_assert_null(strstr(out, "\033[2J"));
	cr_assert_str_eq(read_file(path_in(folder, "a")), "new\n");
	cr_assert_not(path_exists(path_in(folder, "b")));
}

Test(review, changes_nothing_on_no_or_at_the_end_of_input)
{
	const char *folder = TREE("a", "b"), *before = snapshot(folder);

	review(folder, WORDS("aside: ", "n\n"));
	review(folder, WORDS("aside: ", "\x04"));
	assert_unchanged(folder, before);
}

Test(review, applies_what_is_chosen)
{
	const char *folder = TREE("a", "b");

	review(folder, WORDS("aside: ", "c\n", "M a? [y]es, [n]o: ", "y\n",
			     "D b? [y]es, [n]o: ", "n\n", "all in it? [y]es, [n]o: ", "n\n"));
	cr_assert_str_eq(read_file(path_in(folder, "a")), "new\n");
	cr_assert(path_exists(path_in(folder, "b")));
	cr_assert_not(path_exists(path_in(folder, "d")));
}

Test(review, spares_an_edit_made_while_it_asks)
{
	const char *folder = TREE("a", "b");
	struct process *process = START(.argv = sandboxed_script(WORDS("--review"), EDITS),
					.folder = folder, .terminal = true);

	process_await(process, "aside: ");
	write_file(path_in(folder, "a"), "the user's\n", 0644);
	process_send(process, "y\n");
	process_await(process, "so nothing was applied\r\nApply 4 changes?");
	process_send(process, "s\n");
	assert_status(process_finish(process), 0);
	assert_output(RUN(.argv = WORDS("sh", "-c", "cat a b runsbx-kept-*/a; ls -A | wc -l"),
			  .folder = folder),
		      "the user's\nb\nnew\n3\n");
}

Test(review, needs_a_terminal_before_the_command_runs)
{
	assert_complaint(RUN(.argv = RUNSBX_WITH("--review", "--", "echo", "ran")), 125,
			 "terminal");
}
