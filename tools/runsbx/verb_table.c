#include "tools/runsbx/verb_table.h"

#include "tools/runsbx/verbs.h"

/* Cloud Run's clients give the streams' flags to any verb. */
#define COMMON_FLAGS "stdin stdout stderr quiet"

/* The first is meant where none is named. */
const struct verb verbs[] = {
	{ "do", "[FLAGS] [--] CMD...", "run CMD in a new sandbox, then discard it", verb_do,
	  .form = COMMAND, .most = ANY, .plans_sandbox = true, .flags = "sandbox-name" },
	{ "run", "ID [FLAGS] [--detach] [-- CMD...]",
	  "start a sandbox that more commands can enter", verb_run, .form = ID_AND_COMMAND,
	  .most = ANY, .plans_sandbox = true, .flags = "detach" },
	{ "exec", "ID [FLAGS] [--] CMD...", "run CMD in that sandbox", verb_exec,
	  .form = ID_AND_COMMAND, .least = 1, .most = ANY,
	  .flags = "env env-file workdir user pass-fd timeout max-output report label trace "
		   "show-denied drop-env policy" },
	{ "wait", "ID", "wait for its command, and exit with that status", verb_wait, .least = 1,
	  .most = 1 },
	{ "list", "[--json]", "show the sandboxes that have an id", verb_list, .flags = "json" },
	{ "pause", "ID", "hold all of its processes, with their memory", verb_pause, .least = 1,
	  .most = 1 },
	{ "resume", "ID", "let them go on", verb_resume, .least = 1, .most = 1 },
	{ "delete", "ID... [--force]", "end it, and discard its files", verb_delete, .least = 1,
	  .most = ANY, .flags = "force" },
	{ "fork", "ID NEW [--memory] [--detach]", "start a sandbox with a copy of ID's files",
	  verb_fork, .least = 2, .most = 2, .flags = "detach timeout idle-timeout label" },
	{ "checkpoint", "ID --file F [--leave-running]",
	  "save its processes and files, and delete it", verb_checkpoint, .least = 1, .most = 1,
	  .flags = "file key-file leave-running" },
	{ "restore", "ID --file F [FLAGS] [--detach]", "start a sandbox from such a checkpoint",
	  verb_restore, .least = 1, .most = 1, .plans_sandbox = true,
	  .flags = "file key-file any-user paused detach" },
	{ "tar", "ID [--file F]", "write its changes as an OCI layer", verb_tar, .least = 1,
	  .most = 1, .flags = "file" },
	{ "cp", "SRC DST", "copy files in or out; ID:PATH is in a sandbox", verb_cp, .least = 2,
	  .most = 2 },
	{ "diff", "ID|TAR [--patch] [--json]", "show what a sandbox has changed", verb_diff,
	  .least = 1, .most = 1, .flags = "patch json only force rootfs disk" },
	{ "apply", "ID|TAR [--only PATH]... [--dry-run]",
	  "write its changes under this folder to the host", verb_apply, .least = 1, .most = 1,
	  .flags = "only dry-run force disk" },
	{ "prune", "", "remove the unpacked images that no sandbox uses", verb_prune, .most = 0 },
	{ "approvals", "[ID] [--json]", "list the connections that wait under --ask-net",
	  verb_approvals, .most = 1, .flags = "json" },
	{ "approve", "REQUEST [--always]", "let one of them go ahead", verb_approve, .least = 1,
	  .most = 1, .flags = "always" },
	{ "deny", "REQUEST [--always]", "refuse it", verb_deny, .least = 1, .most = 1,
	  .flags = "always" },
	{ "explain", "[FLAGS] path PATH | net HOST:PORT",
	  "say whether a command would reach that, and why", verb_explain, .most = ANY,
	  .plans_sandbox = true },
	{ "audit", "show|verify|policy FILE", "summarise a log, check it, or make a policy of it",
	  verb_audit, .least = 2, .most = 2, .flags = "label audit-key expect" },
	{ "serve", "[FLAGS] [--listen ADDR:PORT]", "serve E2B's HTTP API, with FLAGS as the policy",
	  verb_serve, .most = 0, .plans_sandbox = true,
	  .flags = "listen api-key-file tls-cert tls-key replica template max-sandboxes "
		   "max-snapshots max-connections max-rate max-saved save-idle save-on-exit "
		   "key-file" },
	{ "mcp", "[FLAGS]", "give an MCP client tools in a sandbox with FLAGS", verb_mcp, .most = 0,
	  .plans_sandbox = true, .flags = "sandbox-name" },
	{ "doctor", "[--json]", "check what this host offers a sandbox", verb_doctor, .most = ANY,
	  .flags = "json" },
};

const size_t verb_count = ARRAY_SIZE(verbs);

bool verb_takes(const struct verb *verb, const struct flag *flag)
{
	autofree char *names = xasprintf(" " COMMON_FLAGS " %s ", verb->flags ? verb->flags : "");
	autofree char *name = xasprintf(" %s ", flag->name);

	if (flag->verb)
		return streq(flag->verb, verb->name);
	return (verb->plans_sandbox && !flag->verb_only) || strstr(names, name);
}
