/* Random names, and secrets that are compared. */
#pragma once

#include "platform/util.h"

#define RANDOM_DIGITS 32
#define RANDOM_TEXT_SIZE (RANDOM_DIGITS + 1)

/* 256 at most. */
void random_bytes(void *bytes, size_t size);

/* Fills `text` with that many hexadecimal digits, RANDOM_DIGITS at most, and a NUL. */
void random_digits(char *text, size_t digits);

/* The time that this takes tells nothing about `secret`. `shown` may be NULL. */
bool secret_matches(const char *secret, const char *shown);
