/* Finds the verb, parses its flags and calls it. */
#include <sys/prctl.h>

#include "tools/runsbx/flags.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/verb_table.h"

static const struct verb *find_verb(const char *name)
{
	for (size_t i = 0; name && i < verb_count; i++) {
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
	for (size_t i = 0; i < verb_count; i++)
		buf_printf(&help, "       runsbx %s %s\n", verbs[i].name, verbs[i].usage);
	buf_printf(&help,
		   "\nRuns a command in a sandbox, where it sees the host's files, writes only to\n"
		   "memory, and has neither the network nor your environment.\n"
		   "\nVerbs:\n");
	for (size_t i = 0; i < verb_count; i++)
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

/* `operands` has room for all the words. */
static int parse_among_operands(struct options *options, char **operands, struct buf *why)
{
	size_t count = 0;

	while (*options->operands) {
		operands[count++] = *options->operands++;

		int err = options->separated ? 0 : options_parse(options, options->operands, why);
		if (err < 0)
			return err;
	}
	options->operands = operands;
	return 0;
}

static int parse_words(struct options *options, enum operand_form form, char *const *words,
		       char **room, struct buf *why)
{
	int err = options_parse(options, words, why);

	if (err < 0 || form == COMMAND)
		return err;
	if (form == PLAIN)
		return parse_among_operands(options, room, why);
	if (options->separated || !*options->operands)
		return 0;
	options->id = *options->operands;
	return options_parse(options, options->operands + 1, why);
}

static int check_usage(const struct verb *verb, const struct options *options, struct buf *why)
{
	size_t count = 0;

	for (size_t i = 0; i < flag_count; i++) {
		if (options->given[i] && !verb_takes(verb, &flags[i]))
			return explain(why, -EINVAL, "%s has no --%s; %s", verb->name,
				       flags[i].name,
				       verb->form == ID_AND_COMMAND && !flags[i].verb_only
					       ? "give it to the run that starts the sandbox"
					       : "leave it out");
	}
	while (options->operands[count])
		count++;

	const bool lacks_id = verb->form == ID_AND_COMMAND && !options->id;
	if (lacks_id || count < verb->least || count > verb->most)
		return explain(why, -EINVAL, "%s was given too %s; write runsbx %s %s", verb->name,
			       count > verb->most ? "much" : "little", verb->name, verb->usage);
	return 0;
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
	autofree char **room = xcalloc((size_t)argc + 1, sizeof(*room));

	options.verb = verb ? verb->name : NULL;
	if (parse_words(&options, verb ? verb->form : COMMAND, verb ? words + 1 : words, room,
			&why) < 0)
		return refuse(&why);
	if (options.help)
		return print_help();
	if (options.version)
		return print_result("runsbx " RUNSBX_VERSION "\n", EXIT_SUCCESS);
	if (!verb && !options.separated && *options.operands)
		return refuse_unseparated(argv, options.operands);
	verb = verb ? verb : verbs;
	if (check_usage(verb, &options, &why) < 0)
		return refuse(&why);
	return verb->run(&options);
}
