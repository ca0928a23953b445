/* What the model's driver and its operations share. */
#pragma once

#include "platform/util.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define OLD_TIME 1000000000
#define MAX_OFFSET 9000

#define PICK(array) ((array)[roll(ARRAY_SIZE(array))])

/* Performs a call, and prints it after the arguments that were drawn for it. */
#define TRY(call) report(#call, call)
long report(const char *call, long result);

/* Few names, so that operations keep meeting each other's results. */
extern const char *const names[4];
extern const char *const xattr_names[2];
extern bool has_xattrs;

/* A number below `bound`. Draw in separate statements: C leaves the order of arguments open. */
unsigned roll(size_t bound);

/* One to three names, joined by slashes. */
char *draw_names(void);

void print_stat(const struct stat *st);
void print_contents(int fd);

void apply_random_operation(void);
