/* Exit statuses, misuse, and the flags that shape a command's surroundings. */
#include "test/e2e/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

Test(status, is_the_commands_own)
{
	assert_output(RUN(.argv = RUNSBX_WITH("--", "true")), "");
	assert_status(RUN(.argv = SANDBOXED_SH("exit 255")), 255);
	assert_status(RUN(.argv = SANDBOXED_SH("(exit 3) & wait; exit 7")), 7);
}

Test(status, a_commands_127_is_no_complaint)
{
	const struct process *run = RUN(.argv = SANDBOXED_SH("exit 127"));

	assert_status(run, 127);
	cr_assert_str_eq(run->err.data, "");
}

Test(status, is_128_plus_the_signal)
{
	assert_status(RUN(.argv = SANDBOXED_SH("kill -TERM $$")), 128 + SIGTERM);
	assert_status(RUN(.argv = SANDBOXED_SH("kill -KILL $$")), 128 + SIGKILL);
	assert_status(RUN(.argv = SANDBOXED_SH("kill -SEGV $$")), 128 + SIGSEGV);
}

Test(status, sigint_ends_runsbx_itself)
{
	cr_assert_eq(RUN(.argv = SANDBOXED_SH("kill -INT $$"))->signal, SIGINT);
}

Test(status, is_124_when_the_time_runs_out)
{
	const char *stubborn = "trap '' TERM INT HUP; sleep 100 & sleep 100";

	assert_complaint(RUN(.argv = RUNSBX_WITH("--timeout", "200ms", "--", "sh", "-c", stubborn)),
			 124, "--timeout");
	assert_status(RUN(.argv = RUNSBX_WITH("--timeout", "10m", "--", "sh", "-c", "exit 5")), 5);
}

Test(status, is_126_when_the_command_cannot_run)
{
	const char *folder = scratch_folder(USER_CALLER);

	write_file(path_in(folder, "plain"), "true\n", 0644);
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "./plain"), .folder = folder), 126, "plain");
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "/usr")), 126, "/usr");
}

Test(status, is_127_when_it_is_not_found)
{
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "./absent")), 127, "absent");
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "no-such\ncommand")), 127, "no-such");
	assert_complaint(RUN(.argv = RUNSBX_WITH("-e", "PATH=/absent", "--", "true")), 127, "true");
}

Test(usage, help_and_version)
{
	const struct process *help = RUN(.argv = RUNSBX_WITH("--help"));

	assert_status(help, 0);
	cr_assert(strstr(help->out.data, "--read-only"), "%s", process_describe(help));
	assert_output(RUN(.argv = RUNSBX_WITH("--version")), "runsbx " RUNSBX_VERSION "\n");
}

Test(usage, mistakes_get_one_line)
{
	const struct {
		const char *const *argv;
		const char *cause;
	} mistakes[] = {
		{ WORDS(RUNSBX), "command" },
		{ RUNSBX_WITH("--"), "command" },
		{ RUNSBX_WITH("do"), "command" },
		{ RUNSBX_WITH("--no-such-flag", "--", "true"), "--no-such-flag" },
		{ RUNSBX_WITH("--read", "--", "true"), "--read-only" },
		{ RUNSBX_WITH("--two\nlines", "--", "true"), "--two" },
		{ RUNSBX_WITH("--timeout"), "--timeout" },
		{ RUNSBX_WITH("--timeout", "soon", "--", "true"), "soon" },
		{ RUNSBX_WITH("--timeout=-1", "--", "true"), "--timeout" },
		{ RUNSBX_WITH("--stdin=perhaps", "--", "true"), "perhaps" },
		{ RUNSBX_WITH("-e", "=value", "--", "true"), "--env" },
		{ RUNSBX_WITH("--env-file", "absent.env", "--", "true"), "absent.env" },
		{ RUNSBX_WITH("--read-only", "echo", "hi"), "--read-only -- echo hi" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
		assert_complaint(RUN(.argv = mistakes[i].argv), 125, mistakes[i].cause);
}

Test(usage, arguments_arrive_as_given)
{
	const size_t length = 120000;
	const char *long_word = memset(xcalloc(length + 1, 1), 'x', length);

	assert_output(RUN(.argv = RUNSBX_WITH("--", "printf", "[%s]", "", "a b", "--help", "--")),
		      "[][a b][--help][--]");
	assert_output(RUN(.argv = RUNSBX_WITH("do", "--write", "printf", "[%s]", "--read-only")),
		      "[--read-only]");
	assert_output(RUN(.argv = RUNSBX_WITH("do", "--", "printf", "%s", long_word)), long_word);
}

static int forbid_ptrace(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { .len = ARRAY_SIZE(filter), .filter = filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

Test(usage, host_that_forbids_ptrace)
{
	const struct process *run =
		RUN(.argv = SANDBOXED_SH("echo ran"), .before_exec = forbid_ptrace);

	assert_complaint(run, 125, "ptrace");
}

Test(environment, only_harmless_names_pass)
{
	const char *const *env =
		WORDS("HOME=/h", "USER=u", "TERM=t", "TZ=UTC", "LANG=C", "LC_TIME=C", "CI=1",
		      "PATH=/usr/bin:/bin", "API_TOKEN=made-up", "CIRCLE=1", "LANGUAGE=x");

	assert_output(
		RUN(.argv = WORDS("sh", "-c", "$0 -- env | sort", RUNSBX), .env = env),
		"CI=1\nHOME=/h\nLANG=C\nLC_TIME=C\nPATH=/usr/bin:/bin\nTERM=t\nTZ=UTC\nUSER=u\n");
}

Test(environment, flags_set_and_pass_variables)
{
	const char *const *argv =
		RUNSBX_WITH("-e", "A=1", "--env", "B=x=y z", "-e", "OWN", "-e", "UNSET", "-e",
			    "A=2", "--", "sh", "-c", "echo \"$A|$B|$OWN|${UNSET-unset}\"");

	assert_output(RUN(.argv = argv, .env = WORDS("OWN=mine")), "2|x=y z|mine|unset\n");
}

Test(environment, file_yields_to_flags)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *const *argv =
		RUNSBX_WITH("--env-file", "vars", "-e", "B=flag", "--", "printenv", "A", "B");

	write_file(path_in(folder, "vars"), "# a comment\n\nA=file\nB=file\n", 0600);
	assert_output(RUN(.argv = argv, .folder = folder), "file\nflag\n");
}

Test(workdir, is_the_callers_unless_chosen)
{
	const char *folder = scratch_folder(USER_CALLER);

	cr_assert(mkdir(path_in(folder, "sub"), 0755) == 0);
	assert_output(RUN(.argv = RUNSBX_WITH("--", "pwd"), .folder = folder),
		      xasprintf("%s\n", folder));
	assert_output(RUN(.argv = RUNSBX_WITH("-w", "sub", "--", "pwd"), .folder = folder),
		      xasprintf("%s/sub\n", folder));
	assert_output(RUN(.argv = RUNSBX_WITH("--workdir=/usr", "--", "bin/pwd")), "/usr\n");
}

Test(workdir, falls_back_only_when_not_chosen)
{
	const char *script = "mkdir gone && cd gone && rmdir ../gone && exec $0 -- pwd";

	assert_output(RUN(.argv = WORDS("sh", "-c", script, RUNSBX)), "/\n");
	assert_complaint(RUN(.argv = RUNSBX_WITH("-w", "absent", "--", "pwd")), 125, "absent");
}

Test(read_only, refuses_every_change)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *script =
		"for change in 'touch made' 'mkdir made' 'ln -s x made' 'ln file made'"
		"    'rm file' 'mv file made' 'chmod 600 file' 'truncate -s 0 file'; do"
		"  $change 2>&1 | grep -q 'Read-only file system' || echo $change; "
		"done; echo gone >/dev/null && cat file";

	write_file(path_in(folder, "file"), "kept\n", 0644);
	assert_output(
		RUN(.argv = RUNSBX_WITH("--read-only", "--", "sh", "-c", script), .folder = folder),
		"kept\n");
}
