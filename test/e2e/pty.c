/* Which of the host's ptys a sandbox can reach. */
#include "test/e2e/harness.h"

#include <fcntl.h>

Test(terminal, shows_in_dev_pts)
{
	const char *script =
		"name=$(tty) && test \"$(ls /dev/pts | xargs)\" = \"${name##*/} ptmx\" &&"
		"test -O $name && echo reopened >$name && ps -o tty= -p $$ | grep -c pts/";

	assert_output(RUN(.argv = SANDBOXED_SH(script), .terminal = true), "reopened\r\n1\r\n");
}

Test(terminal, of_the_host_is_out_of_reach)
{
	autoclose int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

	cr_assert(master >= 0 && unlockpt(master) == 0);

	const char *script = "! test -e $0 && mknod /tmp/forged c 136 ${0##*/} &&"
			     "! (: </tmp/forged) 2>/dev/null";

	assert_output(RUN(.argv = RUNSBX_WITH("--user", "root", "--", "sh", "-c", script,
					      xstrdup(ptsname(master)))),
		      "");
}
