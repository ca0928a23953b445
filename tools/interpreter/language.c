#include "tools/interpreter/language.h"

#include <strings.h>

static const struct language languages[] = {
	{
		.name = "python",
		.aliases = { "python3", "py" },
		.programs = { "python3", "python" },
		/* Until its imports are done, no file in the folder may stand in for a module. */
		.arguments = { "-Bc",
			       "import sys; sys.path[0] = '/dev/null'\n"
			       "with open(242) as file: parts = file.read().split('\\f')[1:]\n"
			       "for name, source in zip(parts[::2], parts[1::2]):\n"
			       " module = sys.modules[name] = type(sys)(name)\n"
			       " exec(compile(source, f'<{name}>', 'exec'), vars(module))" },
		.defaults = { "PYTHONUNBUFFERED=1", "MPLBACKEND=agg" },
	},
	{
		.name = "javascript",
		.aliases = { "js", "node", "nodejs" },
		.programs = { "node", "nodejs" },
		/* Terminating a callback leaves the stack of async ids unbalanced. */
		.arguments = { "--no-force-async-hooks-checks", "-e",
			       "eval(require('fs').readFileSync(242, 'utf8'))" },
		.wants_interrupt_frame = true,
	},
	{
		.name = "bash",
		.aliases = { "sh", "shell" },
		.programs = { "bash" },
		.arguments = { "-c", "source /dev/fd/242", "bash" },
	},
	{
		.name = "r",
		.programs = { "Rscript" },
		.arguments = { "/dev/fd/242" },
		/* R needs a folder of its own, and no diff or snapshot has those that are here. */
		.defaults = { "TMPDIR=/dev/shm" },
	},
};

const struct language *language_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++) {
		const struct language *language = &languages[i];

		if (strcasecmp(name, language->name) == 0)
			return language;
		for (const char *const *alias = language->aliases; *alias; alias++) {
			if (strcasecmp(name, *alias) == 0)
				return language;
		}
	}
	return NULL;
}
