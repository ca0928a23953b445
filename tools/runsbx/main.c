/* Finds the verb, parses its flags and calls it. */
#include <sys/prctl.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/verbs.h"

struct verb {
	const char *name, *usage, *help;
	int (*run)(const struct options *options);
	bool has_json;
};

/* The first is meant where none is named. */
static const struct verb verbs[] = {
	{ "do", "[FLAGS] [--] CMD...", "run CMD in a new sandbox, then discard it", verb_do,
	  false },
	{ "explain", "[FLAGS] path PATH", "say whether a command would see PATH, and why",
	  verb_explain, false },
	{ "doctor", "[--json]", "check what this host offers a sandbox", verb_doctor, true },
};

static const struct verb *find_verb(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(verbs); i++) {
		if (streq(verbs[i].name, name))
			return &verbs[i];
	}
	return NULL;
}

static int refuse(const struct buf *why)
{
	complain(why->data);
	return EXIT_RUNSBX_FAILED;
}

static int print_help(void)
{
	autobuf struct buf help = { 0 };

	buf_printf(&help, "Usage: runsbx [FLAGS] -- CMD...\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		buf_printf(&help, "       runsbx %s %s\n", verbs[i].name, verbs[i].usage);
	buf_printf(&help,
		   "\nRuns a command in a sandbox, where it sees the host's files, writes only to\n"
		   "memory, and has neither the network nor your environment.\n"
		   "\nVerbs:\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		buf_printf(&help, "  %-22s %s\n", verbs[i].name, verbs[i].help);
	options_describe(&help);
	buf_printf(&help,
		   "\nExit status: the command's own, or 128 + its signal; 124 the time ran out;\n"
		   "125 runsbx failed; 126 the command cannot be run; 127 it was not found;\n"
		   "137 another limit ended it.\n");
	return print_result(help.data, EXIT_SUCCESS);
}

static void append_words(struct buf *line, char *const *words, char *const *end)
{
	for (; words != end && *words; words++) {
		buf_printf(line, " ");
		append_shell_word(line, *words);
	}
}

/* Without a verb, "--" is required, so that a new verb never takes over somebody's command. */
static int refuse_unseparated(char *const *argv, char *const *operands)
{
	autobuf struct buf why = { 0 };
	const struct verb *verb = find_verb(*operands);

	buf_printf(&why, verb ? "put the verb before the flags:" : "put -- before the command:");
	append_words(&why, argv, argv + 1);
	if (verb)
		append_words(&why, operands, operands + 1);
	append_words(&why, argv + 1, operands);
	if (!verb)
		buf_printf(&why, " --");
	append_words(&why, verb ? operands + 1 : operands, NULL);
	return refuse(&why);
}

int main(int argc, char **argv)
{
	__attribute__((cleanup(options_free))) struct options options = { 0 };
	autobuf struct buf why = { 0 };

	/* This process holds the caller's whole environment: keep it from /proc and from cores. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		fatal("cannot hide this process's memory: %m; allow prctl() where runsbx runs");

	char *const *words = argv + MIN(argc, 1);
	const struct verb *verb = find_verb(*words);

	if (options_parse(&options, verb ? words + 1 : words, &why) < 0)
		return refuse(&why);
	if (options.help)
		return print_help();
	if (options.version)
		return print_result("runsbx " RUNSBX_VERSION "\n", EXIT_SUCCESS);
	if (!verb && !options.separated && *options.operands)
		return refuse_unseparated(argv, options.operands);
	verb = verb ? verb : verbs;
	if (options.json && !verb->has_json) {
		buf_printf(&why, "%s has no --json; leave it out", verb->name);
		return refuse(&why);
	}
	return verb->run(&options);
}
