/* What libFuzzer targets share. Each C file here but seeds.c is one. */
#pragma once

#include "platform/buf.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A promise of the code under test. libFuzzer keeps the input that breaks it. */
#define REQUIRE(condition)                                                                \
	do {                                                                              \
		if (!(condition)) {                                                       \
			(void)fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, \
				      #condition);                                        \
			abort();                                                          \
		}                                                                         \
	} while (0)
