#include "sentry/table.h"

#include "platform/util.h"
#include "sentry/table_rules.h"

/* The programs that print the filters and the docs link no handlers. */
#ifdef TABLE_WITHOUT_HANDLERS
#define HANDLER(function) NULL
#else
#include "sentry/handlers.h"
#define HANDLER(function) function
#endif

/* clang-format off */
#define ROW(nr, text, ...) [nr] = { .name = (text), __VA_ARGS__ },
#define RULES(list) .rules = (list), .rule_count = ARRAY_SIZE(list)

#define PASS(call) ROW(__NR_##call, #call, .kind = ROW_PASS)
#define CLOSING(call) ROW(__NR_##call, #call, .kind = ROW_PASS, .flags = CLOSES)
#define PASS_IF(call, list, code, text) \
	ROW(__NR_##call, #call, .kind = ROW_REFUSE, RULES(list), .error = (code), .note = (text))
#define REFUSE(call, code, text) \
	ROW(__NR_##call, #call, .kind = ROW_REFUSE, .error = (code), .note = (text))
#define SERVE(call, bits, text) \
	ROW(__NR_##call, #call, .kind = ROW_SERVE, .flags = (bits), \
	    .handler = HANDLER(sys_##call), .note = (text))
#define SERVE_UNLESS(call, list, bits, text) \
	ROW(__NR_##call, #call, .kind = ROW_SERVE, .flags = (bits), RULES(list), \
	    .handler = HANDLER(sys_##call), .note = (text))
/* clang-format on */

static const struct syscall_row rows[SYSCALL_COUNT] = {
#include "sentry/table.def"
};

const struct syscall_row *syscall_row(int nr)
{
	static const struct syscall_row absent = { .kind = ROW_ABSENT };

	return nr >= 0 && nr < SYSCALL_COUNT ? &rows[nr] : &absent;
}

static bool rule_holds(const struct pass_rule *rule, const struct syscall *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(rule->tests); i++) {
		const struct arg_test *test = &rule->tests[i];
		uint64_t value = call->arg[test->arg];

		if ((test->kind == TEST_MASKED_EQUAL && (value & test->mask) != test->value) ||
		    (test->kind == TEST_AT_LEAST && value < test->value))
			return false;
	}
	return true;
}

bool syscall_passes(const struct syscall *call)
{
	const struct syscall_row *row = syscall_row(call->nr);

	for (size_t i = 0; i < row->rule_count; i++) {
		if (rule_holds(&row->rules[i], call))
			return true;
	}
	return row->kind == ROW_PASS;
}
