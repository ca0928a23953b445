#include "tools/runsbx/options.h"

#include <strings.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/values.h"

struct flag {
	const char *heading; /* in the help, for this row and those that follow */
	const char *name;
	char letter;
	const char *help;

	/* A flag with a value: its name in the help, what a good one is, and its setter. */
	const char *value, *expects;
	int (*set)(struct options *options, const char *value);
	/* The value may hold a secret, so no message repeats it. */
	bool sensitive;

	/* A switch has no setter: it stores true, or what follows '=', in a bool of the options. */
	size_t field;
	bool inverted;
};

static int add_env(struct options *options, const char *value)
{
	if (value[0] == '=')
		return -EINVAL;
	strlist_add(&options->env, xstrdup(value));
	return 0;
}

static int add_env_file(struct options *options, const char *value)
{
	strlist_add(&options->env_files, xstrdup(value));
	return 0;
}

static int set_workdir(struct options *options, const char *value)
{
	options->workdir = value;
	return 0;
}

static int set_user(struct options *options, const char *value)
{
	const char *colon = strchr(value, ':');

	if (colon && (colon == value || !colon[1] || strchr(colon + 1, ':')))
		return -EINVAL;
	options->user = value;
	return 0;
}

static int add_passed_fd(struct options *options, const char *value)
{
	int fd = parse_index(value);

	if (fd < STANDARD_STREAMS)
		return -EINVAL;
	for (size_t i = 0; i < options->passed_fd_count; i++) {
		if (options->passed_fds[i] == fd)
			return 0;
	}
	if (options->passed_fd_count == MAX_PASSED_FDS)
		return -E2BIG;
	options->passed_fds[options->passed_fd_count++] = fd;
	return 0;
}

static int set_timeout(struct options *options, const char *value)
{
	int err = parse_duration(value, &options->timeout_ns);

	if (err < 0)
		return err;
	options->timeout_text = value;
	/* Zero must not mean "for ever" to a script whose budget has run out. */
	return options->timeout_ns > 0 ? 0 : -EINVAL;
}

static int set_report(struct options *options, const char *value)
{
	options->report = value;
	return 0;
}

static int set_platform(struct options *options, const char *value)
{
	static const char *const names[] = {
		[PLATFORM_AUTO] = "auto",
		[PLATFORM_NOTIFY] = "notify",
		[PLATFORM_PTRACE] = "ptrace",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcasecmp(value, names[i]) == 0) {
			options->config.platform = (enum platform_kind)i;
			return 0;
		}
	}
	return -EINVAL;
}

#define SETS(member) .field = offsetof(struct options, member)
#define CLEARS(member) SETS(member), .inverted = true

static const struct flag flags[] = {
	{
		.heading = "Process",
		.name = "env",
		.letter = 'e',
		.value = "K[=V]",
		.help = "set a variable; K alone passes your own value",
		.expects = "NAME=VALUE or NAME",
		.set = add_env,
		.sensitive = true,
	},
	{
		.name = "env-file",
		.value = "FILE",
		.help = "set the variables that FILE lists",
		.expects = "a file",
		.set = add_env_file,
	},
	{
		.name = "workdir",
		.letter = 'w',
		.value = "DIR",
		.help = "start in DIR (default: the current folder)",
		.expects = "a folder",
		.set = set_workdir,
	},
	{
		.name = "user",
		.value = "USER",
		.help = "appear as NAME or UID[:GID] (default: yourself)",
		.expects = "NAME or UID[:GID]",
		.set = set_user,
	},
	{
		.name = "stdin",
		.help = "with =false, the command reads /dev/null",
		CLEARS(detached[STDIN_FILENO]),
	},
	{
		.name = "stdout",
		.help = "with =false, the command's output is discarded",
		CLEARS(detached[STDOUT_FILENO]),
	},
	{
		.name = "stderr",
		.help = "with =false, the command's errors are discarded",
		CLEARS(detached[STDERR_FILENO]),
	},
	{
		.name = "pass-fd",
		.value = "N",
		.help = "keep the pipe on descriptor N open in the command",
		.expects = "a descriptor number from 3 up",
		.set = add_passed_fd,
	},
	{
		.heading = "Files",
		.name = "read-only",
		.help = "refuse writes to the file system",
		SETS(config.read_only),
	},
	{
		.name = "write",
		.help = "keep writes in memory, then discard them (default)",
		CLEARS(config.read_only),
	},
	{
		.heading = "Limits",
		.name = "timeout",
		.value = "TIME",
		.help = "end the sandbox after TIME: 90, 500ms, 1.5s, 10m, 2h",
		.expects = "a time above zero, such as 90, 500ms, 1.5s, 10m or 2h",
		.set = set_timeout,
	},
	{
		.heading = "Record",
		.name = "report",
		.value = "FILE",
		.help = "write how the run ended to FILE, as JSON",
		.expects = "a file",
		.set = set_report,
	},
	{
		.name = "quiet",
		.letter = 'q',
		.help = "do not say which limit ended the command",
		SETS(quiet),
	},
	{
		.heading = "Other",
		.name = "platform",
		.value = "NAME",
		.help = "catch syscalls by auto (default), notify or ptrace",
		.expects = "auto, notify or ptrace",
		.set = set_platform,
	},
	{
		.name = "help",
		.letter = 'h',
		.help = "print this help",
		SETS(help),
	},
	{
		.name = "version",
		.help = "print the version",
		SETS(version),
	},
};

static const struct flag *find_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (streq(flags[i].name, name))
			return &flags[i];
	}
	return NULL;
}

static const struct flag *find_by_letter(char letter)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (flags[i].letter == letter)
			return &flags[i];
	}
	return NULL;
}

static const struct flag *find_nearest(const char *name)
{
	const struct flag *nearest = flags;
	size_t least = SIZE_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		size_t distance = edit_distance(name, flags[i].name);

		/* An abbreviation is one mistake, however much it leaves out. */
		if (skip_prefix(flags[i].name, name))
			distance = MIN(distance, 1);
		if (distance < least) {
			least = distance;
			nearest = &flags[i];
		}
	}
	return nearest;
}

static int set_switch(const struct flag *flag, struct options *options, const char *value,
		      struct buf *why)
{
	bool on = true;

	if (value && parse_bool(value, &on) < 0)
		return explain(why, -EINVAL, "--%s takes true or false, not '%s'", flag->name,
			       value);
	*((bool *)options + flag->field) = on != flag->inverted;
	return 0;
}

static int set_value(const struct flag *flag, struct options *options, const char *value,
		     struct buf *why)
{
	if (!value || !value[0])
		return explain(why, -EINVAL, "--%s needs a value: %s", flag->name, flag->expects);

	int err = flag->set(options, value);
	if (err == 0)
		return 0;
	if (err == -E2BIG)
		return explain(why, err, "--%s is given too many times; use fewer", flag->name);
	if (flag->sensitive)
		return explain(why, err, "--%s takes %s", flag->name, flag->expects);
	if (err == -ERANGE)
		return explain(why, err, "--%s %s is too large; give less", flag->name, value);
	return explain(why, err, "--%s takes %s, not '%s'", flag->name, flag->expects, value);
}

/* Finds the flag that `word` names, and the value that is joined to it or NULL. */
static const struct flag *identify(const char *word, const char **value, struct buf *why)
{
	const bool is_long = word[1] == '-';
	const char *start = word + (is_long ? 2 : 1), *end = start + strcspn(start, "=");
	autofree char *name = xasprintf("%.*s", (int)(end - start), start);
	const struct flag *flag = find_by_name(name);

	*value = *end ? end + 1 : NULL;
	if (is_long && flag)
		return flag;
	/* "-write" is a slip for "--write", and must not be read as "-w rite". */
	if (!is_long && !flag) {
		flag = find_by_letter(*start);
		if (flag && !name[1])
			return flag;
		if (flag && flag->set) {
			*value = start + 1;
			return flag;
		}
	}
	explain(why, -EINVAL, "unknown flag %.*s; the nearest is --%s, and --help lists them all",
		(int)(end - word), word, find_nearest(name)->name);
	return NULL;
}

int options_parse(struct options *options, char *const *words, struct buf *why)
{
	while (*words && (*words)[0] == '-' && (*words)[1]) {
		const char *word = *words++, *value;

		if (streq(word, "--")) {
			options->separated = true;
			break;
		}

		const struct flag *flag = identify(word, &value, why);
		if (!flag)
			return -EINVAL;
		if (flag->set && !value && *words && !streq(*words, "--"))
			value = *words++;

		int err = flag->set ? set_value(flag, options, value, why)
				    : set_switch(flag, options, value, why);
		if (err < 0)
			return err;
	}
	options->operands = words;
	return 0;
}

void options_free(struct options *options)
{
	strlist_free(&options->env);
	strlist_free(&options->env_files);
}

void options_describe(struct buf *help)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		const struct flag *flag = &flags[i];
		autofree char *usage = xasprintf("%s %s", flag->name, flag->set ? flag->value : "");

		if (flag->heading)
			buf_printf(help, "\n%s:\n", flag->heading);
		if (flag->letter)
			buf_printf(help, "  -%c, ", flag->letter);
		else
			buf_printf(help, "      ");
		buf_printf(help, "--%-16s %s\n", usage, flag->help);
	}
}
