#include "tools/mcp/tool.h"

#include "tools/runsbx/message.h"

static const struct tool *const tools[] = {
	&run_command_tool, &run_code_tool,   &read_file_tool,
	&write_file_tool,  &list_files_tool, &show_diff_tool,
};

static const char *const type_names[] = {
	[PARAMETER_STRING] = "string",
	[PARAMETER_BYTES] = "string",
	[PARAMETER_INTEGER] = "integer",
	[PARAMETER_BOOLEAN] = "boolean",
};

const struct tool *tool_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		if (streq(tools[i]->name, name))
			return tools[i];
	}
	return NULL;
}

static size_t count_parameters(const struct tool *tool)
{
	size_t count = 0;

	while (count < MAX_PARAMETERS && tool->parameters[count].name)
		count++;
	return count;
}

static json_t *describe_parameter(const struct parameter *parameter)
{
	json_t *schema = json_pack("{ssss}", "type", type_names[parameter->type], "description",
				   parameter->description);

	if (parameter->type == PARAMETER_INTEGER)
		json_object_update_new(schema, json_pack("{sisIsI}", "minimum", 1, "maximum",
							 (json_int_t)parameter->most, "default",
							 (json_int_t)parameter->usual));
	if (parameter->choices) {
		json_t *choices = json_array();

		for (const char *const *choice = parameter->choices; *choice; choice++)
			json_array_append_new(choices, json_string(*choice));
		json_object_update_new(schema, json_pack("{soss}", "enum", choices, "default",
							 parameter->choices[0]));
	}
	return schema;
}

static json_t *describe_input(const struct tool *tool)
{
	json_t *properties = json_object(), *required = json_array();

	for (size_t i = 0; i < count_parameters(tool); i++) {
		const struct parameter *parameter = &tool->parameters[i];

		json_object_set_new(properties, parameter->name, describe_parameter(parameter));
		if (parameter->required)
			json_array_append_new(required, json_string(parameter->name));
	}
	return json_pack("{sssososb}", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

json_t *tools_describe(void)
{
	json_t *list = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		const struct tool *tool = tools[i];
		json_t *hints = json_pack("{sssbsbsbsb}", "title", tool->title, "readOnlyHint",
					  tool->read_only, "destructiveHint", !tool->read_only,
					  "idempotentHint", tool->read_only || tool->idempotent,
					  "openWorldHint", tool->open_world);

		json_array_append_new(list, json_pack("{sssssssoso}", "name", tool->name, "title",
						      tool->title, "description", tool->description,
						      "inputSchema", describe_input(tool),
						      "annotations", hints));
	}
	return list;
}

static int check_string(const struct parameter *parameter, const struct argument *argument,
			struct buf *why)
{
	const char *const *choice = parameter->choices;

	if (parameter->type == PARAMETER_STRING && strlen(argument->text) != argument->length)
		return explain(why, -EINVAL, "'%s' cannot hold a NUL character", parameter->name);
	while (choice && *choice && !streq(*choice, argument->text))
		choice++;
	if (!choice || *choice)
		return 0;
	buf_printf(why, "'%s' must be one of:", parameter->name);
	for (choice = parameter->choices; *choice; choice++)
		buf_printf(why, " %s", *choice);
	return -EINVAL;
}

static int read_argument(const struct parameter *parameter, const json_t *value,
			 struct argument *argument, struct buf *why)
{
	const double number = json_number_value(value);

	/* Models often give null for what they mean to leave out. */
	if (!value || json_is_null(value)) {
		argument->text = parameter->choices ? parameter->choices[0] : NULL;
		argument->number = parameter->usual;
		return parameter->required
			       ? explain(why, -EINVAL, "'%s' is missing", parameter->name)
			       : 0;
	}
	switch (parameter->type) {
	case PARAMETER_INTEGER:
		if (number < 1 || number > (double)parameter->most ||
		    number != (double)(int64_t)number)
			return explain(why, -EINVAL, "'%s' must be an integer from 1 to %jd",
				       parameter->name, (intmax_t)parameter->most);
		argument->number = (int64_t)number;
		return 0;
	case PARAMETER_BOOLEAN:
		argument->on = json_is_true(value);
		return json_is_boolean(value) ? 0
					      : explain(why, -EINVAL, "'%s' must be true or false",
							parameter->name);
	default:
		argument->text = json_string_value(value);
		argument->length = json_string_length(value);
		return argument->text
			       ? check_string(parameter, argument, why)
			       : explain(why, -EINVAL, "'%s' must be a string", parameter->name);
	}
}

/* An argument that was silently ignored would leave the model with a wrong belief. */
static int check_name(const struct tool *tool, const char *name, struct buf *why)
{
	for (size_t i = 0; i < count_parameters(tool); i++) {
		if (streq(tool->parameters[i].name, name))
			return 0;
	}
	buf_printf(why, "%s has no argument '%.80s'; it takes:", tool->name, name);
	for (size_t i = 0; i < count_parameters(tool); i++)
		buf_printf(why, " %s", tool->parameters[i].name);
	return -EINVAL;
}

int tool_run(const struct tool *tool, const struct agent_call *call, const json_t *arguments,
	     struct content *content, struct buf *why)
{
	struct argument values[MAX_PARAMETERS] = { 0 };
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)arguments, name, value)
	{
		if (check_name(tool, name, why) < 0)
			return -EINVAL;
	}
	for (size_t i = 0; i < count_parameters(tool); i++) {
		const struct parameter *parameter = &tool->parameters[i];

		if (read_argument(parameter, json_object_get(arguments, parameter->name),
				  &values[i], why) < 0)
			return -EINVAL;
	}
	return tool->run(call, values, content, why);
}
