/* Functions by Go's own unwind table, .gopclntab, as Go 1.18 and later write it. */
#include "platform/x86_64/sites/object.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

struct table_header {
	uint32_t magic;
	uint8_t padding[2], instruction_quantum, pointer_size;
	uint64_t function_count, file_count, text_start;
	uint64_t names, units, files, values, functions; /* offsets from this header */
};

/* One more than there are functions, in order. */
struct table_entry {
	uint32_t start, details;
};

static uint64_t start_of(const uint8_t *entries, uint64_t index)
{
	struct table_entry entry;

	memcpy(&entry, entries + index * sizeof(entry), sizeof(entry));
	return entry.start;
}

/* A function's details start with its address, and then its name's place among the names. */
static const char *name_of(const struct object *object, const struct table_header *header,
			   uint64_t index)
{
	const uint8_t *entries = object->bytes + object->go_table.sh_offset + header->functions;
	struct table_entry entry;
	uint32_t details[2];

	memcpy(&entry, entries + index * sizeof(entry), sizeof(entry));
	if (entry.details + sizeof(details) > object->go_table.sh_size - header->functions)
		return NULL;
	memcpy(details, entries + entry.details, sizeof(details));
	return object_string(object, &object->go_table, header->names + details[1]);
}

bool function_by_go_table(const struct object *object, uint64_t address, struct function *out)
{
	struct table_header header;
	const Elf64_Shdr table = object->go_table;

	if (table.sh_size < sizeof(header))
		return false;
	memcpy(&header, object->bytes + table.sh_offset, sizeof(header));
	if ((header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || !header.text_start ||
	    header.functions > table.sh_size ||
	    header.function_count >=
		    (table.sh_size - header.functions) / sizeof(struct table_entry))
		return false;

	const uint8_t *entries = object->bytes + table.sh_offset + header.functions;
	uint64_t offset = address - header.text_start, low = 0, high = header.function_count;

	if (offset < start_of(entries, low) || offset >= start_of(entries, high))
		return false;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (start_of(entries, middle) <= offset)
			low = middle;
		else
			high = middle;
	}
	*out = (struct function){ .start = header.text_start + start_of(entries, low),
				  .end = header.text_start + start_of(entries, high),
				  .name = name_of(object, &header, low),
				  .in_go = true };
	return true;
}
