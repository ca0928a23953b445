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
#define ROW_IN(variant, nr, text, ...) [variant][nr] = { .name = (text), __VA_ARGS__ },
#define ROW(...) ROW_IN(TABLE_FRESH, __VA_ARGS__)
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
#define TRANSLATE(call, bits, text) \
	ROW_IN(TABLE_TRANSLATING, __NR_##call, #call, .kind = ROW_SERVE, .flags = (bits), \
	       .handler = HANDLER(translate_##call), .note = (text))
#define TRANSLATE_UNLESS(call, list, bits, text) \
	ROW_IN(TABLE_TRANSLATING, __NR_##call, #call, .kind = ROW_SERVE, .flags = (bits), \
	       RULES(list), .handler = HANDLER(translate_##call), .note = (text))
#define SHIFT_UNLESS(call, list, bits, text) \
	ROW_IN(TABLE_SHIFTING, __NR_##call, #call, .kind = ROW_SERVE, .flags = (bits), \
	       RULES(list), .handler = HANDLER(shift_##call), .note = (text))
/* clang-format on */

static const struct syscall_row rows[TABLE_VARIANTS][SYSCALL_COUNT] = {
#include "sentry/table.def"
};

static enum table_variant selected;

void table_select(enum table_variant variant)
{
	selected = variant;
}

enum table_variant table_selected(void)
{
	return selected;
}

const struct syscall_row *syscall_row(int nr)
{
	static const struct syscall_row absent = { .kind = ROW_ABSENT };
	enum table_variant variant = selected;

	if (nr < 0 || nr >= SYSCALL_COUNT)
		return &absent;
	while (variant > TABLE_FRESH && rows[variant][nr].kind == ROW_ABSENT)
		variant--;
	return &rows[variant][nr];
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
