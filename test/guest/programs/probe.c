/* Prints how it was started, as NAME=VALUE lines, for the exec cases to check. */
#include "platform/util.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* The linker's names for this program's ELF header and entry point. */
extern const Elf64_Ehdr elf_header __asm__("__ehdr_start");
extern const char entry_point[] __asm__("_start");

static void print_list(const char *name, char **words)
{
	printf("%s=", name);
	for (size_t i = 0; words[i]; i++)
		printf("%s%s", i ? "|" : "", words[i]);
	putchar('\n');
}

/* The first entry of the auxiliary vector that is wrong, or "ok". */
static const char *check_auxv(void)
{
	if (getauxval(AT_PHDR) != (uintptr_t)&elf_header + elf_header.e_phoff)
		return "AT_PHDR";
	if (getauxval(AT_PHNUM) != elf_header.e_phnum)
		return "AT_PHNUM";
	if (getauxval(AT_PHENT) != sizeof(Elf64_Phdr))
		return "AT_PHENT";
	if (getauxval(AT_ENTRY) != (uintptr_t)entry_point)
		return "AT_ENTRY";
	if (getauxval(AT_UID) != getuid() || getauxval(AT_EUID) != geteuid())
		return "AT_UID";
	if (getauxval(AT_GID) != getgid() || getauxval(AT_EGID) != getegid())
		return "AT_GID";
	if (getauxval(AT_PAGESZ) != 4096)
		return "AT_PAGESZ";
	if (!getauxval(AT_RANDOM))
		return "AT_RANDOM";
	return getauxval(AT_SECURE) ? "AT_SECURE" : "ok";
}

static const char *check_memory(void)
{
	static volatile char zeroed[3 * 4096];
	const intptr_t growth = 32 << 20;

	for (size_t i = 0; i < sizeof(zeroed); i++) {
		if (zeroed[i])
			return "bss is not zero";
	}
	char *heap = sbrk(growth);
	if ((intptr_t)heap == -1)
		return "brk cannot grow";
	heap[growth - 1] = 1;
	return "ok";
}

static void print_names(void)
{
	char comm[16] = "", exe[PATH_MAX] = "";

	prctl(PR_GET_NAME, comm);
	printf("comm=%s\n", comm);
	printf("exe=%s\n", readlink("/proc/self/exe", exe, sizeof(exe) - 1) < 0 ? "?" : exe);
	printf("execfn=%s\n", (const char *)getauxval(AT_EXECFN));
}

static void print_inherited(void)
{
	struct sigaction action;
	sigset_t blocked;

	printf("fds=");
	for (int fd = 3; fd < 1024; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			printf("%d,", fd);
	}
	printf("\nignored=");
	for (int signal = 1; signal < 32; signal++) {
		if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			printf("%s,", sigabbrev_np(signal));
	}
	printf("\nblocked=");
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int signal = 1; signal < 32; signal++) {
		if (sigismember(&blocked, signal))
			printf("%s,", sigabbrev_np(signal));
	}
	printf("\numask=%03o\n", umask(0));
}

int main(int argc, char **argv)
{
	const char *base = (const char *)getauxval(AT_BASE);

	printf("\nargc=%d\n", argc);
	print_list("argv", argv);
	print_list("env", environ);
	print_names();
	print_inherited();
	printf("auxv=%s\n", check_auxv());
	printf("memory=%s\n", check_memory());
	printf("interpreter=%s\n", base && memcmp(base, ELFMAG, SELFMAG) == 0 ? "yes" : "no");
	printf("pid=%d\ntid=%d\n", getpid(), gettid());
	printf("uid=%u\ngid=%u\n", geteuid(), getegid());
	return 0;
}
