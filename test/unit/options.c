#include <criterion/criterion.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/options.h"

static struct options options;
static struct buf text;

static void reset(void)
{
	options_free(&options);
	options = (struct options){ 0 };
	buf_free(&text);
}

TestSuite(options, .fini = reset);

static int parse(const char *const *words)
{
	reset();
	return options_parse(&options, (char *const *)words, &text);
}

#define PARSE(...) parse((const char *[]){ __VA_ARGS__, NULL })

/* The options point into the words, so these must outlive the assertion's own block. */
#define ACCEPT(...)                                  \
	const char *words[] = { __VA_ARGS__, NULL }; \
	cr_assert_eq(parse(words), 0, "%s", text.data)

static void expect_refusal(int err, const char *part)
{
	cr_assert_lt(err, 0, "accepted, where the message should hold \"%s\"", part);
	cr_expect_not_null(strstr(text.data, part), "\"%s\" lacks \"%s\"", text.data, part);
}

Test(options, every_spelling_of_a_value)
{
	ACCEPT("--env", "A=1", "--env=A=1", "-e", "A=1", "-eA=1", "-e=A=1");
	cr_assert_eq(options.env.count, 5);
	for (size_t i = 0; i < options.env.count; i++)
		cr_expect_str_eq(options.env.items[i], "A=1");
}

Test(options, flags_end_at_the_first_operand)
{
	ACCEPT("-q", "ls", "--help");
	cr_expect(options.quiet && !options.help && !options.separated);
	cr_expect_str_eq(options.operands[0], "ls");
}

Test(options, flags_end_at_the_separator)
{
	ACCEPT("--", "--help");
	cr_expect(options.separated && !options.help);
	cr_expect_str_eq(options.operands[0], "--help");
}

Test(options, values_reach_their_fields)
{
	ACCEPT("-w", "/tmp", "--user=1:2", "--timeout", "1.5s", "--platform=ptrace", "--report=r",
	       "--pass-fd=7", "--pass-fd=4", "--pass-fd=7");
	cr_expect_str_eq(options.workdir, "/tmp");
	cr_expect_str_eq(options.user, "1:2");
	cr_expect_str_eq(options.report, "r");
	cr_expect_eq(options.timeout_ns, 1500 * NS_PER_MS);
	cr_expect_eq(options.config.platform, PLATFORM_PTRACE);
	cr_assert_eq(options.passed_fd_count, 2);
	cr_expect(options.passed_fds[0] == 7 && options.passed_fds[1] == 4);
}

Test(options, switches)
{
	ACCEPT("--stdin=false", "--stdout=true", "--stderr=false", "--stderr", "false");
	cr_expect(options.detached[0] && !options.detached[1] && !options.detached[2]);
	cr_expect_str_eq(options.operands[0], "false");
}

Test(options, the_later_of_two_opposites_wins)
{
	cr_expect(PARSE("--write", "--read-only") == 0 && options.config.read_only);
	cr_expect(PARSE("--read-only", "--write") == 0 && !options.config.read_only);
	cr_expect(PARSE("--write=false") == 0 && options.config.read_only);
}

Test(options, an_unknown_flag_names_the_nearest)
{
	expect_refusal(PARSE("--time", "1"), "--time; the nearest is --timeout");
	expect_refusal(PARSE("--readonly"), "--read-only");
	expect_refusal(PARSE("--env_file=x"), "--env-file");
	expect_refusal(PARSE("-write"), "nearest is --write");
	expect_refusal(PARSE("-qq"), "unknown flag -qq");
	expect_refusal(PARSE("-="), "unknown flag -;");
}

Test(options, bad_values_name_good_ones)
{
	expect_refusal(PARSE("--workdir"), "--workdir needs a value");
	expect_refusal(PARSE("--workdir", "--", "ls"), "--workdir needs a value");
	expect_refusal(PARSE("--report="), "--report needs a value");
	expect_refusal(PARSE("--timeout=soon"), "500ms");
	expect_refusal(PARSE("--timeout=0"), "above zero");
	expect_refusal(PARSE("--timeout=99999999999h"), "too large");
	expect_refusal(PARSE("--platform=kvm"), "auto, notify or ptrace");
	expect_refusal(PARSE("--user=1:"), "UID[:GID]");
	expect_refusal(PARSE("--pass-fd=2"), "from 3");
	expect_refusal(PARSE("--stdin=maybe"), "true or false");
}

Test(options, messages_never_repeat_a_variable)
{
	expect_refusal(PARSE("-e", "=made-up"), "NAME=VALUE");
	cr_expect_null(strstr(text.data, "made-up"));
	expect_refusal(PARSE("--evn=K=made-up"), "--env");
	cr_expect_null(strstr(text.data, "made-up"));
}

Test(options, passed_descriptors_are_bounded)
{
	char storage[MAX_PASSED_FDS + 1][16];
	const char *words[MAX_PASSED_FDS + 2] = { 0 };

	for (int i = 0; i <= MAX_PASSED_FDS; i++) {
		format_into(storage[i], sizeof(storage[i]), "--pass-fd=%d", i + 3);
		words[i] = storage[i];
	}
	cr_expect_eq(parse(words + 1), 0);
	expect_refusal(parse(words), "too many");
}

Test(options, help_fits_a_terminal)
{
	options_describe(&text);
	cr_expect_not_null(strstr(text.data, "-w, --workdir DIR"));
	for (const char *line = text.data; *line; line += strcspn(line, "\n") + 1)
		cr_expect_lt(strcspn(line, "\n"), 80, "%.40s", line);
}

Test(options, echoed_text_cannot_steer_a_terminal)
{
	/* An escape, a C1 control, a direction override, an overlong ESC and a cut character. */
	const char hostile[] = { 'a',    0x1b,   '\n',   '\xc2', '\x9b', '\xe2',
				 '\x80', '\xae', '\xc0', '\x9b', '\xe2', 0 };

	append_escaped(&text, "é→😀");
	append_escaped(&text, hostile);
	cr_expect_str_eq(text.data, "é→😀a\\x1b\\n\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\x9b\\xe2");
}

Test(options, a_corrected_line_can_be_pasted)
{
	static const char *const cases[][2] = {
		{ "./a.py", "./a.py" },       { "", "''" },
		{ "a $b", "'a $b'" },         { "it's", "'it'\\''s'" },
		{ "'\\\n", "$'\\'\\\\\\n'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		buf_truncate(&text, 0);
		append_shell_word(&text, cases[i][0]);
		cr_expect_str_eq(text.data, cases[i][1]);
	}
}
