/* runsbx doctor, on this host and under filters that take something away from it. */
#include "test/e2e/harness.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Fails the call `number` with EPERM. Returns the listener, if `flags` ask for one. */
static int refuse_call(unsigned int number, unsigned int flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

static int hold_a_listener(void)
{
	const int listener = refuse_call(SYS_acct, SECCOMP_FILTER_FLAG_NEW_LISTENER);

	return listener < 0 ? -1 : fcntl(listener, F_SETFD, 0);
}

static int refuse_memfds(void)
{
	return refuse_call(SYS_memfd_create, 0);
}

static int refuse_landlock(void)
{
	return refuse_call(SYS_landlock_create_ruleset, 0);
}

/* `claim` is a Python expression over `usable`, `checks`, and `ok`: the names of those that are. */
static void assert_finds(int (*before_exec)(void), int status, const char *claim)
{
	const struct process *run =
		RUN(.argv = RUNSBX_WITH("doctor", "--json"), .before_exec = before_exec);
	const char *script =
		xasprintf("import json, sys; report = json.load(sys.stdin)\n"
			  "usable, checks = report['usable'], report['checks']\n"
			  "ok = {name for name in checks if checks[name]['ok']}\n"
			  "assert all(check['detail'] and check['ok'] != bool(check['remedy'])"
			  " for check in checks.values()) and (%s), report",
			  claim);

	assert_status(run, status);
	assert_output(RUN(.argv = WORDS("python3", "-c", script), .input = run->out.data), "");
}

Test(doctor, starts_a_sandbox)
{
	assert_finds(NULL, 0, "usable and {'kernel', 'memfd', 'platform-ptrace'} <= ok");
}

Test(doctor, finds_an_outer_listener)
{
	assert_finds(hold_a_listener, 0,
		     "usable and 'outer' in checks['listener']['detail'] and "
		     "'platform-notify' not in ok and 'platform-ptrace' in ok");
}

Test(doctor, finds_landlock_missing)
{
	assert_finds(refuse_landlock, 0, "usable and 'landlock' not in ok");
}

Test(doctor, fails_where_no_sandbox_starts)
{
	const struct process *run =
		RUN(.argv = RUNSBX_WITH("doctor"), .before_exec = refuse_memfds);

	assert_status(run, 1);
	cr_assert(strstr(run->out.data, "off  memfd") && strstr(run->out.data, "remedy: ") &&
			  strstr(run->out.data, "No sandbox can start"),
		  "%s", process_describe(run));
	assert_finds(refuse_memfds, 1, "not usable and not {'memfd', 'platform-ptrace'} & ok");
}
