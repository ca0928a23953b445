/* runsbx mcp: the server is a helper, in tools/mcp/. */
#include "tools/runsbx/handover.h"
#include "tools/runsbx/verbs.h"

int verb_mcp(const struct options *options)
{
	return handover_exec("runsbx-mcp", options);
}
