/* runsbx serve: the server is a helper, in tools/serve/. */
#include "tools/runsbx/handover.h"
#include "tools/runsbx/verbs.h"

int verb_serve(const struct options *options)
{
	return handover_exec(SERVE_HELPER, options);
}
