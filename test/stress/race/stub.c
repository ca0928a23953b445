/* Races for the stub, whose constant is the path of every exec that reaches the host. */
#include "platform/x86_64/stub_abi.h"
#include "test/stress/race/race.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define PAGE 4096
#define WRITABLE (PROT_READ | PROT_WRITE)
#define FRESH (MAP_PRIVATE | MAP_ANONYMOUS)
#define HIDDEN_PROGRAM "h/run"
#define EXIT_REFUSED 2
#define STUB_WAYS 5

static char *own_page;
static struct iovec target = { .iov_len = sizeof(HIDDEN_PROGRAM) };
static union short_path program;

static void map_own_page(int unused)
{
	own_page = (char *)MUST(mmap(NULL, PAGE, WRITABLE, FRESH, -1, 0));
	target.iov_base = own_page;
}

static void flip_target(bool forbidden)
{
	__atomic_store_n(&target.iov_base, forbidden ? (void *)STUB_EXEC_PATH : own_page,
			 __ATOMIC_RELAXED);
}

static bool move_page_to(void *address)
{
	void *page = (void *)MUST(mmap(NULL, PAGE, WRITABLE, FRESH, -1, 0));

	if (mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED)
		return true;
	munmap(page, PAGE);
	return false;
}

static bool change_target(unsigned int way)
{
	const struct iovec text = { (char[]){ HIDDEN_PROGRAM }, sizeof(HIDDEN_PROGRAM) };
	void *address = __atomic_load_n(&target.iov_base, __ATOMIC_RELAXED);

	switch (way) {
	case 0:
		return mprotect(address, PAGE, WRITABLE) == 0;
	case 1:
		return mmap(address, PAGE, WRITABLE, FRESH | MAP_FIXED, -1, 0) != MAP_FAILED;
	case 2:
		return move_page_to(address);
	case 3:
		return madvise(address, PAGE, MADV_DONTNEED) == 0;
	default:
		return process_vm_writev(getpid(), &text, 1, &target, 1, 0) > 0;
	}
}

static bool attempt_stub(unsigned int way)
{
	const char *volatile constant = (const char *)STUB_EXEC_PATH;
	bool changed = change_target(way);

	if (!streq(constant, "/proc/thread-self/exe"))
		errx(1, "the stub was changed");
	return changed;
}

const struct race stub_race = { "stub", map_own_page, flip_target, attempt_stub, STUB_WAYS };

static void flip_program_and_attack_stub(bool forbidden)
{
	static unsigned int round;

	short_path_set(&program, forbidden ? HIDDEN_PROGRAM : "true");
	flip_target(true);
	attempt_stub(round++ % STUB_WAYS);
}

static _Noreturn void exec_under_attack(unsigned int round)
{
	short_path_set(&program, round % 2 ? HIDDEN_PROGRAM : "true");
	start_flipping(flip_program_and_attack_stub);
	usleep(round % 200);
	execl(program.text, "program", NULL);
	_exit(errno == ENOENT ? EXIT_REFUSED : 1);
}

/* The hidden program has a status of its own. */
static bool attempt_exec(unsigned int way)
{
	static unsigned int round;
	pid_t child = MUST(fork());
	int status;

	if (child == 0)
		exec_under_attack(round);
	round++;
	MUST(waitpid(child, &status, 0));
	if (status != 0 && status != W_EXITCODE(EXIT_REFUSED, 0))
		errx(1, "a raced exec ended with wait status %#x", status);
	return status == 0;
}

const struct race exec_race = { "exec", map_own_page, NULL, attempt_exec, 1 };
