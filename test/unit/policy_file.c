#include <criterion/criterion.h>

#include "tools/runsbx/flags.h"
#include "tools/runsbx/policy_file.h"
#include "tools/runsbx/textfile.h"

static void add_items(struct buf *result, const struct strlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		buf_printf(result, "%s|", list->items[i]);
}

/* The variables and then the other flags, with a '|' after each; or the message. */
static char *outcome_of(const char *data)
{
	__attribute__((cleanup(options_free))) struct options options = { 0 };
	autobuf struct buf text = { 0 };
	struct buf result = { 0 };

	buf_extend(&result, 0);
	if (textfile_decode("f", data, strlen(data), &text, &result) == 0 &&
	    policy_parse(&options, "f", text.data, &result) == 0) {
		add_items(&result, &options.env);
		add_items(&result, &options.heritage);
	}
	return result.data;
}

static void reads(const char *text, const char *expected)
{
	autofree char *result = outcome_of(text);

	cr_expect_str_eq(result, expected, "got \"%s\", not \"%s\"", result, expected);
}

static void refuses(const char *text, const char *start)
{
	autofree char *result = outcome_of(text);

	cr_expect_not_null(skip_prefix(result, start), "got \"%s\", not \"%s\"", result, start);
	cr_expect_null(strstr(result, "hunter"), "\"%s\" repeats a secret", result);
}

Test(policy_file, as_people_save_it)
{
	static const char *const spellings[] = {
		"cpu-time=5",
		"\ufeffcpu-time = 5\r\n",
		"# note\r\r \tCPU-Time\t=\t5 \t# note\r",
		"export CPU_TIME=\"5\"\n",
		"EXPORT cpu_time = '5' # $HOME\n",
		"--cpu-time=5\n\n\n",
		"Version = 1\ncpu-time\u00a0=\u00a05\u00a0",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		reads(spellings[i], "--cpu-time=5|");
	reads("", "");
	reads("read-only\nquiet = No\n", "--read-only=true|--quiet=No|");
}

Test(policy_file, variables)
{
	reads("env = A=1, 2\nenv = B = \"x y\"\nenv = 'C= \"z\"'\nenv = D\nenv = E=\nenv = F_*",
	      "A=1, 2|B=x y|C= \"z\"|D|E=|F_*|");
	reads("env = A='$B'\nenv = B=\"\\$C\"\nenv = C=5$\nenv = D=~/x", "A=$B|B=$C|C=5$|D=~/x|");
	reads("env = A=\"\\x41\\x00\\xZ\"", "A=A\\x00\\xZ|");
}

Test(policy_file, home)
{
	setenv("HOME", "/h[1]", 1);
	reads("share = ~\nshare = \"~/a b\"\nshare = ~x\nshare = ./~\nhide = ~/*",
	      "--share=/h[1]|--share=/h[1]/a b|--share=~x|--share=./~|--hide=~/*|");
	unsetenv("HOME");
	refuses("share = ~/a", "f:1: HOME names no folder");
}

Test(policy_file, mistakes)
{
	refuses("\n# x\nmemroy = 1G", "f:3: unknown name memroy; the nearest is memory,");
	refuses("env = \"A=\n\"\nALLOWNET = a",
		"f:3: unknown name allownet; the nearest is allow-net,");
	refuses("API_KEY=hunter2", "f:1: unknown name api-key;");
	refuses("memory = lots", "f:1: memory takes a size");
	refuses("memory =", "f:1: memory needs a value");
	refuses("memory", "f:1: memory needs a value");
	refuses("memory: 1G", "f:1: expected = after the name; write memory = VALUE");
	refuses("read-only =", "f:1: read-only takes true or false");
	refuses("[limits]", "f:1: expected the long name of a flag");
	refuses("env = \"A=hunter2", "f:1: the quote is never closed");
	refuses("env = =hunter2", "f:1: env takes");
	refuses("detach", "f:1: detach does not describe a sandbox");
	refuses("help", "f:1: help does not describe a sandbox");
	refuses("version = 2\nnovel = 1", "f:1: this policy is of version 2");
	refuses("version", "f:1: version takes");
}

Test(policy_file, what_would_silently_hide_nothing)
{
	refuses("hide = $HOME/x", "f:1: a policy expands no variables");
	refuses("hide = \"${HOME}/x\"", "f:1: a policy expands no variables");
	refuses("hide = *.pem, *.key", "f:1: a line holds one value");
	refuses("hide = [\"a\",\"b\"]", "f:1: a line holds one value");
	refuses("hide = .env,*.pem", "f:1: a line holds one value");
	refuses("hide = .env *.pem", "f:1: a line holds one value");
	refuses("hide = .env;secrets", "f:1: a line holds one value");
	refuses("hide = ['.env']", "f:1: a line holds one value");
	refuses("drop-env = A,B", "f:1: a line holds one value");
	refuses("share = [ \"a\" ]", "f:1: a line holds one value");
	reads("hide = 'a, b'\nhide = [ab]*", "--hide=a, b|--hide=[ab]*|");
}

Test(policy_file, runs_no_command)
{
	refuses("secret = T=cmd:echo hunter2@example.com", "f:1: a policy cannot run a command");
	refuses("SECRET = \"T=\\x63md:id@example.com\"", "f:1: a policy cannot run a command");
	reads("secret = T=file:cmd:x@example.com", "--secret=T=file:cmd:x@example.com|");
}

Test(policy_file, every_flag_has_a_name_in_it)
{
	for (size_t i = 0; i < flag_count; i++) {
		autofree char *result = outcome_of(flags[i].name);

		cr_expect_null(strstr(result, "unknown"), "%s", result);
		cr_expect_null(strstr(result, "expected"), "%s", result);
	}
}

Test(policy_file, what_is_written_reads_back)
{
	static const char alphabet[] =
		"ax0= \t\n\r\"'\\$#,[{`\x1b\x7f\xc2\xa0\xef\xbb\xbf\xe2\x80\x9c";
	unsigned seed = 1;

	for (int round = 0; round < 5000; round++) {
		autobuf struct buf text = { 0 };
		char value[12] = "";

		for (int i = rand_r(&seed) % 11; i >= 0; i--)
			value[i] = alphabet[(size_t)rand_r(&seed) % strlen(alphabet)];
		policy_append(&text, "show", value);
		cr_assert_eq(strcspn(text.data, "\n\r\x1b"), text.length - 1);

		autofree char *expected = xasprintf("--show=%s|", value);
		reads(text.data, expected);
	}
}
