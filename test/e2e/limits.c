/* Each flood is bounded, at a few times its limit, in case that limit does not hold. */
#include "test/e2e/tree.h"

#define FLOOD(kind, amount) WORDS(guest_program("flood"), kind, amount)

static const char *const *under(const char *flag, const char *value, const char *const *command)
{
	return join_words(RUNSBX_WITH("--report", "report", flag, value, "--"), command);
}

static void assert_ended_by(const struct process *run, const char *folder, const char *flag,
			    const char *limit)
{
	const char *line = strstr(run->err.data, "runsbx: ");
	const char *report = read_file(path_in(folder, "report"));

	assert_status(run, 137);
	cr_assert(line && strstr(line, flag) && streq(strchrnul(line, '\n'), "\n"), "%s",
		  process_describe(run));
	cr_assert(strstr(report, xasprintf("\"limit\": \"%s\"", limit)), "%s", report);
}

/* The neighbour has the same limit, and works before, while and after the flood meets its own. */
static void assert_flood_ends(const char *flag, const char *value, const char *const *flood)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *script = "while read word; do echo $word >file; cat file; done";
	struct process *neighbour = START(.argv = sandboxed_script(WORDS(flag, value), script),
					  .keep_input_open = true);

	process_send(neighbour, "before\n");
	process_await(neighbour, "before\n");

	struct process *run =
		START(.argv = under(flag, value, flood), .folder = folder, .keep_input_open = true);
	process_send(neighbour, "while\n");
	process_await(neighbour, "while\n");
	assert_ended_by(process_finish(run), folder, xasprintf("(%s %s)", flag, value),
			flag + strlen("--"));
	process_send(neighbour, "after\n");
	close_fd(&neighbour->input_fd);
	assert_output(process_finish(neighbour), "before\nwhile\nafter\n");
}

Test(limits, end_a_process_flood)
{
	assert_flood_ends("--pids", "20", FLOOD("processes", "20"));
	assert_output(RUN(.argv = under("--pids", "20", FLOOD("processes", "19"))), "full\n");
}

Test(limits, end_a_thread_flood)
{
	assert_flood_ends("--pids", "20", FLOOD("threads", "20"));
	assert_output(RUN(.argv = under("--pids", "20", FLOOD("threads", "19"))), "full\n");
}

Test(limits, count_only_processes_that_are_alive)
{
	const char *script = "for n in $(seq 30); do /bin/true; done";

	assert_output(RUN(.argv = sandboxed_script(WORDS("--pids", "4"), script)), "");
}

Test(limits, end_an_anonymous_memory_flood)
{
	assert_flood_ends("--memory", "48M", FLOOD("anonymous", "128"));
	assert_output(RUN(.argv = under("--memory", "48M", FLOOD("anonymous", "16"))), "full\n");
}

Test(limits, end_a_shared_memory_flood)
{
	assert_flood_ends("--memory", "48M", FLOOD("shared", "128"));
}

Test(limits, end_a_memfd_flood)
{
	assert_flood_ends("--memory", "48M", FLOOD("memfd", "128"));
}

Test(limits, end_a_flood_of_a_setting_in_proc)
{
	assert_flood_ends("--memory", "48M", FLOOD("setting", "128"));
}

Test(limits, count_holes_that_a_reader_fills)
{
	assert_flood_ends("--memory", "48M", FLOOD("holes", "128"));
}

Test(limits, count_the_overlay_as_memory)
{
	assert_flood_ends("--memory", "48M", FLOOD("files", "128"));
}

Test(limits, add_up_the_memory_of_all_processes)
{
	const char *script = "exec 3<&0; for n in 1 2 3 4; do $0 anonymous 24 <&3 & done; wait";

	assert_flood_ends("--memory", "48M", WORDS("sh", "-c", script, guest_program("flood")));
}

Test(limits, end_a_disk_flood)
{
	assert_flood_ends("--disk", "16M", FLOOD("files", "64"));
	assert_flood_ends("--disk", "16M", FLOOD("open-files", "64"));
}

Test(limits, end_one_file_that_outgrows_the_disk)
{
	assert_flood_ends("--disk", "16M", WORDS("sh", "-c", "head -c 64M /dev/zero >big"));
}

Test(limits, give_back_the_room_of_removed_files)
{
	const char *script = "for n in $(seq 8); do head -c 6M /dev/zero >big; rm big; done";

	assert_output(RUN(.argv = sandboxed_script(WORDS("--disk", "16M"), script)), "");
}

Test(limits, end_an_inode_flood)
{
	assert_flood_ends("--disk", "1M", FLOOD("inodes", "50000"));
}

Test(limits, end_a_cpu_flood)
{
	assert_flood_ends("--cpu-time", "500ms", FLOOD("cpu", "3000"));
}

Test(limits, add_up_the_time_of_processes_that_are_gone)
{
	const char *script = "for n in $(seq 30); do $0 cpu 100 </dev/null; done";

	assert_flood_ends("--cpu-time", "500ms", WORDS("sh", "-c", script, guest_program("flood")));
}

static struct process *run_with_output_limit(const char *size, const char *script, bool terminal)
{
	const char *folder = scratch_folder(USER_CALLER);
	struct process *run =
		RUN(.argv = join_words(RUNSBX_WITH("-q"),
				       under("--max-output", size, WORDS("sh", "-c", script)) + 1),
		    .folder = folder, .terminal = terminal);

	assert_status(run, 137);
	cr_assert(strstr(read_file(path_in(folder, "report")), "\"limit\": \"output\""));
	return run;
}

Test(limits, deliver_exactly_the_output_that_is_allowed)
{
	const struct process *run = run_with_output_limit(
		"100001", "yes | head -c 60000 >&2; yes | head -c 60000", false);

	cr_assert_eq(run->out.length + run->err.length, 100001);
	cr_assert_str_eq(run_with_output_limit("4", "printf 12345", false)->out.data, "1234");
	cr_assert_str_eq(run_with_output_limit("4", "printf 12345", true)->out.data, "1234");
	assert_output(RUN(.argv = sandboxed_script(WORDS("--max-output", "4"), "printf 1234")),
		      "1234");
}

Test(limits, end_an_output_flood_that_then_waits)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *script = "trap '' PIPE; head -c 1M /dev/zero; read x";
	const struct process *run =
		RUN(.argv = under("--max-output", "1K", WORDS("sh", "-c", script)),
		    .folder = folder, .keep_input_open = true);

	assert_ended_by(run, folder, "(--max-output 1K)", "output");
	cr_assert_eq(run->out.length, 1024);
}

Test(limits, show_in_df_free_and_nproc)
{
	const char *const *flags = WORDS("--disk", "32M", "--memory", "256M", "--cpus", "1");
	const char *script = "df -m . | awk 'NR == 2 { print $2 }';"
			     "free -m | awk 'NR == 2 { print $2 }'; nproc";

	assert_output(RUN(.argv = sandboxed_script(flags, script)), "32\n256\n1\n");
}

Test(limits, on_processors_cannot_be_widened)
{
	const char *script = "taskset -p ffffffff $$ >/dev/null 2>&1 || true; nproc";

	assert_output(RUN(.argv = sandboxed_script(WORDS("--cpus", "1"), script)), "1\n");
}

Test(limits, refuse_a_cgroup_that_cannot_enforce_them)
{
	const char *folder = TREE("plain/", "lookalike/");

	write_file(path_in(folder, "lookalike/cgroup.subtree_control"), "memory pids\n", 0644);
	assert_complaint(RUN(.argv = under("--cgroup", "plain", WORDS("echo")), .folder = folder),
			 125, "not a cgroup v2");
	assert_complaint(
		RUN(.argv = under("--cgroup", "lookalike", WORDS("echo")), .folder = folder), 125,
		"memory.max");
	assert_output(RUN(.argv = WORDS("ls", "lookalike"), .folder = folder),
		      "cgroup.subtree_control\n");
}

static const char *wake_ups(const char *pid)
{
	char *line = strstr(read_file(xasprintf("/proc/%s/status", pid)), "voluntary_ctxt");

	return strsep(&line, "\n");
}

/* With so little room, a sentry that went on sampling would wake many times in each pause. */
Test(limits, rest_while_guests_sleep_and_hold_when_they_wake)
{
	const char *script = "echo $PPID; read line; exec $0 anonymous 128";
	const char *folder = scratch_folder(USER_CALLER), *earlier = "";
	struct process *run =
		START(.argv = under("--memory", "48M",
				    WORDS("sh", "-c", script, guest_program("flood"))),
		      .folder = folder, .keep_input_open = true);

	process_await(run, "\n");

	const char *sentry = xasprintf("%ld", strtol(run->out.data, NULL, 10));
	for (int pauses = 0; !streq(earlier, wake_ups(sentry)); pauses++) {
		cr_assert(pauses < 100, "the sentry keeps waking");
		earlier = wake_ups(sentry);
		usleep(100 * 1000);
	}
	process_send(run, "go\n");
	assert_ended_by(process_finish(run), folder, "--memory", "memory");
}
