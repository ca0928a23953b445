/* Functions by .eh_frame_hdr. libunwind reads the file as it would another process. */
#include "platform/x86_64/sites/unwind.h"

/* The only form that linkers write, and that can be searched. */
struct frame_header {
	uint8_t version, frame_encoding, count_encoding, table_encoding;
	int32_t frame;
	uint32_t count;
};

#define SEARCHABLE "\x01\x1b\x03\x3b"

uint64_t object_word(const struct object *object, uint64_t address)
{
	uint64_t value = 0;
	const uint8_t *whole = object_at(object, address, sizeof(value));

	if (whole)
		memcpy(&value, whole, sizeof(value));
	for (size_t i = 0; !whole && i < sizeof(value); i++) {
		const uint8_t *byte = object_at(object, address + i, 1);

		value |= (uint64_t)(byte ? *byte : 0) << 8 * i;
	}
	return value;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
			 void *object)
{
	if (write)
		return -UNW_EINVAL;
	*value = object_word(object, address);
	return 0;
}

bool object_unwind_table(const struct object *object, uint64_t bias, unw_dyn_info_t *table)
{
	struct frame_header header;
	Elf64_Phdr segment;

	for (size_t i = 0; object_segment(object, i, &segment); i++) {
		if (segment.p_type != PT_GNU_EH_FRAME || segment.p_filesz < sizeof(header))
			continue;
		memcpy(&header, object->bytes + segment.p_offset, sizeof(header));
		*table = (unw_dyn_info_t){
			.end_ip = UINT64_MAX,
			.format = UNW_INFO_FORMAT_REMOTE_TABLE,
			.u.rti = { .segbase = bias + segment.p_vaddr,
				   .table_data = bias + segment.p_vaddr + sizeof(header),
				   .table_len = header.count }, /* in words: an entry is one */
		};
		return memcmp(&header, SEARCHABLE, strlen(SEARCHABLE)) == 0;
	}
	return false;
}

bool function_by_unwind_table(const struct object *object, uint64_t address, struct function *out)
{
	static unw_accessors_t accessors = { .access_mem = access_memory };
	static unw_addr_space_t space;
	struct object context = *object;
	unw_proc_info_t info = { 0 };
	unw_dyn_info_t table;

	if (!space)
		space = unw_create_addr_space(&accessors, 0);
	if (!space || !object_unwind_table(object, 0, &table) ||
	    search_unwind_table(space, address, &table, &info, 0, &context) < 0)
		return false;
	*out = (struct function){ .start = info.start_ip, .end = info.end_ip, .unwinds = true };
	return true;
}
