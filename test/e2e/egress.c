/* Each `def test_CASE` in test/egress/AREA.py is the test egress/AREA-CASE. */
#include "test/e2e/harness.h"

#include <fcntl.h>

#define CASE_START "\ndef test_"
#define NO_NAMESPACE 77

static const char *const areas[] = { "connections", "names", "approval", "audit", "restore" };

TEST_BODY(run_case)
{
	const struct mode *mode = current_mode();
	char *name = xstrdup(skip_prefix(current_id(), "egress/"));
	const char *area = strsep(&name, "-");
	const char *runner = path_in(staged("source"), "test/egress/run");
	const struct process *process =
		RUN(.argv = join_words(WORDS(runner, area, name), mode->flags), .user = mode->user,
		    .env = WORDS(xasprintf("PATH=%s:%s", staged("bin"), getenv("PATH"))),
		    .deadline_s = 90);

	if (process->status == NO_NAMESPACE)
		cr_skip_test("this user cannot make a network namespace to keep the traffic in");
	assert_output(process, "done\n");
}

/* These cover what differs between the platforms and the users. */
static bool runs_in_every_mode(const char *id)
{
	return streq(id, "egress/connections-reset") || streq(id, "egress/connections-slow_server");
}

static void add_case(struct criterion_test_set *set, const char *id)
{
	for (const struct mode *mode = modes(); mode->name; mode++) {
		if (mode->sandboxed && (runs_in_every_mode(id) || streq(mode->name, "sandbox")))
			add_test(set, id, mode->name, run_case);
	}
}

void add_egress_tests(struct criterion_test_set *set)
{
	static char text[1 << 16];

	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		const char *path = xasprintf("test/egress/%s.py", areas[i]);

		if (read_small_file(AT_FDCWD, path, text, sizeof(text)) < 0)
			fatal("found no %s; run the tests from the top of the source tree", path);
		for (const char *name = text; (name = strstr(name, CASE_START));) {
			name += strlen(CASE_START);
			add_case(set, xasprintf("egress/%s-%.*s", areas[i], (int)strcspn(name, "("),
						name));
		}
	}
}
