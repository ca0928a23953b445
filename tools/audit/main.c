/*
 * runsbx-audit. Without arguments it is a log's writer. `runsbx audit` runs it with: the action,
 * the log, the key file or "", the expected hash or "", and any labels.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/prctl.h>

#include "sentry/control.h"
#include "tools/audit/commands.h"
#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/message.h"

enum {
	ARG_ACTION = 1,
	ARG_LOG,
	ARG_KEY_FILE,
	ARG_EXPECTED_HASH,
	ARG_LABELS
};

static int verify_log(struct reading *reading, struct buf *out, struct buf *why)
{
	const struct seal *last = &reading->chain.last;
	const int err = reading_run(reading, NULL, NULL, why);

	if (err < 0)
		return err;
	if (reading->fault.length > 0) {
		buf_printf(out, "not intact: %s\n", reading->fault.data);
		return EXIT_NOT_INTACT;
	}
	if (reading->lacks_key)
		return explain(why, -ENOKEY, "%s was written with a key; give it with --audit-key",
			       reading->name);
	buf_printf(out, "intact: %" PRIu64 " records of %" PRIu64 " run%s\nlast hash: %s\n",
		   reading->records, reading->runs, reading->runs == 1 ? "" : "s", last->hash);
	if (reading->expected_line)
		buf_printf(out,
			   "the expected hash vouches for lines 1 to %" PRIu64 " of %" PRIu64 "\n",
			   reading->expected_line, reading->lines);
	else if (!last->keyed)
		buf_printf(out, "whoever can write this file could have made the whole chain anew; "
				"rule that out with --expect\n");
	return EXIT_SUCCESS;
}

static int read_log(char *const *argv, struct buf *out, struct buf *why)
{
	const char *name = argv[ARG_LOG];
	__attribute__((cleanup(reading_free))) struct reading reading = {
		.name = name,
		.fd = check(streq(name, "-") ? dup(STDIN_FILENO)
					     : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC)),
		.labels = argv + ARG_LABELS,
		.expected_hash = argv[ARG_EXPECTED_HASH],
	};

	if (reading.fd < 0)
		return explain(why, reading.fd,
			       "cannot open %s: %s; name a file that --audit wrote", name,
			       strerror(-reading.fd));

	autoclose int key = check(open(argv[ARG_KEY_FILE], O_RDONLY | O_NOCTTY | O_CLOEXEC));
	const int err = chain_init(&reading.chain, key, argv[ARG_KEY_FILE], why);
	if (err < 0)
		return err;
	if (streq(argv[ARG_ACTION], "verify"))
		return verify_log(&reading, out, why);
	return streq(argv[ARG_ACTION], "show") ? show_log(&reading, out, why)
					       : derive_policy(&reading, out, why);
}

int main(int argc, char **argv)
{
	autobuf struct buf out = { 0 };
	autobuf struct buf why = { 0 };

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		fatal("cannot hide this process's memory: %m; allow prctl() where runsbx runs");
	if (argc == 1 && fcntl(CONTROL_FD, F_GETFD) >= 0)
		write_log();
	if (argc < ARG_LABELS)
		fatal("this program is started by runsbx; run that instead");

	const int status = read_log(argv, &out, &why);
	if (status >= 0)
		return print_result(out.data ?: "", status);
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}
