/* runsbx explain path. It looks at names only, and every file here is made up. */
#include "test/e2e/tree.h"

static void assert_verdict(const char *const *words, const char *verdict, const char *rule)
{
	const char *home = TREE(".ssh/key", "work/key.pem", "work/main.c", "link -> .ssh/key");
	const struct process *run =
		RUN(.argv = join_words(RUNSBX_WITH("explain"), words), .folder = home);
	const char *reason = skip_prefix(run->out.data, xasprintf("%s (", verdict));

	assert_status(run, streq(verdict, "allow") ? 0 : 1);
	cr_assert(reason && strstr(reason, rule) && streq(strchrnul(reason, '\n'), "\n") &&
			  run->err.length == 0,
		  "expected %s by \"%s\": %s", verdict, rule, process_describe(run));
}

Test(explain, names_a_default_rule)
{
	assert_verdict(WORDS("path", ".ssh/key"), "deny", "hidden by default: SSH keys");
	assert_verdict(WORDS("path", "link"), "deny", "SSH keys");
	assert_verdict(WORDS("path", "~/.aws/not-there"), "deny", "AWS");
	assert_verdict(WORDS("path", "/home/made-up-user/.netrc"), "deny", "git credentials");
	assert_verdict(WORDS("path", "/etc/ssh/ssh_host_made_up_key"), "deny", "private keys");
	assert_verdict(WORDS("path", "work/main.c"), "allow", "no rule");
}

Test(explain, names_the_flag)
{
	assert_verdict(WORDS("--hide", "*.pem", "path", "work/key.pem"), "deny", "--hide '*.pem'");
	assert_verdict(WORDS("--show", ".ssh", "path", ".ssh/key"), "allow", "--show .ssh");
	assert_verdict(WORDS("--share", "work", "path", "work/main.c"), "allow", "--share work");
	assert_verdict(WORDS("--view", "project", "-w", "work", "path", "diary"), "deny",
		       "--view project");
}

Test(explain, escapes_the_rule)
{
	assert_verdict(WORDS("--hide", "a\033b", "path", "a\033b"), "deny", "a\\x1bb");
}

Test(explain, refuses_other_questions)
{
	assert_complaint(RUN(.argv = RUNSBX_WITH("explain")), 125, "path PATH");
	assert_complaint(RUN(.argv = RUNSBX_WITH("explain", "path", "a", "b")), 125, "path PATH");
	assert_complaint(RUN(.argv = RUNSBX_WITH("explain", "--json", "path", "a")), 125, "--json");
}
