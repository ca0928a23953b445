/* Prints docs/syscalls.md from the syscall table. */
#include "platform/util.h"
#include "sentry/table.h"

#include <stdio.h>

static int compare_names(const void *a, const void *b)
{
	return strcmp(syscall_row(*(const int *)a)->name, syscall_row(*(const int *)b)->name);
}

static void print_row(const struct syscall_row *row)
{
	printf("| `%s` | ", row->name);
	if (row->kind == ROW_REFUSE)
		printf("`%s` | ", strerrorname_np(row->error));
	else
		printf("%s | ", row->kind == ROW_PASS ? "passes" : "served");
	for (size_t i = 0; i < row->rule_count; i++)
		printf("%s%s", i ? ", " : "", row->rules[i].text);
	printf(" | %s |\n", row->note ? row->note : "");
}

/* The rows in which `variant` differs from the one before it. */
static void print_variant(enum table_variant variant, const char *title, const int *numbers,
			  size_t count)
{
	printf("\n## %s\n\n| Call | Treatment | Passes with | Note |\n|---|---|---|---|\n", title);
	for (size_t i = 0; i < count; i++) {
		table_select(variant - 1);
		const struct syscall_row *replaced = syscall_row(numbers[i]);

		table_select(variant);
		if (syscall_row(numbers[i]) != replaced)
			print_row(syscall_row(numbers[i]));
	}
}

int main(void)
{
	int numbers[SYSCALL_COUNT], by_kind[ROW_REFUSE + 1] = { 0 }, conditional = 0;
	size_t count = 0;

	for (int nr = 0; nr < SYSCALL_COUNT; nr++) {
		const struct syscall_row *row = syscall_row(nr);

		if (row->kind == ROW_ABSENT)
			continue;
		numbers[count++] = nr;
		if (row->rule_count)
			conditional++;
		else
			by_kind[row->kind]++;
	}
	qsort(numbers, count, sizeof(numbers[0]), compare_names);

	printf("# Syscalls\n\n"
	       "`make docs` prints this page from `sentry/table.def`. A call that is not listed "
	       "gets\n"
	       "`ENOSYS`, as does every call of the i386 and x32 ABIs. Behaviour that differs "
	       "from\n"
	       "Linux is in [compatibility.md](compatibility.md).\n\n"
	       "| Of %zu calls | |\n|---|--:|\n"
	       "| Pass to the host kernel | %d |\n"
	       "| Pass with some arguments | %d |\n"
	       "| Are served: the sentry answers, or checks the call and lets the host run it | %d "
	       "|\n"
	       "| Are refused | %d |\n\n"
	       "| Call | Treatment | Passes with | Note |\n|---|---|---|---|\n",
	       count, by_kind[ROW_PASS], conditional, by_kind[ROW_SERVE], by_kind[ROW_REFUSE]);
	for (size_t i = 0; i < count; i++)
		print_row(syscall_row(numbers[i]));
	print_variant(TABLE_TRANSLATING, "In a [restored](restored.md) sandbox", numbers, count);
	print_variant(TABLE_SHIFTING, "If its clocks are shifted too", numbers, count);
	return fflush(stdout) != 0;
}
