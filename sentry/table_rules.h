/* The argument rules that rows of sentry/table.def name. For sentry/table.c alone. */
#pragma once

#include "platform/view_abi.h"
#include "platform/x86_64/stub_abi.h"
#include "sentry/table.h"

#include <asm/ioctls.h>
#include <asm/prctl.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/ioprio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#ifndef F_DUPFD_QUERY
#define F_DUPFD_QUERY 1027
#endif

#ifndef PR_SET_VMA
#define PR_SET_VMA 0x53564d41
#endif

#ifndef ARCH_GET_XCOMP_SUPP
#define ARCH_GET_XCOMP_SUPP 0x1021
#define ARCH_GET_XCOMP_PERM 0x1022
#define ARCH_REQ_XCOMP_PERM 0x1023
#endif

#define SIGN_BIT 0x80000000U

/* clang-format off */
#define BITS(arg, mask, value) { TEST_MASKED_EQUAL, arg, mask, value }
/* The kernel ignores the upper half of an int. */
#define INT_IS(arg, value) BITS(arg, UINT32_MAX, (uint32_t)(value))
#define IS_NULL(arg) BITS(arg, UINT64_MAX, 0)
#define NOT_NULL(arg) { TEST_AT_LEAST, arg, 0, 1 }
#define ABOVE_STUB(arg) { TEST_AT_LEAST, arg, 0, STUB_END }
#define RULE(text, ...) { { __VA_ARGS__ }, text }
#define WITH(arg, constant) { { INT_IS(arg, constant) }, "`" #constant "`" }

static const struct pass_rule above_stub[] = {
	RULE("an address above the stub", ABOVE_STUB(0)),
};

static const struct pass_rule mapping_spares_stub[] = {
	RULE("no `MAP_FIXED`", BITS(3, MAP_FIXED, 0)),
	RULE("an address above the stub", ABOVE_STUB(0)),
};

/* A second rule that starts with the same comparison sends libseccomp 2.5 into a loop. */
static const struct pass_rule remapping_spares_stub[] = {
	RULE("an address above the stub and no `MREMAP_FIXED`",
	     ABOVE_STUB(0), BITS(3, MREMAP_FIXED, 0)),
};

/* See sentry/sys/splice.c. */
static const struct pass_rule sendfile_at_offset[] = {
	RULE("an offset", NOT_NULL(2)),
};

static const struct pass_rule splice_at_offset[] = {
	RULE("an input offset", NOT_NULL(1)),
	RULE("an output offset", NOT_NULL(3)),
};

static const struct pass_rule identifying[] = {
	RULE("the stub's mark, to tell which inode it is", BITS(2, UINT64_MAX, VIEW_IDENTIFY)),
};

static const struct pass_rule harmless_fcntls[] = {
	WITH(1, F_GETFD), WITH(1, F_SETFD), WITH(1, F_SETFL), WITH(1, F_DUPFD),
	WITH(1, F_DUPFD_CLOEXEC), WITH(1, F_DUPFD_QUERY),
	RULE("`F_GETFL` with the stub's mark",
	     INT_IS(1, F_GETFL), BITS(2, UINT64_MAX, VIEW_IDENTIFY)),
};

#define IOCTLS_WITHOUT_IDS \
	WITH(1, TCGETS), WITH(1, TCGETS2), WITH(1, TIOCGWINSZ), WITH(1, FIONREAD), \
	WITH(1, FIONBIO), WITH(1, FIOCLEX), WITH(1, FIONCLEX)

static const struct pass_rule harmless_ioctls[] = { IOCTLS_WITHOUT_IDS, WITH(1, TIOCGPGRP) };
static const struct pass_rule ioctls_without_ids[] = { IOCTLS_WITHOUT_IDS };

static const struct pass_rule harmless_prctls[] = {
	WITH(0, PR_SET_NAME), WITH(0, PR_GET_NAME), WITH(0, PR_SET_VMA),
	WITH(0, PR_SET_PDEATHSIG), WITH(0, PR_GET_PDEATHSIG),
	WITH(0, PR_SET_NO_NEW_PRIVS), WITH(0, PR_GET_NO_NEW_PRIVS),
};

/* Not ARCH_ENABLE_TAGGED_ADDR: a tagged address would slip past the comparisons above. */
static const struct pass_rule harmless_arch_prctls[] = {
	WITH(0, ARCH_SET_FS), WITH(0, ARCH_GET_FS), WITH(0, ARCH_SET_GS), WITH(0, ARCH_GET_GS),
	WITH(0, ARCH_GET_CPUID), WITH(0, ARCH_SET_CPUID), WITH(0, ARCH_GET_XCOMP_SUPP),
	WITH(0, ARCH_GET_XCOMP_PERM), WITH(0, ARCH_REQ_XCOMP_PERM),
};

static const struct pass_rule harmless_personalities[] = {
	RULE("a query", INT_IS(0, UINT32_MAX)),
	RULE("no flags but `PER_LINUX32`, `UNAME26` and `ADDR_NO_RANDOMIZE`",
	     BITS(0, UINT32_MAX & ~(uint32_t)(PER_LINUX32 | UNAME26 | ADDR_NO_RANDOMIZE), 0)),
};

static const struct pass_rule own_process[] = {
	RULE("pid 0", INT_IS(0, 0)),
};

static const struct pass_rule own_priority[] = {
	RULE("pid 0", INT_IS(0, PRIO_PROCESS), INT_IS(1, 0)),
};

static const struct pass_rule own_io_priority[] = {
	RULE("pid 0", INT_IS(0, IOPRIO_WHO_PROCESS), INT_IS(1, 0)),
};

/* The limits that every program asks about. */
static const struct pass_rule common_limit[] = {
	WITH(0, RLIMIT_STACK), WITH(0, RLIMIT_NOFILE),
};

static const struct pass_rule own_common_limit[] = {
	RULE("pid 0 and `RLIMIT_STACK`", INT_IS(0, 0), INT_IS(1, RLIMIT_STACK)),
	RULE("pid 0 and `RLIMIT_NOFILE`", INT_IS(0, 0), INT_IS(1, RLIMIT_NOFILE)),
};

static const struct pass_rule system_clock[] = {
	RULE("a clock that names no process", BITS(0, SIGN_BIT, 0)),
};

/* An ignored signal can stretch a wait that passes by its own length, so long ones are served. */
static const struct pass_rule short_or_no_epoll_timeout[] = {
	RULE("no timeout", BITS(3, SIGN_BIT, SIGN_BIT)),
	RULE("one below 128 ms", BITS(3, UINT32_MAX & ~127U, 0)),
};

static const struct pass_rule no_third_argument[] = {
	RULE("no timeout", IS_NULL(2)),
};

static const struct pass_rule no_fourth_argument[] = {
	RULE("no timeout", IS_NULL(3)),
};

static const struct pass_rule no_address[] = {
	RULE("no address", IS_NULL(4)),
};

/* A receive of one byte is how programs find that a socket is unconnected, which no pair is. */
static const struct pass_rule plain_receive[] = {
	RULE("no address, no `MSG_ERRQUEUE` and two bytes or more",
	     IS_NULL(4), BITS(3, MSG_ERRQUEUE, 0), { TEST_AT_LEAST, 2, 0, 2 }),
};

static const struct pass_rule system_clock_and_no_event[] = {
	RULE("a clock that names no process and no `sigevent`", BITS(0, SIGN_BIT, 0), IS_NULL(1)),
};

#define IS_FUTEX(command) BITS(1, (uint32_t)FUTEX_CMD_MASK, command)
#define WITH_FUTEX(command) { { IS_FUTEX(command) }, "`" #command "`" }
#define FUTEXES_WITHOUT_DEADLINE \
	WITH_FUTEX(FUTEX_WAIT), WITH_FUTEX(FUTEX_WAKE), WITH_FUTEX(FUTEX_REQUEUE), \
	WITH_FUTEX(FUTEX_CMP_REQUEUE), WITH_FUTEX(FUTEX_WAKE_OP), WITH_FUTEX(FUTEX_WAKE_BITSET)

static const struct pass_rule futexes_without_owner[] = {
	FUTEXES_WITHOUT_DEADLINE, WITH_FUTEX(FUTEX_WAIT_BITSET),
};

static const struct pass_rule unshifted_futexes[] = {
	FUTEXES_WITHOUT_DEADLINE,
	RULE("`FUTEX_WAIT_BITSET` and no timeout", IS_FUTEX(FUTEX_WAIT_BITSET), IS_NULL(3)),
	RULE("`FUTEX_WAIT_BITSET` and `FUTEX_CLOCK_REALTIME`",
	     BITS(1, ~(uint32_t)FUTEX_PRIVATE_FLAG, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME)),
};

static const struct pass_rule unshifted_clock[] = {
	WITH(0, CLOCK_REALTIME), WITH(0, CLOCK_REALTIME_COARSE), WITH(0, CLOCK_TAI),
	WITH(0, CLOCK_PROCESS_CPUTIME_ID), WITH(0, CLOCK_THREAD_CPUTIME_ID),
};

static const struct pass_rule unshifted_sleep[] = {
	WITH(0, CLOCK_REALTIME),
	RULE("a clock that names no process and no `TIMER_ABSTIME`",
	     BITS(0, SIGN_BIT, 0), BITS(1, TIMER_ABSTIME, 0)),
};

/* TFD_TIMER_ABSTIME is the same bit. */
static const struct pass_rule relative_timer[] = {
	RULE("a relative time", BITS(1, TIMER_ABSTIME, 0)),
};

static const struct pass_rule no_fifth_argument[] = {
	RULE("no timeout", IS_NULL(4)),
};
/* clang-format on */
