#include <criterion/criterion.h>
#include <sys/mman.h>

#include "tools/runsbx/envfile.h"
#include "tools/runsbx/environment.h"
#include "tools/runsbx/textfile.h"

/* The entries with a '|' after each, or the message. */
static char *outcome_of(const void *data, size_t size)
{
	autobuf struct buf text = { 0 };
	struct buf result = { 0 };
	struct strlist entries = { 0 };

	buf_extend(&result, 0);
	if (textfile_decode("f", data, size, &text, &result) == 0 &&
	    envfile_parse("f", text.data, &entries, &result) == 0) {
		for (size_t i = 0; i < entries.count; i++)
			buf_printf(&result, "%s|", entries.items[i]);
	}
	strlist_free(&entries);
	return result.data;
}

static void expect_entries(const void *data, size_t size, const char *expected)
{
	autofree char *result = outcome_of(data, size);

	cr_expect_str_eq(result, expected, "got \"%s\", not \"%s\"", result, expected);
}

static void expect_mistake(const void *data, size_t size, const char *start)
{
	autofree char *result = outcome_of(data, size);

	cr_expect_not_null(skip_prefix(result, start), "got \"%s\", not \"%s\"", result, start);
	cr_expect_null(strstr(result, "hunter"), "\"%s\" repeats the file", result);
}

#define READS(literal, expected) expect_entries(literal, sizeof(literal) - 1, expected)
#define REFUSES(literal, start) expect_mistake(literal, sizeof(literal) - 1, start)

Test(envfile, lines)
{
	READS("", "");
	READS("A=1\nB=2", "A=1|B=2|");
	READS("A=1\r\n\r\nB=2\rC=3\r\n", "A=1|B=2|C=3|");
	READS("# note\n  # A=1\n\t\nB=2 # note\n", "B=2|");
	READS("  A = 1 2 \t\nB\u00a0=\u00a02\u00a0\n", "A=1 2|B=2|");
	READS("export A=1\nexport\tB\nexport=2\nexported=3", "A=1|B|export=2|exported=3|");
	READS("A\nB # note\nC=\nD= # note\nE= \n", "A|B|C=|D=|E=|");
}

Test(envfile, bare_values_are_literal)
{
	READS("A=#fff\nB=x#y\nC=a=b\nD=C:\\new\nE=$A\nF=it's",
	      "A=#fff|B=x#y|C=a=b|D=C:\\new|E=$A|F=it's|");
	READS("A=Zo\xeb", "A=Zo\xeb|");
}

Test(envfile, quotes)
{
	READS("A=\" a # b \" # note\nB=''\nC='\"\\n'", "A= a # b |B=|C=\"\\n|");
	READS("A=\"\\n\\t\\\"\\\\\\$\\d\"", "A=\n\t\"\\$\\d|");
	READS("A='1\r\n# 2\r\n'\r\nB=3", "A=1\n# 2\n|B=3|");
}

Test(envfile, encodings)
{
	READS("\ufeffA=1\n\ufeffB=2", "A=1|B=2|");
	READS("\xff\xfeK\0=\0\xe9\0\x3d\xd8\x00\xde\r\0\n\0", "K=é😀|");
	READS("\xfe\xff\0K\0=\x20\xac", "K=€|");
	REFUSES("K\0=\0v\0", "f:1: a NUL byte");
	REFUSES("\xff\xfe\n\0K\0=", "f:2: the UTF-16 text is damaged");
	REFUSES("\xff\xfeK\0=\0\x3d\xd8x\0", "f:1: the UTF-16 text is damaged");
}

Test(envfile, a_mistake_names_its_line_but_no_value)
{
	REFUSES("A='1\n2'\r\nB: hunter\n", "f:3: expected = after the name");
	REFUSES("A=1\n2hunter=x\n", "f:2: expected NAME=VALUE");
	REFUSES("=hunter", "f:1: expected NAME=VALUE");
	REFUSES("\nA=\"hunter\nB=2\n", "f:2: the quote is never closed");
	REFUSES("A=\"hunter\\", "f:1: the quote is never closed");
	REFUSES("A=\"hunter\nB=\"2\"\n", "f:1: the quote runs on");
	REFUSES("A='hunter' 2", "f:1: text follows the closing quote");
	REFUSES("A=\u201chunter\u201d", "f:1: the value starts with a typographic quote");
}

Test(envfile, a_variable_fits_an_exec)
{
	autobuf struct buf text = { 0 };

	buf_printf(&text, "A=%0*d", ENV_MAX_ENTRY - 2, 0);
	expect_mistake(text.data, text.length, "f:1: the variable is over");

	autofree char *longest = outcome_of(text.data, text.length - 1);
	cr_expect_not_null(skip_prefix(longest, "A=000"));
}

/* The environment that a file and one --env give, with a '|' after each entry; or the message. */
static char *environment_of(const char *file, const char *flag, bool *sets_home)
{
	static const char *const caller[] = {
		"PATH=/bin", "PATH=/later", "HOME=/home/x", "LC_TIME=C", "TOKEN=made-up",
		"PATHS=no",  "CI_JOB=no",   "LC_BROKEN",    "A=caller",  NULL,
	};
	autoclose int fd = memfd_create("env", MFD_CLOEXEC);
	struct environment environment = { 0 };
	struct options options = { 0 };
	struct buf result = { 0 };

	cr_assert_eq(write_all(fd, file, strlen(file)), 0);
	strlist_add(&options.env_files, xasprintf("/proc/self/fd/%d", fd));
	strlist_add(&options.env, xstrdup(flag));
	if (environment_build(&environment, &options, (char *const *)caller, &result) == 0) {
		for (const char **entry = environment.envp; *entry; entry++)
			buf_printf(&result, "%s|", *entry);
	}
	*sets_home = environment.sets_home;
	environment_free(&environment);
	options_free(&options);
	return result.data;
}

Test(envfile, only_allowed_variables_pass)
{
	bool sets_home;
	autofree char *result = environment_of("", "ABSENT", &sets_home);

	cr_expect_str_eq(result, "HOME=/home/x|LC_TIME=C|PATH=/bin|");
	cr_expect_not(sets_home);
}

Test(envfile, flags_beat_files_which_beat_the_caller)
{
	bool sets_home;
	autofree char *result =
		environment_of("A\nA1=1\nA1=2\nB=file\nHOME=/\n", "B=flag", &sets_home);

	cr_expect_str_eq(result, "A1=2|A=caller|B=flag|HOME=/|LC_TIME=C|PATH=/bin|");
	cr_expect(sets_home);
}

Test(envfile, the_size_limit_is_exact)
{
	bool sets_home;
	autofree char *file = xasprintf("%*s", TEXTFILE_MAX_BYTES + 1, "B=1");
	autofree char *over = environment_of(file, "ABSENT", &sets_home);
	autofree char *within = environment_of(file + 1, "ABSENT", &sets_home);

	cr_expect_not_null(strstr(over, "over the limit of 1 MiB"));
	cr_expect_not_null(skip_prefix(within, "B=1|"));
}
