/* An object's .eh_frame_hdr, as libunwind takes it. */
#pragma once

#include "platform/x86_64/sites/object.h"

#include <libunwind.h>

/* Exported for remote unwinders such as perf, though no header declares it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
			unw_proc_info_t *info, int need_unwind_info, void *context);

/* For an object that lies `bias` above the addresses that it is linked at. */
bool object_unwind_table(const struct object *object, uint64_t bias, unw_dyn_info_t *table);

/* libunwind reads whole words, even at a segment's end, and follows pointers into .bss. */
uint64_t object_word(const struct object *object, uint64_t address);
