/*
 * Any file and any stack give a short backtrace. The input is the file, whose code is mapped, and
 * its own bytes are the stack, as places in that code. It is also tried as a whole capture.
 */
#include "platform/x86_64/unwind/backtrace.h"
#include "test/fuzz/fuzz.h"

#define CODE_START 0x7f0000000000
#define STACK_START 0x7ffc00000000
#define STACK_WORDS 64

static void require_short(struct reader capture, const struct iovec *file)
{
	autobuf struct buf text = { 0 };
	size_t lines = 0;

	describe_instruction(&text, capture);
	describe_backtrace(&text, capture, file, 1);
	for (size_t i = 0; i < text.length; i++)
		lines += text.data[i] == '\n';
	REQUIRE(lines <= 2 * BACKTRACE_MAX_FRAMES + 2 && text.length <= 512 * lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct iovec file = { (void *)data, size };
	const struct capture_region region = { CODE_START, CODE_START + size, 0, "file" };
	struct capture capture = { .stacks = { { STACK_START, STACK_WORDS * sizeof(uint64_t) } },
				   .region_count = 1 };
	autobuf struct buf bytes = { 0 };
	uint64_t stack[STACK_WORDS];
	uint16_t choices[STACK_WORDS];

	if (size < sizeof(choices))
		return 0;
	memcpy(choices, data + size - sizeof(choices), sizeof(choices));
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = choices[i] & 0x8000 ? STACK_START + choices[i] % sizeof(stack)
					       : CODE_START + choices[i] % size;
	capture.regs.user.rip = stack[0];
	capture.regs.user.rbp = stack[1];
	capture.regs.user.rsp = STACK_START + 2 * sizeof(*stack);
	capture.code_size = CAPTURE_CODE_SIZE;
	memcpy(capture.code, choices, sizeof(capture.code));
	buf_append(&bytes, &capture, sizeof(capture));
	buf_append(&bytes, &region, sizeof(region));
	buf_append(&bytes, stack, sizeof(stack));
	require_short(reader_of(bytes.data, bytes.length), &file);
	require_short(reader_of(data, size), &file);
	return 0;
}
