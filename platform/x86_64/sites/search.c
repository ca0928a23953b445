/*
 * A site is safe if decoding from its function's start arrives at the syscall, and the run before
 * that does the same at any address. The jump replaces one instruction, so a branch into the rest
 * of the run finds it unchanged, and merely goes without the fast path.
 */
#include "platform/x86_64/sites/search.h"

#include "platform/view_abi.h"
#include "platform/x86_64/sites/object.h"
#include "platform/x86_64/stub_abi.h"

#include <capstone/capstone.h>

/* Its low three bits select other registers. */
#define MOV_EAX_OPCODE 0xb8

/* Wrappers that take the number as an argument, such as syscall(), are no longer than this. */
#define MAX_WRAPPER 64
#define MAX_FUNCTION 8192

/* A number that is loaded so close before a syscall is taken to be that call's. */
#define NEAR_BYTES 16

#define UNKNOWN_CALL (-1L)

struct decoder {
	csh handle;
	cs_insn *instruction;
};

/* What decoding has shown of the way to a syscall. */
struct approach {
	/* Of the movable instructions just before it: the last, and the last that a jump fits in.
	 */
	uint64_t last, wide;
	long nr;
	long held_nr; /* in another register, from which a compiler may copy it */
	bool has_branched;
	bool after_call; /* since the last branch */
};

static bool is_plain_operand(const cs_x86_op *operand, bool accessed)
{
	const x86_op_mem *memory = &operand->mem;

	if (operand->type != X86_OP_MEM)
		return true;
	/* Only the stack, since a fault in a trampoline would puzzle its handler. */
	return memory->base != X86_REG_RIP && memory->base != X86_REG_EIP &&
	       (!accessed || memory->base == X86_REG_RSP);
}

static bool is_movable(const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;

	switch (instruction->id) {
	case X86_INS_MOV:
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
	case X86_INS_MOVZX:
	case X86_INS_LEA:
	case X86_INS_AND:
	case X86_INS_OR:
	case X86_INS_XOR:
		break;
	default:
		return false;
	}
	for (uint8_t i = 0; i < x86->op_count; i++) {
		if (!is_plain_operand(&x86->operands[i], instruction->id != X86_INS_LEA))
			return false;
	}
	return true;
}

/* The stub looks at the number itself, so a mistake here costs only speed. */
static void follow_number(struct approach *approach, const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const cs_x86_op *to = &x86->operands[0], *from = &x86->operands[1];

	if (x86->op_count != 2 || to->type != X86_OP_REG || !(to->access & CS_AC_WRITE))
		return;

	bool moves = instruction->id == X86_INS_MOV;
	if (to->reg != X86_REG_EAX && to->reg != X86_REG_RAX) {
		if (moves && from->type == X86_OP_IMM && approach->held_nr == UNKNOWN_CALL &&
		    view_may_answer(from->imm))
			approach->held_nr = from->imm;
	} else if (moves) {
		approach->nr = from->type == X86_OP_IMM ? from->imm : approach->held_nr;
	} else {
		approach->nr = instruction->id == X86_INS_XOR ? __NR_read : UNKNOWN_CALL;
	}
}

static void advance(struct approach *approach, csh handle, const cs_insn *instruction)
{
	bool calls = cs_insn_group(handle, instruction, CS_GRP_CALL);

	follow_number(approach, instruction);
	if (calls || instruction->id == X86_INS_SYSCALL ||
	    cs_insn_group(handle, instruction, CS_GRP_JUMP) ||
	    cs_insn_group(handle, instruction, CS_GRP_RET)) {
		approach->nr = UNKNOWN_CALL;
		approach->has_branched = true;
		approach->after_call = calls;
	}
	bool movable = is_movable(instruction);
	approach->last = movable ? instruction->address : 0;
	if (!movable || instruction->size >= SITE_JUMP_SIZE)
		approach->wide = approach->last;
}

static bool decode_to(const struct decoder *decoder, const uint8_t *code, uint64_t start,
		      uint64_t syscall, struct approach *approach)
{
	size_t left = syscall + SITE_SYSCALL_SIZE - start;

	*approach = (struct approach){ .nr = UNKNOWN_CALL, .held_nr = UNKNOWN_CALL };
	while (cs_disasm_iter(decoder->handle, &code, &left, &start, decoder->instruction)) {
		if (decoder->instruction->address == syscall)
			return decoder->instruction->id == X86_INS_SYSCALL;
		advance(approach, decoder->handle, decoder->instruction);
	}
	return false;
}

/* Go counts the padding as part of a function. Returns where it starts, or 0. */
static uint64_t find_padding(const struct decoder *decoder, const uint8_t *code,
			     const struct function *function)
{
	const cs_insn *instruction = decoder->instruction;
	size_t left = function->end - function->start;
	uint64_t padding = 0;

	for (uint64_t at = function->start; left > 0;) {
		if (!cs_disasm_iter(decoder->handle, &code, &left, &at, decoder->instruction))
			return 0;
		if (instruction->id != X86_INS_INT3)
			padding = instruction->id == X86_INS_RET ? at : 0;
	}
	return function->end - padding >= SITE_JUMP_SIZE ? padding : 0;
}

static bool is_worthwhile(const struct approach *approach, const struct function *function)
{
	/* A wrapper that can be cancelled tests for that first, and so has branched. */
	if (approach->nr == UNKNOWN_CALL)
		return !approach->has_branched;
	/* Go's runtime makes its own calls on stacks that the stub cannot measure. */
	if (function->in_go || !view_may_answer(approach->nr))
		return false;
	/* glibc calls a function to allow cancellation, which could not unwind through the stub. */
	bool cancellable = approach->nr == __NR_open || approach->nr == __NR_openat ||
			   approach->nr == __NR_fcntl;
	return !(cancellable && approach->after_call && function->unwinds);
}

static bool find_function(const struct object *object, uint64_t address, struct function *function)
{
	return (function_by_go_table(object, address, function) ||
		function_by_unwind_table(object, address, function) ||
		function_by_symbol(object, address, function)) &&
	       function->start <= address && address < function->end &&
	       function->end - address >= SITE_SYSCALL_SIZE &&
	       function->end - function->start <= MAX_FUNCTION;
}

enum prospect {
	PROSPECT_NONE,
	PROSPECT_WRAPPER,
	PROSPECT_WANTED,
};

/* A guess from the bytes, which spares most of the decoding. `before` of them precede it. */
static enum prospect prospect_of(const uint8_t *syscall, size_t before)
{
	enum prospect prospect = PROSPECT_WRAPPER;

	for (size_t back = SITE_JUMP_SIZE; back <= MIN(before, SITE_MAX_RUN); back++) {
		uint32_t nr;

		memcpy(&nr, syscall - back + 1, sizeof(nr));
		if ((*(syscall - back) & ~7) != MOV_EAX_OPCODE || nr >= STUB_CALL_LIMIT)
			continue;
		if (view_may_answer(nr))
			return PROSPECT_WANTED;
		if (back <= NEAR_BYTES && *(syscall - back) == MOV_EAX_OPCODE)
			prospect = PROSPECT_NONE;
	}
	return prospect;
}

static bool examine(const struct decoder *decoder, const struct object *object, uint64_t syscall,
		    enum prospect prospect, struct site *site)
{
	struct function function;
	struct approach approach;

	if (prospect == PROSPECT_NONE || !find_function(object, syscall, &function))
		return false;

	const uint8_t *code = object_at(object, function.start, function.end - function.start);
	size_t before = syscall - function.start;

	if (!code || (before > MAX_WRAPPER && prospect != PROSPECT_WANTED) ||
	    !decode_to(decoder, code, function.start, syscall, &approach) ||
	    !is_worthwhile(&approach, &function))
		return false;

	uint64_t start = approach.wide ? approach.wide : approach.last;
	uint64_t island = approach.wide ? 0 : find_padding(decoder, code, &function);
	uint64_t end = island ? island + SITE_JUMP_SIZE : syscall + SITE_SYSCALL_SIZE;

	/* The island is for the function's first syscall alone. */
	if (!start || (!approach.wide && (!island || approach.has_branched)) ||
	    end - start > SITE_MAX_CODE)
		return false;
	code += start - function.start;
	*site = (struct site){ .offset = (uint64_t)(code - object->bytes),
			       .run = (uint8_t)(syscall - start),
			       .island = (uint8_t)(island ? island - start : 0),
			       .in_go = function.in_go,
			       .length = (uint8_t)(end - start) };
	memcpy(site->code, code, site->length);
	return site_is_sound(site);
}

static size_t search_object(const struct decoder *decoder, const struct object *object,
			    struct site sites[SITES_MAX])
{
	Elf64_Phdr segment;
	size_t count = 0;

	for (size_t i = 0; object_segment(object, i, &segment); i++) {
		const uint8_t *text = object->bytes + segment.p_offset, *at = text;
		const uint8_t *end = text + segment.p_filesz;

		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		/* By the second byte, which is the rarer. */
		for (; count < SITES_MAX && (at = memchr(at, 0x05, (size_t)(end - at))); at++) {
			size_t before = (size_t)(at - text) - 1;

			if (at > text && at[-1] == 0x0f)
				count += examine(decoder, object, segment.p_vaddr + before,
						 prospect_of(at - 1, before), &sites[count]);
		}
	}
	return count;
}

size_t search_sites(const void *bytes, size_t size, struct site sites[SITES_MAX])
{
	struct decoder decoder;
	struct object object;
	size_t count = 0;

	if (!object_open(&object, bytes, size) ||
	    cs_open(CS_ARCH_X86, CS_MODE_64, &decoder.handle) != CS_ERR_OK)
		return 0;
	cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoder.instruction = cs_malloc(decoder.handle);
	if (decoder.instruction) {
		count = search_object(&decoder, &object, sites);
		cs_free(decoder.instruction, 1);
	}
	cs_close(&decoder.handle);
	return count;
}
