#include "platform/x86_64/cpu.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum cpuid_register {
	EAX,
	EBX,
	ECX,
	EDX,
};

/* The instructions that libraries and compilers at run time choose by asking the processor. */
static const struct feature {
	const char *name;
	uint32_t leaf;
	uint8_t subleaf, where, bit;
} features[] = {
	/* clang-format off */
	{ "sse3", 1, 0, ECX, 0 }, { "pclmulqdq", 1, 0, ECX, 1 }, { "ssse3", 1, 0, ECX, 9 },
	{ "fma", 1, 0, ECX, 12 }, { "cx16", 1, 0, ECX, 13 }, { "sse4_1", 1, 0, ECX, 19 },
	{ "sse4_2", 1, 0, ECX, 20 }, { "movbe", 1, 0, ECX, 22 }, { "popcnt", 1, 0, ECX, 23 },
	{ "aes", 1, 0, ECX, 25 }, { "xsave", 1, 0, ECX, 27 }, { "avx", 1, 0, ECX, 28 },
	{ "f16c", 1, 0, ECX, 29 }, { "rdrand", 1, 0, ECX, 30 },
	{ "fsgsbase", 7, 0, EBX, 0 }, { "bmi1", 7, 0, EBX, 3 }, { "avx2", 7, 0, EBX, 5 },
	{ "bmi2", 7, 0, EBX, 8 }, { "rtm", 7, 0, EBX, 11 }, { "avx512f", 7, 0, EBX, 16 },
	{ "avx512dq", 7, 0, EBX, 17 }, { "rdseed", 7, 0, EBX, 18 }, { "adx", 7, 0, EBX, 19 },
	{ "avx512ifma", 7, 0, EBX, 21 }, { "clflushopt", 7, 0, EBX, 23 }, { "clwb", 7, 0, EBX, 24 },
	{ "avx512cd", 7, 0, EBX, 28 }, { "sha_ni", 7, 0, EBX, 29 }, { "avx512bw", 7, 0, EBX, 30 },
	{ "avx512vl", 7, 0, EBX, 31 },
	{ "avx512vbmi", 7, 0, ECX, 1 }, { "waitpkg", 7, 0, ECX, 5 },
	{ "avx512_vbmi2", 7, 0, ECX, 6 }, { "gfni", 7, 0, ECX, 8 }, { "vaes", 7, 0, ECX, 9 },
	{ "vpclmulqdq", 7, 0, ECX, 10 }, { "avx512_vnni", 7, 0, ECX, 11 },
	{ "avx512_bitalg", 7, 0, ECX, 12 }, { "avx512_vpopcntdq", 7, 0, ECX, 14 },
	{ "rdpid", 7, 0, ECX, 22 }, { "movdiri", 7, 0, ECX, 27 },
	{ "serialize", 7, 0, EDX, 14 }, { "amx_bf16", 7, 0, EDX, 22 },
	{ "avx512_fp16", 7, 0, EDX, 23 }, { "amx_tile", 7, 0, EDX, 24 },
	{ "amx_int8", 7, 0, EDX, 25 },
	{ "avx_vnni", 7, 1, EAX, 4 }, { "avx512_bf16", 7, 1, EAX, 5 }, { "avx_ifma", 7, 1, EAX, 23 },
	{ "avx10", 7, 1, EDX, 19 }, { "apx_f", 7, 1, EDX, 21 },
	{ "xsavec", 13, 1, EAX, 1 },
	{ "abm", 0x80000001, 0, ECX, 5 }, { "sse4a", 0x80000001, 0, ECX, 6 },
	{ "xop", 0x80000001, 0, ECX, 11 }, { "fma4", 0x80000001, 0, ECX, 16 },
	{ "rdtscp", 0x80000001, 0, EDX, 27 },
	/* clang-format on */
};

/* The dynamic linker saves these registers on the stack, in room that it measured at its start. */
static const char *const sized_at_start[] = { "avx", "avx512f", "apx_f" };

#define XSAVE_LEAF 13
#define XSAVE_MAX_SIZE (32 << 10)
#define XSAVE_COMPONENTS 64
#define XSAVE_FIRST_EXTENDED 2
#define XSAVE_KEY_RIGHTS 9

/* The x87 and SSE registers, at the start. What follows them up to the header is the kernel's. */
#define LEGACY_SIZE 416
#define HEADER_OFFSET 512

/* Each question costs a virtual machine some tens of microseconds. */
static const uint32_t *ask(uint32_t leaf, uint32_t subleaf)
{
	static struct answer {
		uint32_t leaf, subleaf, value[EDX + 1];
	} answers[XSAVE_COMPONENTS + 8];
	struct answer *answer = answers;

	while (answer->leaf && (answer->leaf != leaf || answer->subleaf != subleaf))
		answer++;
	if (!answer->leaf) {
		uint32_t *value = answer->value;

		*answer = (struct answer){ .leaf = leaf, .subleaf = subleaf };
		__get_cpuid_count(leaf, subleaf, &value[EAX], &value[EBX], &value[ECX],
				  &value[EDX]);
	}
	return answer->value;
}

static bool has(const char *name)
{
	for (const struct feature *f = features; f < features + ARRAY_SIZE(features); f++) {
		if (streq(f->name, name))
			return ask(f->leaf, f->subleaf)[f->where] >> f->bit & 1;
	}
	return false;
}

void cpu_put_description(struct buf *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		if (has(features[i].name))
			buf_put_string(out, features[i].name);
	}
	buf_put_string(out, "");
}

const char *cpu_find_difference(struct reader *description)
{
	bool had[ARRAY_SIZE(sized_at_start)] = { false };
	const char *difference = NULL;

	for (const char *name; *(name = reader_string(description));) {
		if (!difference && !has(name))
			difference = name;
		for (size_t i = 0; i < ARRAY_SIZE(had); i++)
			had[i] |= streq(name, sized_at_start[i]);
	}
	for (size_t i = 0; !difference && i < ARRAY_SIZE(had); i++) {
		if (!had[i] && has(sized_at_start[i]))
			difference = sized_at_start[i];
	}
	return difference;
}

struct xsave {
	struct iovec whole;
	char bytes[XSAVE_MAX_SIZE];
};

static int xsave_load(pid_t tid, struct xsave *area)
{
	area->whole = (struct iovec){ area->bytes, sizeof(area->bytes) };
	return (int)check_long(ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &area->whole));
}

/* Where a component lies on this processor, which differs between makers; NULL if nowhere. */
static char *component_in(struct xsave *area, uint32_t index, uint32_t *size)
{
	const uint32_t *place = ask(XSAVE_LEAF, index);

	*size = place[EAX];
	if (place[EBX] <= HEADER_OFFSET || (size_t)place[EBX] + *size > area->whole.iov_len)
		return NULL;
	return area->bytes + place[EBX];
}

int cpu_put_thread(struct buf *out, pid_t tid, const struct regs *regs)
{
	autofree struct xsave *area = xcalloc(1, sizeof(*area));
	const int err = xsave_load(tid, area);
	uint64_t in_use;

	if (err < 0)
		return err;
	memcpy(&in_use, area->bytes + HEADER_OFFSET, sizeof(in_use));
	buf_append(out, &regs->user, sizeof(regs->user));
	buf_append(out, area->bytes, LEGACY_SIZE);
	buf_put_u64(out, in_use);
	for (uint32_t i = XSAVE_FIRST_EXTENDED, size; i < XSAVE_COMPONENTS; i++) {
		if (!(in_use >> i & 1))
			continue;

		const char *component = component_in(area, i, &size);
		if (!component)
			return -EOPNOTSUPP;
		buf_put_u32(out, size);
		buf_append(out, component, size);
	}
	return 0;
}

int cpu_load_thread(struct reader *in, pid_t tid, struct regs *regs)
{
	autofree struct xsave *area = xcalloc(1, sizeof(*area));
	int err = xsave_load(tid, area);

	if (err < 0)
		return err;
	reader_copy(in, &regs->user, sizeof(regs->user));
	reader_copy(in, area->bytes, LEGACY_SIZE);

	uint64_t in_use = reader_u64(in);
	for (uint32_t i = XSAVE_FIRST_EXTENDED, size; i < XSAVE_COMPONENTS; i++) {
		if (!(in_use >> i & 1))
			continue;

		char *component = component_in(area, i, &size);
		const uint32_t stored_size = reader_u32(in);
		if (component && stored_size == size) {
			reader_copy(in, component, size);
			continue;
		}
		/* Every thread has these, though few have a key. One that has fails to get it back.
		 */
		in->failed |= i != XSAVE_KEY_RIGHTS;
		(void)reader_bytes(in, stored_size);
		in_use &= ~(1ULL << i);
	}
	memcpy(area->bytes + HEADER_OFFSET, &in_use, sizeof(in_use));
	/* The host checks both. The general registers are set again at the thaw. */
	if (in->failed || ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &area->whole) < 0 ||
	    regs_store(tid, regs) < 0)
		return -EBADMSG;
	return 0;
}
