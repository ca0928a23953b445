/* Parsers for what a guest asks to execute. The files are hostile. */
#pragma once

#include "platform/util.h"
#include "platform/x86_64/stub_abi.h"

#include <limits.h>

/* As much of a file as Linux looks at to tell its format. */
#define BINARY_HEAD_SIZE 256

struct shebang {
	char interpreter[BINARY_HEAD_SIZE], argument[BINARY_HEAD_SIZE];
	bool has_argument;
};

/* `head` is padded with zeros. -ENOEXEC if it has no valid "#!" line. */
int shebang_parse(const char head[BINARY_HEAD_SIZE], struct shebang *out);

struct elf_extras {
	char interpreter[PATH_MAX]; /* "" if there is none */
	bool executable_stack;
};

/* Describes the ELF file `fd` for the stub. -ENOEXEC if it is no x86-64 program. */
int elf_parse(int fd, struct stub_image *image, struct elf_extras *extras);
