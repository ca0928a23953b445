/* Compiles the syscall table with libseccomp, and prints each platform's filter and the sentry's as
 * C. */
#include "platform/channel.h"
#include "platform/util.h"
#include "sentry/table.h"

#include <asm/termbits.h>
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* The level at which libseccomp knows notification, whatever the build machine's kernel does. */
#define API_LEVEL 6
#define OPTIMIZE_AS_BINARY_TREE 2

static void must(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

static void allow(scmp_filter_ctx filter, int nr, const struct pass_rule *rule)
{
	struct scmp_arg_cmp tests[ARRAY_SIZE(rule->tests)];
	unsigned int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rule->tests); i++) {
		const struct arg_test *test = &rule->tests[i];

		if (test->kind == TEST_MASKED_EQUAL)
			tests[count++] =
				SCMP_CMP64(test->arg, SCMP_CMP_MASKED_EQ, test->mask, test->value);
		else if (test->kind == TEST_AT_LEAST)
			tests[count++] = SCMP_CMP64(test->arg, SCMP_CMP_GE, test->value);
	}
	must(seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, nr, count, tests),
	     syscall_row(nr)->name);
}

static void add_row(scmp_filter_ctx filter, int nr, bool has_listener)
{
	const struct syscall_row *row = syscall_row(nr);
	const struct pass_rule always = { 0 };
	const unsigned int stops = table_selected() == TABLE_FRESH ? STOPS : STOPS | NAMES_ID;

	/* No comparison tells whether a range holds the channel. */
	if (!has_listener && nr == __NR_close_range)
		return;
	if (row->kind == ROW_PASS)
		allow(filter, nr, &always);
	for (size_t i = 0; i < row->rule_count; i++)
		allow(filter, nr, &row->rules[i]);
	if (has_listener && row->flags & stops && row->rule_count == 0)
		must(seccomp_rule_add(filter, SCMP_ACT_TRACE(0), nr, 0), row->name);
}

static scmp_filter_ctx filter_new(uint32_t by_default)
{
	scmp_filter_ctx filter = seccomp_init(by_default);

	if (!filter)
		errx(1, "cannot start a filter");
	must(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)),
	     "other ABIs");
	must(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_BINARY_TREE),
	     "optimize");
	return filter;
}

/* Whatever no rule allows goes to the sentry, so no two rules can disagree. */
static scmp_filter_ctx guest_filter(bool has_listener)
{
	scmp_filter_ctx filter = filter_new(has_listener ? SCMP_ACT_NOTIFY : SCMP_ACT_TRACE(0));

	for (int nr = 0; nr < SYSCALL_COUNT; nr++)
		add_row(filter, nr, has_listener);
	return filter;
}

struct own_call {
	int nr;
	struct pass_rule rule;
	bool for_sanitizer;
};

#define ALLOW(name) { .nr = __NR_##name },
#define ALLOW_IF(name, arg, mask, value) \
	{ .nr = __NR_##name, .rule.tests = { { TEST_MASKED_EQUAL, arg, mask, value } } },
#define ALLOW_SANITIZER(name) { .nr = __NR_##name, .for_sanitizer = true },

static const struct own_call relay_calls[] = {
#include "net/relay/own_calls.def"
};

static const struct own_call sentry_calls[] = {
#include "sentry/own_calls.def"
};

static scmp_filter_ctx own_filter(const struct own_call *calls, size_t count, bool sanitized)
{
	scmp_filter_ctx filter = filter_new(SCMP_ACT_ERRNO(ENOSYS));

	for (size_t i = 0; i < count; i++) {
		if (sanitized || !calls[i].for_sanitizer)
			allow(filter, calls[i].nr, &calls[i].rule);
	}
	return filter;
}

static void print_step(struct sock_filter step)
{
	printf("\t{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
}

/*
 * Catches `nr` where it names the channel. The kernel ignores the upper half of a descriptor, and
 * libseccomp cannot say "differs in the lower half".
 */
static void print_channel_guard(int nr)
{
	const struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) +
							   channel_argument(nr) * sizeof(uint64_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CHANNEL_FD_PLACEHOLDER, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		print_step(steps[i]);
}

static void print_filter(const char *name, scmp_filter_ctx filter, bool guard_channel)
{
	FILE *program = tmpfile();
	struct sock_filter step;

	if (!program)
		err(1, "cannot make a temporary file");
	must(seccomp_export_bpf(filter, fileno(program)), "export");
	seccomp_release(filter);

	rewind(program);
	printf("static struct sock_filter %s[] = {\n", name);
	for (int nr = 0; guard_channel && nr < SYSCALL_COUNT; nr++) {
		if (syscall_row(nr)->flags & CLOSES)
			print_channel_guard(nr);
	}
	while (fread(&step, sizeof(step), 1, program) == 1)
		print_step(step);
	printf("};\n");
	(void)fclose(program);
}

static void print_own_filter(const char *name, const struct own_call *calls, size_t count)
{
	printf("#ifdef __SANITIZE_ADDRESS__\n");
	print_filter(name, own_filter(calls, count, true), false);
	printf("#else\n");
	print_filter(name, own_filter(calls, count, false), false);
	printf("#endif\n");
}

/* Prints an array of programs, one for each variant of the table. */
static void print_guest_filters(const char *platform, bool has_listener)
{
	char name[32];

	for (int variant = 0; variant < TABLE_VARIANTS; variant++) {
		table_select(variant);
		(void)snprintf(name, sizeof(name), "%s_%d", platform, variant);
		print_filter(name, guest_filter(has_listener), !has_listener);
	}
	printf("static const struct sock_fprog %s_filters[] = {\n", platform);
	for (int variant = 0; variant < TABLE_VARIANTS; variant++)
		printf("\t{ ARRAY_SIZE(%s_%d), %s_%d },\n", platform, variant, platform, variant);
	printf("};\n");
}

int main(int argc, char **argv)
{
	must(seccomp_api_set(API_LEVEL), "libseccomp is too old");
	printf("/* Printed by tools/gen/filters.c. */\n");
	if (argc > 1 && streq(argv[1], "relay")) {
		print_own_filter("relay_filter", relay_calls, ARRAY_SIZE(relay_calls));
	} else {
		print_guest_filters("notify", true);
		print_guest_filters("ptrace", false);
		print_own_filter("sentry_filter", sentry_calls, ARRAY_SIZE(sentry_calls));
	}
	return fflush(stdout) != 0;
}
