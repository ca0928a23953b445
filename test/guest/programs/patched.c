/* Usage: patched CHECK. Enters the stub as a trampoline does, or has its own site patched. */
#include "platform/util.h"
#include "platform/view_abi.h"
#include "platform/x86_64/stub_abi.h"
#include "test/guest/warm.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#define PAGE 4096
#define JUMP_OPCODE 0xe9
#define PAINT 0xa5
#define THREADS 4
#define TRAP_FLAG 0x100

/* Well past the first look at the sequence, and well before the last. */
#define STEPS_INTO_LOOK_UP 150

/* Enough for a search, a wait for it and a patch. */
#define CALLS 600

/* In the order of enter()'s pops. */
struct registers {
	uint64_t rax, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15, flags;
};

/*
 * Goes to `entry` as a trampoline would, with `registers` and on `stack`, and stores the registers
 * that come back. Returns whether the stub has answered. If not, no call is made.
 */
bool enter(struct registers *registers, uint64_t entry, void *stack);

/* On a page of their own: a site, and a function that returns 0. */
long own_access(const char *path, int mode);
int hook(void);

__asm__(".local caller_sp, stack_sp, saved\n"
	".comm caller_sp, 8; .comm stack_sp, 8; .comm saved, 8\n"
	".pushsection .text\n"
	"enter:\n"
	".irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
	"mov %rsp, caller_sp(%rip); mov %rdx, stack_sp(%rip); mov %rsi, %rcx; mov %rdi, %rsp\n"
	".irp r, rax, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15; pop %\\r; .endr\n"
	"popfq; mov %rsp, saved(%rip); mov stack_sp(%rip), %rsp\n"
	"lea 1f(%rip), %r11; jmp *%rcx\n"
	"1: jmp 2f\n"
	"mov $1, %ecx; jmp 3f\n"
	"2: mov $0, %ecx\n"
	"3: mov saved(%rip), %rsp; pushfq\n"
	".irp r, r15, r14, r13, r12, rbp, rbx, r9, r8, r10, rdx, rsi, rdi, rax; push %\\r; .endr\n"
	"cld; mov %ecx, %eax; mov caller_sp(%rip), %rsp\n"
	".irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
	"ret\n"
	".balign 4096\n"
	"hook: mov $0, %eax; ret\n"
	"own_access: .cfi_startproc; mov $21, %eax; syscall; ret; .cfi_endproc\n"
	".balign 4096\n"
	".popsection");

_Static_assert(__NR_access == 21, "own_access() makes another call");

static _Alignas(16) uint8_t stack[2 * PAGE];
static uint8_t *const top = stack + sizeof(stack);
static char answer[PAGE];

static void require(bool holds, const char *what)
{
	if (!holds)
		fatal("%s", what);
}

/* A statx() or readlinkat(), which go deepest in the stub, once the view has its answer. */
static struct registers question(long nr)
{
	const uint64_t path = (uint64_t) "link", to = (uint64_t)answer, here = (uint64_t)AT_FDCWD;
	struct registers set = { .rax = (uint64_t)nr, .rdi = here, .rsi = path, .r8 = to };

	set.rdx = nr == __NR_statx ? 0 : to;
	set.r10 = nr == __NR_statx ? STATX_BASIC_STATS : sizeof(answer);
	for (int again = 0; again < 2; again++)
		syscall(nr, set.rdi, set.rsi, set.rdx, set.r10, set.r8);
	return set;
}

/* Returns how far below its top the stack has been written, and paints it for the next time. */
static size_t stack_used(void)
{
	size_t clean = 0;

	while (clean < sizeof(stack) && stack[clean] == PAINT)
		clean++;
	for (const uint8_t *red_zone = top - 128; clean && red_zone < top; red_zone++)
		require(*red_zone == PAINT, "the red zone was written");
	memset(stack, PAINT, sizeof(stack));
	return sizeof(stack) - clean;
}

static void keeps_registers(void)
{
	/* Those that are always set, with none and with all of the arithmetic and direction flags.
	 */
	const uint64_t flags[] = { 0x202, 0xed7 };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(flags); i++) {
		const bool answerable = i % 2;
		struct registers before = question(answerable ? __NR_statx : __NR_getppid), after;

		for (size_t at = offsetof(struct registers, r9); at < sizeof(before); at++)
			((uint8_t *)&before)[at] = (uint8_t)at;
		before.flags = flags[i / 2];
		after = before;
		require(enter(&after, STUB_ENTER, top) == answerable, "the wrong way back");
		before.rax = answerable ? 0 : before.rax;
		require(memcmp(&before, &after, sizeof(before)) == 0, "a register has changed");
	}
}

static bool enter_from_go(long nr, size_t room)
{
	const uint8_t *const bound = top - room;
	struct registers registers = question(nr);

	registers.r14 = (uint64_t)&bound;
	return enter(&registers, STUB_ENTER_GO, top);
}

static void keeps_within_the_stack(void)
{
	const long calls[] = { __NR_statx, __NR_readlinkat };

	stack_used();
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		require(enter_from_go(calls[i], PAGE), "no answer on a roomy stack");
		require(stack_used() <= STUB_STACK_NEEDED, "STUB_STACK_NEEDED is too small");
		require(!enter_from_go(calls[i], 256), "an answer on a full stack");
		require(stack_used() <= 256, "a write past the stack's end");
	}
}

/* The view may start afresh during the copy, and the call is then made with the same path. */
static void keeps_the_path(void)
{
	const long length = strlen("file"), size = sizeof("link");
	char *path = answer + 16;

	for (long shift = -length; shift <= size; shift++) {
		struct registers registers = question(__NR_readlinkat);

		registers.rsi = (uint64_t)memcpy(path, "link", (size_t)size);
		registers.rdx = (uint64_t)(path + shift);
		enter(&registers, STUB_ENTER, top);
		require(streq(path, "link"), "the stub has overwritten the path");
		require((registers.rax == (uint64_t)length) == (shift == -length || shift == size),
			"no answer beside the path");
	}
}

static volatile sig_atomic_t steps;

static void step(int signal, siginfo_t *info, void *context)
{
	if (++steps < STEPS_INTO_LOOK_UP)
		return;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	/* The second call publishes the file again, so that only the sequence tells. */
	if (chmod("file", 0600) < 0 || access("file", F_OK) < 0)
		abort();
}

static void overtaken(void)
{
	static char handler_stack[16 * PAGE];
	const stack_t aside = { .ss_sp = handler_stack, .ss_size = sizeof(handler_stack) };
	const struct sigaction action = { .sa_sigaction = step,
					  .sa_flags = SA_SIGINFO | SA_ONSTACK };
	struct registers registers = question(__NR_statx);

	require(!sigaltstack(&aside, NULL) && !sigaction(SIGTRAP, &action, NULL), "no handler");
	registers.flags = TRAP_FLAG;
	require(!enter(&registers, STUB_ENTER, top), "an answer from a view that was changing");
	require(steps >= STEPS_INTO_LOOK_UP, "no change was made");
}

static bool is_patched(void)
{
	return *(const volatile uint8_t *)(uintptr_t)own_access == JUMP_OPCODE;
}

static void ask(void)
{
	require(own_access("link", F_OK) == 0 && own_access("missing", F_OK) == -ENOENT,
		"a wrong answer");
}

static void ask_in_handler(int signal)
{
	if (own_access("link", F_OK) != 0)
		abort();
}

static void *ask_often(void *unused)
{
	for (int i = 0; i < CALLS; i++)
		ask();
	return NULL;
}

/* Threads, signals and forks all arrive while the code that they run is being patched. */
static void crowd(void)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	const struct sigaction action = { .sa_handler = ask_in_handler, .sa_flags = SA_RESTART };
	pthread_t threads[THREADS];
	int status;

	require(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &often, NULL),
		"no timer");
	for (size_t i = 0; i < THREADS; i++)
		require(pthread_create(&threads[i], NULL, ask_often, NULL) == 0, "no thread");
	for (int forks = 0; forks < 50 && !is_patched(); forks++) {
		pid_t child = fork();

		if (child == 0) {
			ask();
			_exit(0);
		}
		require(waitpid(child, &status, 0) == child && status == 0, "a child has failed");
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	require(is_patched(), "not patched");
}

/* Moved aside, the code would be the file's for a moment, and other threads would miss the hook. */
static void hooked(void)
{
	uint8_t *code = (uint8_t *)(uintptr_t)hook;
	pthread_t thread;

	require(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0, "cannot write the hook");
	code[1] = 1;
	require(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0, "cannot run the hook");
	require(pthread_create(&thread, NULL, ask_often, NULL) == 0, "no thread");
	pthread_join(thread, NULL);
	require(hook() == 1 && !is_patched(), "patched under a hook");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		bool warm;
	} checks[] = {
		{ "registers", keeps_registers, true },
		{ "stack", keeps_within_the_stack, true },
		{ "overlap", keeps_the_path, true },
		{ "overtaken", overtaken, true },
		{ "crowd", crowd, false },
		{ "hooked", hooked, false },
	};

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(checks); i++) {
		if (!streq(argv[1], checks[i].name))
			continue;
		if (checks[i].warm)
			warm_fast_path();
		checks[i].run();
		return EXIT_SUCCESS;
	}
	fatal("no such check");
}
