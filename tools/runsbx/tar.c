/* runsbx tar: writes a sandbox's changes as an OCI layer. */
#include "tools/runsbx/client.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/verbs.h"

static int save(const struct options *options, struct buf *why)
{
	autooutfile struct outfile file = OUTFILE_NONE;
	autoclose int connection = client_connect(options->operands[0], why);
	int err = connection < 0 ? connection
				 : export_prepare(&file, options->file ? options->file : "-", why);
	autoclose int socket = err < 0 ? err : export_open(connection, EXPORT_CHANGES, NULL, why);

	return socket < 0 ? socket : export_save(socket, &file, "", options->quiet, why);
}

int verb_tar(const struct options *options)
{
	autobuf struct buf why = { 0 };

	if (save(options, &why) == 0)
		return EXIT_SUCCESS;
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}
