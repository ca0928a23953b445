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
	enum user_rights rights;
} operations[] = {
	{ "stat", 1, operation_stat, RIGHTS_TO_ANY_FILE },
	{ "mkdir", 1, operation_mkdir, RIGHTS_TO_ANY_FILE },
	{ "move", 2, operation_move, RIGHTS_TO_ANY_FILE },
	{ "remove", 1, operation_remove, RIGHTS_TO_ANY_FILE },
	{ "list", 2, operation_list, RIGHTS_TO_ANY_FILE },
	{ "read", 1, operation_read, RIGHTS_TO_ANY_FILE },
	{ "write", 0, operation_write, RIGHTS_TO_ANY_FILE },
	{ "watch", 2, operation_watch, RIGHTS_TO_ANY_FILE },
	{ "start", 8, operation_start, RIGHTS_OF_USER },
	{ "processes", 0, operation_processes, RIGHTS_OF_USER },
	{ "call", 1, operation_call, RIGHTS_OF_USER },
	{ "context-start", 3, context_start, RIGHTS_OF_USER },
	{ "context-call", 1, context_call, RIGHTS_OF_USER },
	{ "context-list", 0, context_list, RIGHTS_OF_USER },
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
			user_become(argv[WORD_USER], each->rights);
		each->run(argv + WORD_ARGUMENTS);
		reply_flush();
		return EXIT_SUCCESS;
	}
	refuse(-ENOSYS, "this sandbox comes from another release of runsbx; make a new one");
}
