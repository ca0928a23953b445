/* runsbx audit: reading a log is its helper's work. */
#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/verbs.h"

static int check_words(const struct options *options, struct buf *why)
{
	const struct audit_options *given = &options->audit;
	const char *action = options->operands[0];
	const bool verifies = streq(action, "verify");

	if (!verifies && !streq(action, "show") && !streq(action, "policy"))
		return explain(why, -EINVAL,
			       "audit takes show, verify or policy, and then the file; not '%s'",
			       action);
	if (verifies && given->labels.count > 0)
		return explain(why, -EINVAL,
			       "audit verify checks the whole log; leave out --label");
	if (!verifies && given->expected_hash)
		return explain(why, -EINVAL, "audit %s has no --expect; give it to audit verify",
			       action);
	return helper_check(AUDIT_HELPER, why);
}

int verb_audit(const struct options *options)
{
	const struct audit_options *given = &options->audit;
	autofree char *path = helper_path(AUDIT_HELPER);
	autobuf struct buf why = { 0 };
	const char *argv[MAX_LABELS + 6] = { AUDIT_HELPER, options->operands[0],
					     options->operands[1], given->key_file ?: "",
					     given->expected_hash ?: "" };

	for (size_t i = 0; i < given->labels.count; i++)
		argv[5 + i] = given->labels.items[i];
	if (check_words(options, &why) == 0) {
		/* The environment says where credentials are kept, which no policy may show. */
		execv(path, (char *const *)argv);
		explain(&why, 0, "cannot start %s: %m; install runsbx with its libexec folder",
			path);
	}
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}
