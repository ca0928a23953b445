/* The end-to-end runner: Criterion's usual main(), with the stage and the run-time tests added. */
#include "test/e2e/harness.h"

#include <criterion/hooks.h>
#include <criterion/options.h>
#include <stdio.h>
#include <sys/stat.h>

/* What Criterion's own Test() wraps around a body. */
void run_as_test(void (*steps)(void))
{
	criterion_internal_test_setup();
	criterion_internal_test_main(steps);
	criterion_internal_test_teardown();
}

void add_test(struct criterion_test_set *set, const char *id, const char *suffix,
	      void (*body)(void))
{
	struct criterion_test_extra_data *data = xcalloc(1, sizeof(*data));
	const char *slash = strchr(id, '/');

	if (!slash)
		fatal("the test name %s lacks a suite", id);
	data->identifier_ = suffix ? xasprintf("%s.%s", id, suffix) : id;
	data->file_ = __FILE__;

	struct criterion_test test = {
		.category = xasprintf("%.*s", (int)(slash - id), id),
		.name = strchr(data->identifier_, '/') + 1,
		.test = body,
		.data = data,
	};
	criterion_register_test(set, &test);
}

/* Criterion runs a test in a freshly executed process, which knows only the test's name. */
const char *current_id(void)
{
	const char *name = criterion_current_test->name;

	return xasprintf("%s/%.*s", criterion_current_test->category, (int)strcspn(name, "."),
			 name);
}

const struct mode *current_mode(void)
{
	const char *name = strchrnul(criterion_current_test->name, '.');

	for (const struct mode *mode = modes(); *name && mode->name; mode++) {
		if (streq(mode->name, name + 1))
			return mode;
	}
	fatal("the test %s names no mode", criterion_current_test->name);
}

/* Criterion itself mentions skipped tests only when it is verbose. */
ReportHook(POST_TEST)(struct criterion_test_stats *stats)
{
	if (stats->test_status == CR_STATUS_SKIPPED && stats->message)
		(void)fprintf(stderr, "[SKIP] %s/%s: %s\n", stats->test->category,
			      stats->test->name, stats->message);
}

int main(int argc, char **argv)
{
	struct criterion_test_set *set = criterion_initialize();
	bool passed = true;

	umask(022);
	add_behaviour_tests(set);
	add_egress_tests(set);
	add_model_tests(set);
	add_program_tests(set);
	if (criterion_handle_args(argc, argv, true)) {
		stage_create();
		passed = criterion_run_all_tests(set);
		stage_remove();
	}
	criterion_finalize(set);
	return !passed;
}
