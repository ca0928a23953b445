/* runsbx-inside: does in a sandbox what tools/agent/ asks. It is a guest like any other. */
#include <signal.h>

#include "tools/inside/operations.h"
#include "tools/inside/reply.h"
#include "tools/inside/user.h"
#include "tools/interpreter/commands.h"

enum {
	WORD_VERSION = 1,
	WORD_USER,
	WORD_OPERATION,
	WORD_ARGUMENTS
};

static const struct operation {
	const char *name;
	int least_arguments;
	void (*run)(char **arguments);
} operations[] = {
	{ "stat", 1, operation_stat },       { "mkdir", 1, operation_mkdir },
	{ "move", 2, operation_move },       { "remove", 1, operation_remove },
	{ "list", 2, operation_list },       { "read", 1, operation_read },
	{ "write", 0, operation_write },     { "watch", 2, operation_watch },
	{ "start", 8, operation_start },     { "processes", 0, operation_processes },
	{ "call", 1, operation_call },       { "context-start", 3, context_start },
	{ "context-call", 1, context_call }, { "context-list", 0, context_list },
};

/* A `pkill -f` that is meant for a command must not find its words in the keeper. */
static void hide_words(char **words)
{
	for (; *words; words++) {
		char *shown = *words;

		*words = xstrdup(shown);
		memset(shown, 0, strlen(shown));
	}
}

int main(int argc, char **argv)
{
	if (argc < WORD_ARGUMENTS)
		fatal(INSIDE_NAME " is for runsbx serve and runsbx mcp to run");
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	for (const struct operation *each = operations; each < operations + ARRAY_SIZE(operations);
	     each++) {
		if (!streq(argv[WORD_VERSION], WIRE_VERSION) ||
		    !streq(argv[WORD_OPERATION], each->name) ||
		    argc - WORD_ARGUMENTS < each->least_arguments)
			continue;
		hide_words(argv + WORD_ARGUMENTS);
		if (argv[WORD_USER][0])
			user_become(argv[WORD_USER]);
		each->run(argv + WORD_ARGUMENTS);
		reply_flush();
		return EXIT_SUCCESS;
	}
	refuse(-ENOSYS, "this sandbox comes from another release of runsbx; make a new one");
}
