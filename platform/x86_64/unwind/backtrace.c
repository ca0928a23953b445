/* libunwind reads a capture as it would another process: the copied stack, and the files. */
#include "platform/x86_64/unwind/backtrace.h"

#include "platform/x86_64/sites/object.h"
#include "platform/x86_64/sites/unwind.h"

#include <capstone/capstone.h>
#include <inttypes.h>

#define MAX_NAME_LENGTH 200
#define MAX_DEPTH 8192

/* No guest has this address. */
#define LONE_TABLE (1ULL << 63)

struct module {
	struct capture_region region;
	bool has_object;
	struct object object;
	uint64_t bias; /* of its addresses in the guest, over those in the file */
};

struct target {
	struct capture capture;
	struct module modules[CAPTURE_MAX_REGIONS];
	const char *stacks[2];
	/* A table of one function, which libunwind finds at LONE_TABLE. */
	int32_t lone_entry[2];
};

static bool read_capture(struct reader *reader, struct capture *capture)
{
	const void *bytes = reader_bytes(reader, sizeof(*capture));

	if (!bytes)
		return false;
	memcpy(capture, bytes, sizeof(*capture));
	return capture->region_count <= CAPTURE_MAX_REGIONS &&
	       capture->code_size <= CAPTURE_CODE_SIZE;
}

static bool find_bias(struct module *module)
{
	const struct capture_region *region = &module->region;
	Elf64_Phdr segment;

	for (size_t i = 0; object_segment(&module->object, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
		    region->offset < ALIGN_DOWN(segment.p_offset, GUEST_PAGE_SIZE) ||
		    region->offset >= segment.p_offset + segment.p_filesz)
			continue;
		module->bias = region->start - region->offset + segment.p_offset - segment.p_vaddr;
		return true;
	}
	return false;
}

static bool read_target(struct target *target, struct reader reader, const struct iovec *files,
			size_t file_count)
{
	if (!read_capture(&reader, &target->capture))
		return false;
	for (size_t i = 0; i < target->capture.region_count; i++) {
		struct module *module = &target->modules[i];
		const void *bytes = reader_bytes(&reader, sizeof(module->region));

		if (!bytes)
			return false;
		memcpy(&module->region, bytes, sizeof(module->region));
		module->region.name[sizeof(module->region.name) - 1] = '\0';
		module->has_object =
			i < file_count &&
			object_open(&module->object, files[i].iov_base, files[i].iov_len) &&
			find_bias(module);
	}
	for (size_t i = 0; i < ARRAY_SIZE(target->stacks); i++)
		target->stacks[i] = reader_bytes(&reader, target->capture.stacks[i].size);
	return !reader.failed;
}

static const struct module *module_at(const struct target *target, uint64_t address)
{
	for (size_t i = 0; i < target->capture.region_count; i++) {
		const struct module *module = &target->modules[i];

		if (address >= module->region.start && address < module->region.end)
			return module;
	}
	return NULL;
}

static bool read_stack(const struct target *target, uint64_t address, uint64_t *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(target->stacks); i++) {
		const struct capture_stack *stack = &target->capture.stacks[i];
		const uint64_t offset = address - stack->start;

		if (offset < stack->size && stack->size - offset >= sizeof(*value)) {
			memcpy(value, target->stacks[i] + offset, sizeof(*value));
			return true;
		}
	}
	return false;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
			 void *context)
{
	const struct target *target = context;

	if (write)
		return -UNW_EINVAL;
	if (address == LONE_TABLE) {
		memcpy(value, target->lone_entry, sizeof(*value));
		return 0;
	}
	if (read_stack(target, address, value))
		return 0;
	for (size_t i = 0; i < target->capture.region_count; i++) {
		const struct module *module = &target->modules[i];

		if (module->has_object && object_spans(&module->object, address - module->bias)) {
			*value = object_word(&module->object, address - module->bias);
			return 0;
		}
	}
	return -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
			   int write, void *context)
{
	const struct user_regs_struct *user = &((const struct target *)context)->capture.regs.user;
	/* In DWARF's order. */
	const uint64_t values[] = { user->rax, user->rdx, user->rcx, user->rbx, user->rsi,
				    user->rdi, user->rbp, user->rsp, user->r8,  user->r9,
				    user->r10, user->r11, user->r12, user->r13, user->r14,
				    user->r15, user->rip };

	if (write || number < 0 || (size_t)number >= ARRAY_SIZE(values))
		return -UNW_EBADREG;
	*value = values[number];
	return 0;
}

/* Static programs have no index to .eh_frame, so one is made for just this address. */
static bool make_lone_table(struct target *target, const struct module *module, uint64_t address,
			    unw_dyn_info_t *table)
{
	const Elf64_Shdr *frames = &module->object.frames;
	const uint64_t base = module->bias + frames->sh_addr;
	/* As every compiler for x86-64 encodes it. */
	struct {
		uint32_t length, parent;
		int32_t start;
		uint32_t size;
	} entry;

	for (uint64_t at = 0; at + sizeof(entry) <= frames->sh_size;
	     at += sizeof(entry.length) + entry.length) {
		memcpy(&entry, module->object.bytes + frames->sh_offset + at, sizeof(entry));

		const uint64_t start = at + 2 * sizeof(uint32_t) + (uint64_t)entry.start;
		if (!entry.parent || address - base - start >= entry.size)
			continue;
		target->lone_entry[0] = (int32_t)start;
		target->lone_entry[1] = (int32_t)at;
		*table = (unw_dyn_info_t){
			.end_ip = UINT64_MAX,
			.format = UNW_INFO_FORMAT_REMOTE_TABLE,
			.u.rti = { .segbase = base, .table_data = LONE_TABLE, .table_len = 1 },
		};
		return true;
	}
	return false;
}

/* Without a table, libunwind goes by the frame pointer, which Go and most JITs keep. */
static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
			  int need_unwind_info, void *context)
{
	const struct module *module = module_at(context, address);
	unw_dyn_info_t table;

	if (!module || !module->has_object ||
	    (!object_unwind_table(&module->object, module->bias, &table) &&
	     !make_lone_table(context, module, address, &table)))
		return -UNW_ENOINFO;
	return search_unwind_table(space, address, &table, info, need_unwind_info, context);
}

/* libunwind frees what its own search has allocated. */
static void put_procedure(unw_addr_space_t space, unw_proc_info_t *info, void *context)
{
}

static int find_dynamic_tables(unw_addr_space_t space, unw_word_t *list, void *context)
{
	return -UNW_ENOINFO;
}

static void put_name(struct buf *out, const char *name)
{
	buf_printf(out, "%.*s", (int)MIN(strcspn(name, "\n"), MAX_NAME_LENGTH), name);
}

/* A return address may lie just past its function, so `within` is the one to look up. */
static void put_frame(struct buf *out, const struct target *target, int depth, uint64_t address,
		      uint64_t within)
{
	const struct module *module = module_at(target, within);
	struct function function = { 0 };

	buf_printf(out, "#%-2d ", depth);
	if (!module || !module->has_object) {
		buf_printf(out, "0x%" PRIx64, address);
		if (module && module->region.name[0]) {
			buf_printf(out, " in ");
			put_name(out, module->region.name);
		}
		buf_printf(out, "\n");
		return;
	}
	if (!function_by_symbol(&module->object, within - module->bias, &function))
		function_by_go_table(&module->object, within - module->bias, &function);
	if (function.name) {
		put_name(out, function.name);
		buf_printf(out, "+0x%" PRIx64 " in ", address - module->bias - function.start);
	}
	put_name(out, module->region.name);
	buf_printf(out, "+0x%" PRIx64 "\n", address - module->bias);
}

/*
 * After a call through a bad pointer, and in a function with neither table nor frame, such as
 * musl's and Go's syscall wrappers, the caller is on top of the stack.
 */
static bool step_out_of_leaf(struct target *target, unw_addr_space_t space)
{
	struct user_regs_struct *user = &target->capture.regs.user;
	unw_proc_info_t info;
	uint64_t caller;

	if (find_procedure(space, user->rip, &info, 0, target) == 0)
		return false;
	if (!read_stack(target, user->rsp, &caller) || !module_at(target, caller - 1))
		return false;
	user->rip = caller - 1;
	user->rsp += sizeof(caller);
	return true;
}

/* Returns false at the end of the stack, or of what was captured of it. */
static bool step(const struct target *target, unw_cursor_t *cursor, unw_word_t *address)
{
	return unw_step(cursor) > 0 && unw_get_reg(cursor, UNW_REG_IP, address) == 0 &&
	       module_at(target, *address - 1);
}

static void put_callers(struct buf *out, const struct target *target, unw_cursor_t *cursor,
			int depth)
{
	unw_word_t address;
	bool more = step(target, cursor, &address);

	for (int shown = depth; more && shown < BACKTRACE_MAX_FRAMES; shown++) {
		const unw_word_t first = address;
		int repeats = 0;

		/* Where a signal struck, the address is that of an instruction yet to run. */
		put_frame(out, target, depth++, address,
			  address - (unw_is_signal_frame(cursor) <= 0));
		while ((more = step(target, cursor, &address)) && address == first &&
		       depth + repeats < MAX_DEPTH)
			repeats++;
		if (repeats)
			buf_printf(out, "    and %d more of the same\n", repeats);
		depth += repeats;
	}
	if (more)
		buf_printf(out, "...\n");
}

static void put_frames(struct buf *out, struct target *target, unw_addr_space_t space)
{
	uint64_t address = regs_instruction(&target->capture.regs);
	unw_cursor_t cursor;
	int depth = 0;

	put_frame(out, target, depth++, address, address);
	if (step_out_of_leaf(target, space)) {
		address = regs_instruction(&target->capture.regs);
		put_frame(out, target, depth++, address + 1, address);
	}
	if (unw_init_remote(&cursor, space, target) == 0)
		put_callers(out, target, &cursor, depth);
}

bool describe_backtrace(struct buf *out, struct reader capture, const struct iovec *files,
			size_t file_count)
{
	static unw_accessors_t accessors = {
		.find_proc_info = find_procedure,
		.put_unwind_info = put_procedure,
		.get_dyn_info_list_addr = find_dynamic_tables,
		.access_mem = access_memory,
		.access_reg = access_register,
	};
	autofree struct target *target = xcalloc(1, sizeof(*target));

	if (!read_target(target, capture, files, file_count))
		return false;

	unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
	if (!space)
		return false;
	put_frames(out, target, space);
	unw_destroy_addr_space(space);
	return true;
}

bool describe_instruction(struct buf *out, struct reader reader)
{
	struct capture capture;
	cs_insn *instruction;
	csh decoder;

	if (!read_capture(&reader, &capture) || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != 0)
		return false;
	if (cs_disasm(decoder, capture.code, capture.code_size, regs_instruction(&capture.regs), 1,
		      &instruction) == 1) {
		buf_printf(out, "=> %s%s%s\n", instruction->mnemonic,
			   instruction->op_str[0] ? " " : "", instruction->op_str);
		cs_free(instruction, 1);
	} else {
		buf_printf(out, "=> %s",
			   capture.code_size ? "unknown instruction:" : "no code there");
		for (size_t i = 0; i < capture.code_size; i++)
			buf_printf(out, " %02x", capture.code[i]);
		buf_printf(out, "\n");
	}
	cs_close(&decoder);
	return true;
}
