#include "tools/runsbx/sites.h"

#include <signal.h>
#include <sys/wait.h>

#include "tools/runsbx/helper.h"

/* Never more than one, whatever the sentry asks. */
static pid_t searcher;

void sites_reap(void)
{
	if (searcher > 0 && waitpid(searcher, NULL, WNOHANG) != 0)
		searcher = 0;
}

void sites_stop(void)
{
	autobuf struct buf ignored = { 0 };

	sites_reap();
	if (searcher <= 0)
		return;
	kill(searcher, SIGKILL);
	helper_wait(searcher, &ignored);
	searcher = 0;
}

void sites_find(const struct control_message *request)
{
	autobuf struct buf ignored = { 0 };

	sites_stop();
	if (request->fd_count != 2)
		return;

	autofree char *file = xasprintf("%d", request->fds[0]);
	autofree char *output = xasprintf("%d", request->fds[1]);

	searcher = helper_start((const char *[]){ "runsbx-sites", file, output, NULL },
				request->fds, request->fd_count, &ignored);
}
