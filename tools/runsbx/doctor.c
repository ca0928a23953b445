/* runsbx doctor: what this host offers, and the remedy for what it does not. */
#include <signal.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/probes.h"
#include "tools/runsbx/verbs.h"

#define NAME_WIDTH 16

static void put_text(struct buf *out, const char *name, const struct finding *finding)
{
	buf_printf(out, "%-3s  %-*s ", finding->ok ? "ok" : "off", NAME_WIDTH, name);
	append_escaped(out, finding->detail.data);
	buf_printf(out, "\n");
	if (!finding->ok)
		buf_printf(out, "     %-*s remedy: %s\n", NAME_WIDTH, "", finding->remedy);
}

static void put_json(struct buf *out, const char *name, const struct finding *finding)
{
	buf_printf(out, "%s\"%s\": {\"ok\": %s, \"detail\": ", out->length ? ", " : "", name,
		   finding->ok ? "true" : "false");
	append_json_string(out, finding->detail.data);
	buf_printf(out, ", \"remedy\": ");
	append_json_string(out, finding->ok ? NULL : finding->remedy);
	buf_printf(out, "}");
}

/* Returns whether a sandbox can start. */
static bool examine(struct buf *out, bool json)
{
	bool usable = false;

	/* Were it ignored, the probes' children would leave no status. */
	(void)signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < probe_count; i++) {
		struct finding finding = { 0 };

		probes[i].run(&finding);
		usable |= probes[i].is_trial && finding.ok;
		(json ? put_json : put_text)(out, probes[i].name, &finding);
		buf_free(&finding.detail);
	}
	return usable;
}

int verb_doctor(const struct options *options)
{
	autobuf struct buf checks = { 0 };
	autobuf struct buf out = { 0 };

	if (*options->operands) {
		complain("doctor takes no arguments; write runsbx doctor [--json]");
		return EXIT_RUNSBX_FAILED;
	}

	const bool usable = examine(&checks, options->json);
	if (options->json)
		buf_printf(&out, "{\"usable\": %s, \"checks\": {%s}}\n", usable ? "true" : "false",
			   checks.data);
	else
		buf_printf(&out, "%s\n%s start here.\n", checks.data,
			   usable ? "Sandboxes can" : "No sandbox can");
	return print_result(out.data, usable ? EXIT_SUCCESS : EXIT_FAILURE);
}
