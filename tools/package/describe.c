/* Prints the man page or a shell's completions, from the tables of verbs and flags. */
#include <stdio.h>

#include "tools/runsbx/verb_table.h"

/* Prints `text` with a backslash before each of `special`, and `quote` for each ' if that is set.
 */
static void put(const char *text, const char *special, const char *quote)
{
	for (; *text; text++) {
		if (*text == '\'' && quote)
			printf("%s", quote);
		else
			printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void put_roff(const char *before, const char *text, const char *after)
{
	printf("%s", before);
	put(text, "-", "\\(aq");
	printf("%s", after);
}

static bool needs_value(const struct flag *flag)
{
	return flag->set && !flag->implied;
}

static void print_man_flag(const struct flag *flag)
{
	if (flag->heading)
		printf(".SS %s\n", flag->heading);
	printf(".TP\n");
	if (flag->letter)
		printf("\\fB\\-%c\\fR, ", flag->letter);
	put_roff("\\fB\\-\\-", flag->name, "\\fR");
	if (flag->set)
		put_roff(needs_value(flag) ? " \\fI" : "\\fI", flag->value, "\\fR");
	put_roff("\n\\&", flag->help, "\n");
}

static void print_man(void)
{
	printf(".TH RUNSBX 1 \"\" \"runsbx " RUNSBX_VERSION "\"\n.nh\n.ad l\n"
	       ".SH NAME\nrunsbx \\- run a command in a sandbox, without privilege\n"
	       ".SH SYNOPSIS\n\\fBrunsbx\\fR [FLAGS] \\-\\- CMD...\n.br\n\\fBrunsbx\\fR VERB ...\n"
	       ".SH DESCRIPTION\nThe command sees the host's files, writes only to memory, and "
	       "has\n"
	       "neither the network nor your environment. Flags grant more.\n.SH VERBS\n");
	for (const struct verb *verb = verbs; verb < verbs + verb_count; verb++) {
		printf(".TP\n\\fB%s\\fR", verb->name);
		put_roff(" ", verb->usage, "\n");
		put_roff("\\&", verb->help, "\n");
	}
	printf(".SH FLAGS\n");
	for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
		print_man_flag(flag);
	printf(".SH EXIT STATUS\nThe command's own, or 128 + its signal; or one of these.\n"
	       ".TP\n124\nThe time ran out.\n.TP\n125\nrunsbx failed or was misused.\n"
	       ".TP\n126\nThe command cannot be run.\n.TP\n127\nIt was not found.\n"
	       ".TP\n137\nAnother limit ended it.\n"
	       ".SH SEE ALSO\nThe manual, in \\fI/usr/share/doc/runsbx\\fR or the source's "
	       "docs.\n");
}

static void print_bash(void)
{
	printf("_runsbx() {\n\tlocal word=${COMP_WORDS[COMP_CWORD]} names i\n"
	       "\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	       "\t\t[[ ${COMP_WORDS[i]} == -- ]] || continue\n"
	       "\t\tdeclare -F _command_offset >/dev/null && _command_offset $((i + 1))\n"
	       "\t\treturn\n\tdone\n\tcase ${COMP_WORDS[1]} in\n");
	/* Backwards, since the first verb is the default. */
	for (const struct verb *verb = verbs + verb_count; verb-- > verbs;) {
		printf("\t'%s'%s) names='", verb->name, verb == verbs ? " | *" : "");
		for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
			if (verb_takes(verb, flag))
				printf(" --%s", flag->name);
		}
		printf("' ;;\n");
	}
	printf("\tesac\n\tif [[ $word != -* ]]; then\n\t\t((COMP_CWORD == 1)) || "
	       "return\n\t\tnames='");
	for (const struct verb *verb = verbs; verb < verbs + verb_count; verb++)
		printf(" %s", verb->name);
	printf("'\n\tfi\n\tmapfile -t COMPREPLY < <(compgen -W \"$names\" -- \"$word\")\n}\n"
	       "complete -o default -F _runsbx runsbx\n");
}

static void print_zsh(void)
{
	printf("#compdef runsbx\nlocal end=${words[(i)--]}\nif ((end < CURRENT)); then\n"
	       "\tshift $end words\n\t((CURRENT -= end))\n\t_normal\n\treturn\nfi\n"
	       "if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then\n\tlocal -a verbs=(\n");
	for (const struct verb *verb = verbs; verb < verbs + verb_count; verb++) {
		printf("\t\t'%s:", verb->name);
		put(verb->help, "", "'\\''");
		printf("'\n");
	}
	printf("\t)\n\t_describe verb verbs\n\treturn\nfi\ncase $words[2] in\n");
	for (const struct verb *verb = verbs + verb_count; verb-- > verbs;) {
		printf("('%s'%s) _arguments \\\n", verb->name, verb == verbs ? "|*" : "");
		for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
			if (!verb_takes(verb, flag))
				continue;
			printf("\t'*--%s%s[", flag->name, needs_value(flag) ? "=" : "");
			put(flag->help, "[]:", "'\\''");
			printf("]%s' \\\n", needs_value(flag) ? ":value:_files" : "");
		}
		printf("\t'*:operand:_files' ;;\n");
	}
	printf("esac\n");
}

static void print_fish(void)
{
	printf("function __runsbx_verb_is\n\tset -l words (commandline -opc) -\n"
	       "\tcontains -- -- $words; and return 1\n"
	       "\tcontains -- (string replace -r -- '^-.*' %s $words[2]) $argv\nend\n",
	       verbs->name);
	for (const struct verb *verb = verbs; verb < verbs + verb_count; verb++) {
		printf("complete -c runsbx -f -n 'test (count (commandline -opc)) = 1' -a %s -d '",
		       verb->name);
		put(verb->help, "\\'", NULL);
		printf("'\n");
	}
	for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
		printf("complete -c runsbx -n '__runsbx_verb_is");
		for (const struct verb *verb = verbs; verb < verbs + verb_count; verb++) {
			if (verb_takes(verb, flag))
				printf(" %s", verb->name);
		}
		printf("' -l %s%s -d '", flag->name, needs_value(flag) ? " -r" : "");
		put(flag->help, "\\'", NULL);
		printf("'\n");
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *file;
		void (*print)(void);
	} formats[] = { { "runsbx.1", print_man },
			{ "runsbx", print_bash },
			{ "_runsbx", print_zsh },
			{ "runsbx.fish", print_fish } };

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(formats); i++) {
		if (streq(argv[1], formats[i].file)) {
			formats[i].print();
			return fflush(stdout) != 0 || ferror(stdout);
		}
	}
	fatal("name the file to print: runsbx.1, runsbx, _runsbx or runsbx.fish");
}
