/* runsbx-archive: started by runsbx, with the descriptors that its arguments name. */
#include <signal.h>

#include "sentry/control.h"
#include "tools/archive/commands.h"
#include "tools/runsbx/message.h"

static const struct command {
	const char *name;
	int least_args;
	int (*run)(char *const *args, struct buf *why);
} commands[] = {
	{ "image", 8, command_image },
	{ "load", 5, command_load },
	{ "save", 7, command_save },
};

int main(int argc, char **argv)
{
	autobuf struct buf why = { 0 };

	/* A file size limit is to be reported like a full disk. */
	(void)signal(SIGXFSZ, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (argc < 2 + commands[i].least_args || !streq(argv[1], commands[i].name))
			continue;

		int status = commands[i].run(argv + 2, &why);
		if (status < 0)
			complain(why.length ? why.data : strerror(-status));
		return status < 0 ? EXIT_RUNSBX_FAILED : status;
	}
	fatal("this program is started by runsbx; run that instead");
}
