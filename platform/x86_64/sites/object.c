#include "platform/x86_64/sites/object.h"

static bool holds(const struct object *object, uint64_t offset, uint64_t size)
{
	return offset <= object->size && size <= object->size - offset;
}

static bool read_entry(const struct object *object, uint64_t table, size_t index, void *out,
		       size_t size)
{
	if (!holds(object, table, (index + 1) * size))
		return false;
	memcpy(out, object->bytes + table + index * size, size);
	return true;
}

static bool is_named(const struct object *object, const Elf64_Shdr *section, const char *name)
{
	size_t size = strlen(name) + 1;
	Elf64_Shdr names;

	return object_section(object, object->header.e_shstrndx, &names) &&
	       section->sh_name <= names.sh_size && size <= names.sh_size - section->sh_name &&
	       memcmp(object->bytes + names.sh_offset + section->sh_name, name, size) == 0;
}

static void find_tables(struct object *object)
{
	Elf64_Shdr section;

	for (size_t i = 0; i < object->header.e_shnum; i++) {
		if (!object_section(object, i, &section))
			continue;
		if (is_named(object, &section, ".gopclntab") ||
		    is_named(object, &section, ".data.rel.ro.gopclntab"))
			object->go_table = section;
		else if (is_named(object, &section, ".eh_frame"))
			object->frames = section;
	}
}

bool object_open(struct object *object, const void *bytes, size_t size)
{
	const Elf64_Ehdr *header = &object->header;

	*object = (struct object){ .bytes = bytes, .size = size };
	if (!read_entry(object, 0, 0, &object->header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64 ||
	    header->e_phentsize != sizeof(Elf64_Phdr))
		return false;
	find_tables(object);
	return true;
}

bool object_segment(const struct object *object, size_t index, Elf64_Phdr *segment)
{
	return index < object->header.e_phnum &&
	       read_entry(object, object->header.e_phoff, index, segment, sizeof(*segment)) &&
	       holds(object, segment->p_offset, segment->p_filesz);
}

bool object_section(const struct object *object, size_t index, Elf64_Shdr *section)
{
	return index < object->header.e_shnum &&
	       read_entry(object, object->header.e_shoff, index, section, sizeof(*section)) &&
	       holds(object, section->sh_offset, section->sh_size);
}

const uint8_t *object_at(const struct object *object, uint64_t address, uint64_t size)
{
	Elf64_Phdr segment;

	for (size_t i = 0; object_segment(object, i, &segment); i++) {
		uint64_t offset = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && offset <= segment.p_filesz &&
		    size <= segment.p_filesz - offset)
			return object->bytes + segment.p_offset + offset;
	}
	return NULL;
}

bool object_spans(const struct object *object, uint64_t address)
{
	Elf64_Phdr segment;

	for (size_t i = 0; object_segment(object, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
			return true;
	}
	return false;
}

const char *object_string(const struct object *object, const Elf64_Shdr *section, uint64_t offset)
{
	if (offset >= section->sh_size)
		return NULL;

	const char *text = (const char *)object->bytes + section->sh_offset + offset;
	return memchr(text, '\0', section->sh_size - offset) ? text : NULL;
}

/* musl is built without unwind tables. */
bool function_by_symbol(const struct object *object, uint64_t address, struct function *out)
{
	for (size_t i = 0; i < object->header.e_shnum; i++) {
		Elf64_Shdr table, names;
		Elf64_Sym symbol;

		if (!object_section(object, i, &table) ||
		    (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM))
			continue;
		for (size_t n = 0; n < table.sh_size / sizeof(symbol); n++) {
			memcpy(&symbol, object->bytes + table.sh_offset + n * sizeof(symbol),
			       sizeof(symbol));
			if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC ||
			    address - symbol.st_value >= symbol.st_size)
				continue;
			*out = (struct function){ .start = symbol.st_value,
						  .end = symbol.st_value + symbol.st_size };
			if (object_section(object, table.sh_link, &names))
				out->name = object_string(object, &names, symbol.st_name);
			return true;
		}
	}
	return false;
}
