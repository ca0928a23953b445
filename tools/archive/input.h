/* The bytes of a file that may be compressed, with every checksum verified. */
#pragma once

#include "platform/buf.h"

struct input;

/* `fd` stays the caller's. */
struct input *input_new(int fd);
void input_free(struct input *input);

/*
 * Fills `out`, unless the end comes first. Returns the length. After a failure, input_fault() says
 * what is wrong with the file, as in "it is cut short".
 */
ssize_t input_read(struct input *input, void *out, size_t size);
const char *input_fault(const struct input *input);
