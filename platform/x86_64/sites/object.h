/* An untrusted ELF file in memory, and where its functions start. */
#pragma once

#include "platform/util.h"

#include <elf.h>

struct object {
	const uint8_t *bytes;
	size_t size;
	Elf64_Ehdr header;
	Elf64_Shdr go_table, frames; /* .gopclntab and .eh_frame; empty if there is none */
};

/* By the addresses that the file is linked at. */
struct function {
	uint64_t start, end;
	const char *name; /* NULL unless the file has one; may hold any bytes */
	bool in_go;
	bool unwinds; /* it has a DWARF unwind table */
};

bool object_open(struct object *object, const void *bytes, size_t size);

/* These fail past the last one, and for one whose contents are not all in the file. */
bool object_segment(const struct object *object, size_t index, Elf64_Phdr *segment);
bool object_section(const struct object *object, size_t index, Elf64_Shdr *section);

/* The `size` bytes at an address, or NULL. */
const uint8_t *object_at(const struct object *object, uint64_t address, uint64_t size);

/* Whether an address lies in a segment, or in the zeros that follow its contents. */
bool object_spans(const struct object *object, uint64_t address);

/* The string at `offset` in a section, or NULL if it does not end there. */
const char *object_string(const struct object *object, const Elf64_Shdr *section, uint64_t offset);

/* Each finds the function around an address, by one kind of table. */
bool function_by_unwind_table(const struct object *object, uint64_t address, struct function *out);
bool function_by_go_table(const struct object *object, uint64_t address, struct function *out);
bool function_by_symbol(const struct object *object, uint64_t address, struct function *out);
