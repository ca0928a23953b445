/* The tools. A row gives both the schema that a model sees and the checks on its arguments. */
#pragma once

#include "tools/agent/exec.h"
#include "tools/mcp/content.h"

#define MAX_PARAMETERS 4

#define STRINGIFY(text) #text
#define TEXT_OF(number) STRINGIFY(number)

enum parameter_type {
	PARAMETER_STRING,
	PARAMETER_BYTES, /* a string that may hold a NUL */
	PARAMETER_INTEGER,
	PARAMETER_BOOLEAN,
};

struct parameter {
	const char *name, *description;
	enum parameter_type type;
	bool required;
	/* A string's only values, ended by NULL. The first is the default. */
	const char *const *choices;
	/* An integer is from 1 to `most`. */
	int64_t usual, most;
};

/* A checked argument, or the default: NULL, 0 or false where the row gives none. */
struct argument {
	const char *text;
	size_t length;
	int64_t number;
	bool on;
};

struct tool {
	const char *name, *title, *description;
	struct parameter parameters[MAX_PARAMETERS];
	bool read_only, idempotent;
	/* It runs what the model gives, which reaches whatever the policy allows. */
	bool open_world;
	/* `arguments` are in the order of the parameters. What it adds is kept if it then fails. */
	int (*run)(const struct agent_call *call, const struct argument *arguments,
		   struct content *content, struct buf *why);
};

extern const struct tool run_command_tool, run_code_tool, read_file_tool, write_file_tool,
	list_files_tool, show_diff_tool;

const struct tool *tool_named(const char *name);

/* The array for tools/list. */
json_t *tools_describe(void);

/* `arguments` may be NULL. */
int tool_run(const struct tool *tool, const struct agent_call *call, const json_t *arguments,
	     struct content *content, struct buf *why);
