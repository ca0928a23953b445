/*
 * save SOCKET-FD FILE-FD WHY-FD NAME COMPRESSION TOP PROGRESS-FD: writes what a sentry sends as an
 * archive. The cause of a failure goes to WHY-FD, for runsbx to tell.
 */
#include <signal.h>

#include "sentry/control.h"
#include "tools/archive/commands.h"
#include "tools/archive/pack.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

int command_save(char *const *args, struct buf *why)
{
	autosource struct change_source *source = changes_from_sentry(parse_index(args[0]));
	struct output *output = output_new(parse_index(args[1]), args[4]);
	const char *name = streq(args[3], "-") ? "standard output" : args[3];

	(void)signal(SIGPIPE, SIG_IGN);
	source->progress = progress_start(parse_index(args[6]), "exporting");

	const int err = pack_changes(source, args[5], output, why);
	output_free(output);
	if (err < 0 && !why->length)
		explain(why, err, "cannot write '%s': %s; %s", name, strerror(-err),
			err == -EPIPE ? "have its reader take all of it" : "make room there");
	if (err == 0 && !source->left_out)
		return EXIT_SUCCESS;
	if (err == 0)
		explain(why, 0, "the archive lacks what is named above; all else is in '%s'", name);
	(void)write_all(parse_index(args[2]), why->data, why->length);
	return err < 0 ? EXIT_RUNSBX_FAILED : SAVE_INCOMPLETE;
}
