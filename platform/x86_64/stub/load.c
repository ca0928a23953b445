/*
 * The stub's start: does for the real program what the kernel's ELF loader would. The sentry has
 * parsed the files already, and hands over a plan. Freestanding, and runs inside the guest.
 */
#include "platform/x86_64/stub/support.h"
#include "platform/x86_64/stub_abi.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define PAGE 4096UL
#define PAGE_DOWN(address) ((address) & ~(PAGE - 1))
#define PAGE_UP(address) PAGE_DOWN((address) + PAGE - 1)

/* Where the kernel puts position-independent programs, and how many pages it varies that by. */
#define PIE_BASE 0x555555554000UL
#define PIE_RANDOM_PAGES (1UL << 28)

/* The words that the kernel left on the stack. */
struct vectors {
	uint64_t *argc;
	char **argv, **envp;
	Elf64_auxv_t *auxv;
};

struct launch {
	uint64_t *stack;
	uint64_t entry;
};

struct launch stub_main(uint64_t *stack);

/* An exec that fails past the point of no return ends in SIGSEGV, as it does on Linux. */
static uint64_t must(long result)
{
	if (result < 0)
		__asm__ volatile("hlt");
	return (uint64_t)result;
}

/* The ranges overlap, which a compiler may take memcpy() to rule out. */
static void move_down(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static char *after(char *text)
{
	while (*text++)
		;
	return text;
}

static uint64_t map(uint64_t address, uint64_t size, uint32_t protection, uint64_t flags, int fd,
		    uint64_t offset)
{
	return must(call6(SYS_mmap, address, size, protection,
			  MAP_PRIVATE | flags | (fd < 0 ? MAP_ANONYMOUS : 0), (uint64_t)fd,
			  offset));
}

static void map_segment(const struct stub_segment *segment, int fd, uint64_t bias, int has_file)
{
	uint64_t address = bias + segment->address;
	uint64_t start = PAGE_DOWN(address), file_end = address + segment->file_size;
	uint64_t zeros = segment->file_size ? PAGE_UP(file_end) : start;
	uint64_t end = PAGE_UP(address + segment->memory_size);

	if (zeros > start && !has_file)
		map(start, zeros - start, segment->protection, MAP_FIXED, fd,
		    PAGE_DOWN(segment->offset));
	if (zeros > start && segment->memory_size > segment->file_size &&
	    segment->protection & PROT_WRITE)
		memset((void *)file_end, 0, zeros - file_end);
	if (end > zeros)
		map(zeros, end - zeros, segment->protection, MAP_FIXED, -1, 0);
}

/* Returns the distance between the image's addresses and where it landed. */
static uint64_t map_image(const struct stub_image *image, uint64_t hint)
{
	const struct stub_segment *first = &image->segments[0];

	/* The first segment is stretched over the whole image, to claim the range. */
	uint64_t mapped = map(image->relocatable ? hint : image->start, image->end - image->start,
			      first->protection, image->relocatable ? 0 : MAP_FIXED_NOREPLACE,
			      image->fd, PAGE_DOWN(first->offset));
	uint64_t bias = mapped - image->start;

	for (uint32_t i = 0; i < image->segment_count; i++) {
		const struct stub_segment *segment = &image->segments[i];
		uint64_t start = PAGE_DOWN(bias + segment->address);
		uint64_t end = PAGE_UP(bias + segment->address + segment->memory_size);

		if (start > mapped)
			call(SYS_munmap, mapped, start - mapped, 0);
		map_segment(segment, image->fd, bias, i == 0);
		if (end > mapped)
			mapped = end;
	}
	call(SYS_close, (uint64_t)image->fd, 0, 0);
	return bias;
}

static uint64_t program_address(const struct stub_plan *plan)
{
	uint64_t pages = plan->random % PIE_RANDOM_PAGES;
	long persona = call(SYS_personality, 0xffffffff, 0, 0);

	if (persona > 0 && persona & ADDR_NO_RANDOMIZE)
		pages = 0;
	return (PIE_BASE + pages * PAGE) & ~(plan->program.alignment - 1);
}

static struct vectors find_vectors(uint64_t *stack)
{
	struct vectors vectors = { .argc = stack, .argv = (char **)(stack + 1) };
	char **end = vectors.envp = vectors.argv + *stack + 1;

	while (*end++)
		;
	vectors.auxv = (Elf64_auxv_t *)end;
	return vectors;
}

static uint64_t *aux(const struct vectors *vectors, uint64_t type)
{
	Elf64_auxv_t *entry = vectors->auxv;

	while (entry->a_type != type)
		must(entry++->a_type == AT_NULL ? -1 : 0);
	return &entry->a_un.a_val;
}

/*
 * Puts the plan's strings just below the arguments that stay, since programs that rename
 * themselves expect their arguments side by side. All that lies below moves down to make room.
 */
static struct vectors rebuild_stack(uint64_t *stack, const struct stub_plan *plan)
{
	struct vectors old = find_vectors(stack);
	char *kernel_path = (char *)*aux(&old, AT_EXECFN);
	char *first = *stack ? old.argv[0] : old.envp[0] ? old.envp[0] : kernel_path;
	uint64_t dropped = plan->prefix_count && *stack ? 1 : 0;
	uint64_t added = plan->prefix_count - dropped, count = *stack + added;
	char *strings = (dropped ? after(first) : first) - plan->strings_length;
	uint64_t shift = ((plan->strings_length + 15) & ~15UL) + added % 2 * sizeof(uint64_t);
	uint64_t *moved = (uint64_t *)((char *)stack - shift);

	move_down(moved, stack, (size_t)(first - (char *)stack));
	memcpy(strings, plan->strings, plan->strings_length);
	moved -= added;
	*moved = count;

	struct vectors vectors = find_vectors(moved);
	char *word = strings + plan->prefix_offset;

	for (uint32_t i = 0; i < plan->prefix_count; i++, word = after(word))
		vectors.argv[i] = word;
	*aux(&vectors, AT_RANDOM) -= shift;
	*aux(&vectors, AT_PLATFORM) -= shift;
	*aux(&vectors, AT_EXECFN) = (uint64_t)strings;

	struct stub_state *state = (struct stub_state *)STUB_DATA;
	state->env_end = (uint64_t)kernel_path;
	state->env_start = state->arg_end =
		vectors.envp[0] ? (uint64_t)vectors.envp[0] : state->env_end;
	state->arg_start = count ? (uint64_t)vectors.argv[0] : state->arg_end;
	return vectors;
}

static void repair_auxv(const struct vectors *vectors, const struct stub_plan *plan, uint64_t bias,
			uint64_t interpreter_bias)
{
	struct stub_state *state = (struct stub_state *)STUB_DATA;

	*aux(vectors, AT_PHDR) = bias + plan->program.headers;
	*aux(vectors, AT_PHNUM) = plan->program.header_count;
	*aux(vectors, AT_ENTRY) = bias + plan->program.entry;
	*aux(vectors, AT_BASE) = interpreter_bias;
	*aux(vectors, AT_UID) = plan->uid;
	*aux(vectors, AT_EUID) = plan->euid;
	*aux(vectors, AT_GID) = plan->gid;
	*aux(vectors, AT_EGID) = plan->egid;
	*aux(vectors, AT_SECURE) = plan->uid != plan->euid || plan->gid != plan->egid;
	for (int i = 0; i < STUB_MAX_AUXV - 1 && vectors->auxv[i].a_type != AT_NULL; i++)
		memcpy(state->auxv[i], &vectors->auxv[i], sizeof(state->auxv[i]));
}

struct launch stub_main(uint64_t *stack)
{
	struct stub_plan plan = { 0 };
	uint64_t interpreter_bias = 0;

	int fd = (int)must(call(SYS_ioctl, (uint64_t)-1, STUB_IOCTL, (uint64_t)&plan));
	plan.program.fd = fd;

	uint64_t bias = map_image(&plan.program, program_address(&plan));
	uint64_t entry = bias + plan.program.entry;
	if (plan.interpreter.fd >= 0) {
		interpreter_bias = map_image(&plan.interpreter, 0);
		entry = interpreter_bias + plan.interpreter.entry;
	}
	if (plan.executable_stack)
		call(SYS_mprotect, PAGE_DOWN((uint64_t)stack), PAGE,
		     PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN);
	call(SYS_prctl, PR_SET_NAME, (uint64_t)plan.name, 0);

	struct vectors vectors = rebuild_stack(stack, &plan);
	repair_auxv(&vectors, &plan, bias, interpreter_bias);
	return (struct launch){ vectors.argc, entry };
}
