#include "test/e2e/script.h"

static const char preamble[] =
	"mkdir home work; cd work; umask 022; refused() {"
	"  status=0; \"$@\" 2>&1 || status=$?; test $status = 125 || echo \"status $status\"; }; ";

struct command host_script(enum user user, const char *script)
{
	const char *scratch = scratch_folder(user);

	return (struct command){
		.argv = join_words(WORDS("sh", "-euc"), WORDS(xasprintf("%s%s", preamble, script))),
		.env = join_words(
			WORDS(xasprintf("PATH=%s:/usr/bin:/bin", staged("bin")), "LC_ALL=C"),
			WORDS(xasprintf("SCRATCH=%s", scratch), xasprintf("HOME=%s/home", scratch),
			      xasprintf("RUNSBX_STATE_DIR=%s/state", scratch),
			      xasprintf("SOURCE=%s", staged("source")))),
		.folder = scratch,
		.user = user,
		.deadline_s = 120,
	};
}

enum user unprivileged_user(void)
{
	return geteuid() == 0 ? USER_NOBODY : USER_CALLER;
}
