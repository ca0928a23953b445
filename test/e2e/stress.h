/* For tests that are brief in the suite and long under test/stress/run. */
#pragma once

#include "test/e2e/harness.h"

/* The number in the environment variable `name`, or `fallback`. */
int stress_setting(const char *name, int fallback);

/* Adds to a total that test/stress/run prints. */
void stress_count(const char *what, unsigned long count);

/* Defines a test for each platform. Its body sees `platform`, the value for --platform. */
#define PLATFORM_TEST(suite, name)                        \
	static void suite##_##name(const char *platform); \
	Test(suite, name##_notify)                        \
	{                                                 \
		suite##_##name("notify");                 \
	}                                                 \
	Test(suite, name##_ptrace)                        \
	{                                                 \
		suite##_##name("ptrace");                 \
	}                                                 \
	static void suite##_##name(const char *platform)
