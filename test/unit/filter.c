/* The compiled filters against the table that they come from, since libseccomp has had bugs. */
#include "sentry/filter.h"

#include "platform/channel.h"
#include "sentry/table.h"
#include "test/stress/seeded.h"

#include <criterion/criterion.h>
#include <linux/audit.h>
#include <linux/seccomp.h>

#define CHANNEL_FD 1023
#define X32_BIT 0x40000000
#define TRIES_A_RULE 3000
#define REFUSED (SECCOMP_RET_ERRNO | ENOSYS)

static uint64_t state = 1;

static bool jump_is_taken(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return value == step->k;
	case BPF_JGT:
		return value > step->k;
	case BPF_JGE:
		return value >= step->k;
	default:
		return value & step->k;
	}
}

/* As much of classic BPF as libseccomp emits. */
static uint32_t evaluate(struct sock_fprog program, const struct seccomp_data *data)
{
	uint32_t value = 0;

	for (size_t at = 0; at < program.len; at++) {
		const struct sock_filter *step = &program.filter[at];

		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= sizeof(*data) - 4)
			memcpy(&value, (const char *)data + step->k, sizeof(value));
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			at += step->k;
		else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
			at += jump_is_taken(step, value) ? step->jt : step->jf;
		else
			fatal("unknown instruction %#x at %zu", step->code, at);
	}
	fatal("the filter runs off its end");
}

static uint32_t verdict(struct sock_fprog program, uint32_t arch, const struct syscall *call)
{
	struct seccomp_data data = { .nr = call->nr, .arch = arch };

	memcpy(data.args, call->arg, sizeof(data.args));
	return evaluate(program, &data);
}

static uint64_t below(uint64_t limit)
{
	return seeded_next(&state) % limit;
}

/* `value`, or something that a wrong comparison would take for it. */
static uint64_t near(uint64_t value)
{
	switch (below(10)) {
	case 0:
		return value - 1;
	case 1:
		return value + 1;
	case 2:
		return value ^ 1ULL << below(64);
	case 3:
		return value ^ seeded_next(&state) << 32;
	case 4:
		return (value - 1) ^ 1ULL << (32 + below(32));
	case 5:
		return seeded_next(&state);
	default:
		return value;
	}
}

static struct syscall call_near_a_rule(int nr)
{
	static const uint64_t edges[] = { 0, 0, CHANNEL_FD, INT32_MAX, UINT32_MAX, UINT64_MAX };
	const struct syscall_row *row = syscall_row(nr);
	struct syscall call = { .nr = nr };

	for (size_t i = 0; i < ARRAY_SIZE(call.arg); i++)
		call.arg[i] = near(edges[below(ARRAY_SIZE(edges))]);
	if (row->rule_count == 0)
		return call;

	const struct pass_rule *rule = &row->rules[below(row->rule_count)];
	for (size_t i = 0; i < ARRAY_SIZE(rule->tests); i++) {
		if (rule->tests[i].kind != TEST_NONE)
			call.arg[rule->tests[i].arg] = near(rule->tests[i].value);
	}
	return call;
}

/* The kernel ignores a descriptor's upper half, so the filter must too. */
static bool may_close_channel(const struct syscall *call)
{
	return syscall_row(call->nr)->flags & CLOSES &&
	       (call->nr == __NR_close_range ||
		(uint32_t)call->arg[channel_argument(call->nr)] == CHANNEL_FD);
}

static void compare_row(struct sock_fprog program, int nr, bool has_listener)
{
	const struct syscall_row *row = syscall_row(nr);
	size_t passed = 0, tries = TRIES_A_RULE * MAX(row->rule_count, 1);

	for (size_t i = 0; i < tries; i++) {
		struct syscall call = call_near_a_rule(nr);
		uint32_t action = verdict(program, AUDIT_ARCH_X86_64, &call);
		bool passes = syscall_passes(&call) && (has_listener || !may_close_channel(&call));
		bool caught = action == SECCOMP_RET_TRACE ||
			      (has_listener && action == SECCOMP_RET_USER_NOTIF);

		if (passes ? action != SECCOMP_RET_ALLOW : !caught)
			cr_assert_fail("call %d (%#lx, %#lx, %#lx, %#lx, %#lx) gets %#x", nr,
				       call.arg[0], call.arg[1], call.arg[2], call.arg[3],
				       call.arg[4], action);
		passed += passes;
	}
	cr_assert(row->rule_count == 0 || (passed > 0 && passed < tries),
		  "%s was tried on only one side of its rules", row->name);
}

static void compare_with_table(struct sock_fprog program, bool has_listener)
{
	for (int nr = 0; nr < SYSCALL_COUNT + 100; nr++) {
		compare_row(program, nr, has_listener);
		cr_assert_eq(verdict(program, AUDIT_ARCH_I386, &(struct syscall){ .nr = nr }),
			     REFUSED);
		cr_assert_eq(verdict(program, AUDIT_ARCH_X86_64,
				     &(struct syscall){ .nr = nr | X32_BIT }),
			     REFUSED);
	}
}

Test(filter, for_notify_follows_the_table)
{
	for (enum table_variant variant = 0; variant < TABLE_VARIANTS; variant++) {
		table_select(variant);
		compare_with_table(filter_for_notify(), true);
	}
}

Test(filter, for_ptrace_follows_the_table)
{
	for (enum table_variant variant = 0; variant < TABLE_VARIANTS; variant++) {
		table_select(variant);
		compare_with_table(filter_for_ptrace(CHANNEL_FD), false);
	}
}
