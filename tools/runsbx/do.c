/* runsbx do and runsbx run: a new sandbox, for one command or for many. */
#include "tools/runsbx/message.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/verbs.h"

int verb_do(const struct options *options)
{
	autorun struct run run = RUN_INIT(options);

	if (!*options->operands) {
		complain("no command was given; write runsbx -- CMD..., or see runsbx --help");
		return EXIT_RUNSBX_FAILED;
	}
	run.id = options->sandbox_name;
	return run_sandbox(&run);
}

int verb_run(const struct options *options)
{
	autorun struct run run = RUN_INIT(options);

	run.id = options->id;
	return run_sandbox(&run);
}
