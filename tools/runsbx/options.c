#include "tools/runsbx/options.h"

#include "tools/runsbx/flags.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/values.h"

const struct flag *flag_named(const char *name)
{
	for (size_t i = 0; i < flag_count; i++) {
		if (streq(flags[i].name, name))
			return &flags[i];
	}
	return NULL;
}

static const struct flag *find_for_verb(const char *name, const char *verb)
{
	for (size_t i = 0; verb && i < flag_count; i++) {
		if (flags[i].verb && streq(flags[i].verb, verb) && streq(flags[i].name, name))
			return &flags[i];
	}
	return flag_named(name);
}

static const struct flag *find_by_letter(char letter)
{
	for (size_t i = 0; i < flag_count; i++) {
		if (flags[i].letter == letter)
			return &flags[i];
	}
	return NULL;
}

const struct flag *flag_nearest(const char *name, bool (*counts)(const struct flag *))
{
	const struct flag *nearest = flags;
	size_t least = SIZE_MAX;

	for (size_t i = 0; i < flag_count; i++) {
		size_t distance = edit_distance(name, flags[i].name);

		/* An abbreviation is one mistake, however much it leaves out. */
		if (skip_prefix(flags[i].name, name))
			distance = MIN(distance, 1);
		if (distance < least && (!counts || counts(&flags[i]))) {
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

int flag_apply(struct options *options, const struct flag *flag, const char *value, struct buf *why)
{
	int err = flag->set ? set_value(flag, options, value, why)
			    : set_switch(flag, options, value, why);

	if (err < 0)
		return err;
	options->given[flag - flags] = true;
	if (!flag->once && !flag->verb_only)
		strlist_add(&options->heritage,
			    xasprintf("--%s=%s", flag->name, value ? value : "true"));
	if (flag->expand)
		return flag->expand(options, value, why);
	strlist_add(&options->spelled, xasprintf("--%s=%s", flag->name, value ? value : "true"));
	return 0;
}

/* Finds the flag that `word` names, and the value that is joined to it or NULL. */
static const struct flag *identify(const char *word, const char *verb, const char **value,
				   struct buf *why)
{
	const bool is_long = word[1] == '-';
	const char *start = word + (is_long ? 2 : 1), *end = start + strcspn(start, "=");
	autofree char *name = xasprintf("%.*s", (int)(end - start), start);
	const struct flag *flag = find_for_verb(name, verb);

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
		(int)(end - word), word, flag_nearest(name, NULL)->name);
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

		const struct flag *flag = identify(word, options->verb, &value, why);
		if (!flag)
			return -EINVAL;
		if (!value)
			value = flag->implied;
		if (flag->set && !value && *words && !streq(*words, "--"))
			value = *words++;

		int err = flag_apply(options, flag, value, why);
		if (err < 0)
			return err;
	}
	options->operands = words;
	return 0;
}

void options_free(struct options *options)
{
	buf_free(&options->net.settings);
	secret_options_free(&options->secret);
	strlist_free(&options->audit.labels);
	strlist_free(&options->heritage);
	strlist_free(&options->spelled);
	strlist_free(&options->serve.templates);
	strlist_free(&options->env);
	strlist_free(&options->env_files);
	strlist_free(&options->dropped_env);
	strlist_free(&options->policies);
	strlist_free(&options->policy_values);
	strlist_free(&options->hidden);
	strlist_free(&options->shown);
	strlist_free(&options->mounts);
	strlist_free(&options->shares);
	strlist_free(&options->kept);
	strlist_free(&options->only);
}

void options_describe(struct buf *help)
{
	for (size_t i = 0; i < flag_count; i++) {
		const struct flag *flag = &flags[i];
		autofree char *usage = xasprintf(flag->implied ? "%s[=%s]" : "%s %s", flag->name,
						 flag->set ? flag->value : "");

		if (flag->heading)
			buf_printf(help, "\n%s:\n", flag->heading);
		if (flag->letter)
			buf_printf(help, "  -%c, ", flag->letter);
		else
			buf_printf(help, "      ");
		buf_printf(help, "--%-16s %s\n", usage, flag->help);
	}
}
