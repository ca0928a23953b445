/* mishap ACTION: goes wrong in one way, in a function whose name a backtrace can be searched for.
 */
#include "platform/util.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOT_INLINE __attribute__((noinline))
#define UNMAPPED 8

/* Each function counts afterwards, so that its call is no jump. */
static volatile int done;

static NOT_INLINE void fault(void)
{
	__asm__ volatile("movl $7, (%0)" : : "D"((long)UNMAPPED) : "memory");
	done++;
}

static NOT_INLINE void jump_to_nowhere(void)
{
	__asm__ volatile("call *%0" : : "r"((long)UNMAPPED) : "memory");
	done++;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static NOT_INLINE void overflow(void)
{
	if (done >= 0)
		overflow();
	done++;
}

static void leave(int signal)
{
	_exit(0);
}

static NOT_INLINE void recover(void)
{
	(void)signal(SIGSEGV, leave);
	fault();
	done++;
}

static NOT_INLINE void fail_in_handler(void)
{
	static char other_stack[1 << 16];
	const struct sigaction action = { .sa_handler = (void (*)(int))abort,
					  .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	fault();
	done++;
}

/* The second call is one that the C library makes in passing, and does without. */
static NOT_INLINE void be_refused(void)
{
	for (int i = 0; i < 3; i++)
		syscall(SYS_setns, -1, 0);
	syscall(SYS_clone3, NULL, 0);
	done++;
}

static void steer_terminal(void)
{
	static const char text[] = "\033]0;x\a\r\n\x9b\xff";

	prctl(PR_SET_NAME, text);
	done += access(text, F_OK) + (int)write(-1, text, sizeof(text));
	be_refused();
}

/* Every kind of argument, against the end of a page that nothing follows. */
static void pass_bad_pointers(void)
{
	static const int calls[] = { SYS_write,   SYS_writev, SYS_access,  SYS_execve,
				     SYS_connect, SYS_poll,   SYS_sendmsg, SYS_nanosleep };
	const size_t size = (size_t)getpagesize();
	char *page =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(page, 0xff, size);
	munmap(page + size, size);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		syscall(calls[i], page + size - 1, page + size - 9, -1L, 0, 0, 0);
		syscall(calls[i], -1, page + size - 64, -1L, 0, 0, 0);
	}
	syscall(1000, 1, 2, 3, 4, 5, 6);
}

static void make_calls(int count)
{
	printf("up\n");
	(void)fflush(stdout);
	for (int i = 0; i < count; i++)
		close(-2 - i);
}

static void step_through_call(void)
{
	const pid_t child = fork();
	int status;

	if (child == 0) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		(void)raise(SIGSTOP);
		close(-2);
		_exit(0);
	}
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) == SIGSTOP)
			make_calls(0);
		ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
	}
}

static void write_everywhere(int count)
{
	for (int i = 0; i < count; i++) {
		autofree char *name = xasprintf("/%d", i);

		mkdir(name, 0700);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} actions[] = {
		{ "fault", fault },
		{ "jump", jump_to_nowhere },
		{ "overflow", overflow },
		{ "abort", abort },
		{ "recover", recover },
		{ "refused", be_refused },
		{ "steer", steer_terminal },
		{ "pointers", pass_bad_pointers },
		{ "step", step_through_call },
		{ "handler", fail_in_handler },
	};

	if (argc == 3)
		(streq(argv[1], "calls") ? make_calls : write_everywhere)(parse_index(argv[2]));
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(actions); i++) {
		if (streq(argv[1], actions[i].name))
			actions[i].run();
	}
	return 0;
}
