/* A file that is being written, compressed or not, with a checksum where its format has one. */
#pragma once

#include "platform/util.h"

struct output;

/* `compression` is "gzip", "zstd" or "none". `fd` stays the caller's. */
struct output *output_new(int fd, const char *compression);
int output_write(struct output *output, const void *data, size_t size);

/* Without this, the file is left cut short. */
int output_finish(struct output *output);
void output_free(struct output *output);
