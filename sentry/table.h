/*
 * The syscall table, whose rows are in sentry/table.def. The filter, the dispatch and
 * docs/syscalls.md all derive from it.
 */
#pragma once

#include "platform/x86_64/arch.h"

#include <stddef.h>

struct task;

/* Returns as platform/trap.h describes. */
typedef long syscall_handler(struct task *task, const struct syscall *call);

enum arg_test_kind {
	TEST_NONE,
	TEST_MASKED_EQUAL,
	TEST_AT_LEAST,
};

struct arg_test {
	enum arg_test_kind kind;
	unsigned int arg;
	uint64_t mask, value;
};

/* A call passes if all tests of one rule hold. A rule tests an argument once at most. */
struct pass_rule {
	struct arg_test tests[3];
	const char *text; /* for the docs */
};

enum row_kind {
	ROW_ABSENT,
	ROW_PASS,
	ROW_SERVE,
	ROW_REFUSE,
};

enum row_flag {
	/* Serving it twice is harmless, or its handler calls trap_commit() itself. */
	REPEATABLE = 1 << 0,
	/* It nearly always needs a substitute, so it is cheaper to catch at a ptrace stop. */
	STOPS = 1 << 1,
	/* It can close a descriptor, which the ptrace platform must see: see platform/channel.h. */
	CLOSES = 1 << 2,
	/* As STOPS, but only where ids are translated. */
	NAMES_ID = 1 << 3,
};

/* Each has the rows of the one before it, but for those that it replaces. */
enum table_variant {
	TABLE_FRESH,
	TABLE_TRANSLATING, /* see sentry/pids.h */
	TABLE_SHIFTING,    /* see sentry/clocks.h */
	TABLE_VARIANTS,
};

struct syscall_row {
	const char *name;
	enum row_kind kind;
	unsigned int flags;
	/* Arguments with which a served or refused call passes all the same. */
	const struct pass_rule *rules;
	size_t rule_count;
	syscall_handler *handler;
	int error;
	const char *note;
};

/* Chooses the rows, and so the filter, for the whole sandbox. It starts as TABLE_FRESH. */
void table_select(enum table_variant variant);
enum table_variant table_selected(void);

/* Never NULL: a number outside the table has a ROW_ABSENT row. */
const struct syscall_row *syscall_row(int nr);

/* Whether the table lets `call` through to the host. */
bool syscall_passes(const struct syscall *call);
