/* execve() and execveat(). The probe program reports what it finds on arrival. */
#include "test/guest/guest.h"

#include <elf.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>

#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define MAX_ARGUMENT (32 * PAGE)

/* Evaluates `call` in a child, which must exit with 0, and yields what the child printed. */
#define OUTPUT_OF(call)                                 \
	({                                              \
		int output_;                            \
		pid_t child_ = fork_captured(&output_); \
		if (child_ == 0) {                      \
			(void)(call);                   \
			FAIL("%s returned", #call);     \
		}                                       \
		collect(child_, output_);               \
	})

static pid_t fork_captured(int *output)
{
	struct event pipe = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0)
		EXPECT_OK(dup2(pipe.fds[1], STDOUT_FILENO));
	EXPECT_OK(close(pipe.fds[1]));
	*output = pipe.fds[0];
	return child;
}

static const char *collect(pid_t child, int output)
{
	const char *text = fd_contents(output);

	EXPECT_OK(close(output));
	EXPECT_EQ(exit_code(child), 0);
	return text;
}

static const char *field(const char *report, const char *name)
{
	const char *line = strstr(report, xasprintf("\n%s=", name));

	if (!line)
		FAIL("no %s in \"%.600s\"", name, report);
	line += strlen(name) + 2;
	return xasprintf("%.*s", (int)strcspn(line, "\n"), line);
}

static long exec(const char *path, const char *const *argv)
{
	return SYS(execve, path, argv, ARGS("A=1", "no equals sign"));
}

static long exec_at(int dir, const char *path, int flags)
{
	return SYS(execveat, dir, path, ARGS("zero"), NULL, flags);
}

static void expect_arrival(const char *path, const char *real_path, const char *interpreter)
{
	const char *report = OUTPUT_OF(exec(path, ARGS("zero", "", "two words")));

	EXPECT_STREQ(field(report, "argv"), "zero||two words");
	EXPECT_STREQ(field(report, "env"), "A=1|no equals sign");
	EXPECT_STREQ(field(report, "comm"), xasprintf("%.15s", basename(path)));
	EXPECT_STREQ(field(report, "execfn"), path);
	EXPECT_STREQ(field(report, "exe"), real_path);
	EXPECT_STREQ(field(report, "auxv"), "ok");
	EXPECT_STREQ(field(report, "memory"), "ok");
	EXPECT_STREQ(field(report, "interpreter"), interpreter);
	EXPECT_STREQ(field(report, "fds"), "");
}

/* Runs the program where it lies, then a copy that exists only for this case. */
static void expect_loads(const char *name, const char *interpreter)
{
	expect_arrival(program_path(name), program_path(name), interpreter);
	copy_file(program_path(name), "copy", 0755);
	expect_arrival("copy", absolute("copy"), interpreter);
}

GUEST_TEST(exec, dynamic_pie)
{
	expect_loads("probe", "yes");
}

GUEST_TEST(exec, dynamic_no_pie)
{
	expect_loads("probe-no-pie", "yes");
}

GUEST_TEST(exec, static_no_pie)
{
	expect_loads("probe-static", "no");
}

GUEST_TEST(exec, static_pie)
{
	expect_loads("probe-static-pie", "no");
}

FILE_TEST(exec, by_a_changed_name)
{
	EXPECT_OK(rename("exe", "dir/moved"));
	EXPECT_OK(symlink("dir/moved", "alias"));
	expect_arrival("./alias", absolute("dir/moved"), "yes");
	EXPECT_ERRNO(exec("exe", ARGS("zero")), ENOENT);
}

FILE_TEST(exec, runs_the_new_contents)
{
	expect_arrival("exe", absolute("exe"), "yes");
	copy_file(program_path("probe-static"), "exe", 0755);
	expect_arrival("exe", absolute("exe"), "no");
}

GUEST_TEST(exec, own_file_through_proc)
{
	EXPECT(strstr(OUTPUT_OF(exec("/proc/self/exe", ARGS(program_path("guest"), "--list"))),
		      "exec/own_file_through_proc\n"));
}

FILE_TEST(exec, shell_script)
{
	EXPECT_STREQ(OUTPUT_OF(exec("script", ARGS("zero", "a", "b"))), "script a b\n");
}

static const char *argv_of_script(const char *text)
{
	put_file("made", text, 0755);
	return field(OUTPUT_OF(exec("./made", ARGS("zero", "one"))), "argv");
}

GUEST_TEST(exec, script_line)
{
	EXPECT_STREQ(argv_of_script("#!exe\nrest\n"), "exe|./made|one");
	EXPECT_STREQ(argv_of_script("#!exe"), "exe|./made|one");
	EXPECT_STREQ(argv_of_script("#! \texe \t-a  -b \t\n"), "exe|-a  -b|./made|one");
	/* Only 255 bytes of the line count. */
	EXPECT_STREQ(argv_of_script(xasprintf("#!exe %s\n", repeated('a', 400))),
		     xasprintf("exe|%s|./made|one", repeated('a', 249)));
}

GUEST_TEST(exec, nested_scripts)
{
	put_file("1", "#!exe first\n", 0755);
	for (int i = 2; i <= 6; i++)
		put_file(xasprintf("%d", i), xasprintf("#!%d\n", i - 1), 0755);

	const char *report = OUTPUT_OF(exec("5", ARGS("zero", "last")));
	EXPECT_STREQ(field(report, "argv"), "exe|first|1|2|3|4|5|last");
	EXPECT_STREQ(field(report, "comm"), "5");
	EXPECT_STREQ(field(report, "execfn"), "5");
	EXPECT_STREQ(field(report, "exe"), absolute("exe"));
	EXPECT_ERRNO(exec("6", ARGS("zero")), ELOOP);
}

FILE_TEST(exec, execveat)
{
	int dir = OPEN("dir", O_PATH);
	const char *report = OUTPUT_OF(exec_at(dir, "../exe", 0));

	EXPECT_STREQ(field(report, "exe"), absolute("exe"));
	EXPECT_STREQ(field(report, "execfn"), xasprintf("/dev/fd/%d/../exe", dir));
	EXPECT_STREQ(field(OUTPUT_OF(exec_at(AT_FDCWD, "exe", 0)), "execfn"), "exe");
	EXPECT_OK(symlink("exe", "alias"));
	EXPECT_ERRNO(exec_at(AT_FDCWD, "alias", AT_SYMLINK_NOFOLLOW), ELOOP);
	EXPECT_ERRNO(exec_at(AT_FDCWD, "exe", 1), EINVAL);
	EXPECT_ERRNO(exec_at(CLOSED_FD, "exe", 0), EBADF);
	EXPECT_ERRNO(exec_at(dir, "", 0), ENOENT);
}

FILE_TEST(exec, by_descriptor)
{
	int readable = OPEN("exe", O_RDONLY | O_CLOEXEC),
	    path_only = OPEN("exe", O_PATH | O_CLOEXEC);

	EXPECT_STREQ(field(OUTPUT_OF(exec_at(path_only, "", AT_EMPTY_PATH)), "argv"), "zero");
	EXPECT_OK(unlink("exe"));
	EXPECT_STREQ(field(OUTPUT_OF(exec_at(readable, "", AT_EMPTY_PATH)), "exe"),
		     absolute("exe (deleted)"));
}

FILE_TEST(exec, script_by_descriptor)
{
	EXPECT_STREQ(OUTPUT_OF(exec_at(OPEN("script", O_RDONLY), "", AT_EMPTY_PATH)), "script\n");
	/* The interpreter would find the descriptor closed. */
	EXPECT_ERRNO(exec_at(OPEN("script", O_RDONLY | O_CLOEXEC), "", AT_EMPTY_PATH), ENOENT);
}

GUEST_TEST(exec, memfd)
{
	int fd = EXPECT_OK(memfd_create("program", MFD_CLOEXEC));
	size_t size = LSTAT("exe").st_size;

	EXPECT_EQ(write_all(fd, contents("exe"), size), 0);
	EXPECT_STREQ(field(OUTPUT_OF(exec_at(fd, "", AT_EMPTY_PATH)), "exe"),
		     "/memfd:program (deleted)");
}

static void on_signal(int number)
{
}

GUEST_TEST(exec, what_is_inherited)
{
	sigset_t blocked;

	EXPECT_OK(dup2(OPEN("file", O_RDONLY | O_CLOEXEC), 40));
	EXPECT_OK(signal(SIGUSR1, SIG_IGN));
	EXPECT_OK(signal(SIGUSR2, on_signal));
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	EXPECT_OK(sigprocmask(SIG_BLOCK, &blocked, NULL));
	umask(027);

	const char *report = OUTPUT_OF(exec("exe", ARGS("zero")));
	EXPECT_STREQ(field(report, "fds"), "40,");
	EXPECT_STREQ(field(report, "ignored"), "USR1,");
	EXPECT_STREQ(field(report, "blocked"), "HUP,");
	EXPECT_STREQ(field(report, "umask"), "027");
}

GUEST_TEST(exec, keeps_changed_ids, .needs_root = true)
{
	become(ALICE, STAFF);

	const char *report = OUTPUT_OF(exec("exe", ARGS("zero")));
	EXPECT_EQ(parse_index(field(report, "uid")), ALICE);
	EXPECT_EQ(parse_index(field(report, "gid")), STAFF);
	EXPECT_STREQ(field(report, "auxv"), "ok");
}

GUEST_TEST(exec, long_arguments)
{
	const char *longest = repeated('a', MAX_ARGUMENT - 1);
	const char **many = xcalloc(20001, sizeof(char *));

	EXPECT_EQ(strlen(field(OUTPUT_OF(exec("exe", ARGS(longest, longest))), "argv")),
		  2 * MAX_ARGUMENT - 1);
	for (int i = 0; i < 20000; i++)
		many[i] = "word";
	EXPECT_STREQ(field(OUTPUT_OF(exec("exe", many)), "argc"), "20000");
	put_file("made", "#!exe argument\n", 0755);
	EXPECT_STREQ(field(OUTPUT_OF(exec("made", many)), "argc"), "20002");
	EXPECT_ERRNO(exec("exe", ARGS(repeated('a', MAX_ARGUMENT))), E2BIG);
}

GUEST_TEST(exec, no_arguments)
{
	const char *report = OUTPUT_OF(SYS(execve, "exe", NULL, NULL));

	EXPECT_STREQ(field(report, "argc"), "1");
	EXPECT_STREQ(field(report, "argv"), "");
	EXPECT_STREQ(field(report, "env"), "");
}

static long exec_text(const char *text)
{
	put_file("made", text, 0755);
	return exec("made", ARGS("zero"));
}

FILE_TEST(exec, errors)
{
	EXPECT_ERRNO(exec("missing", ARGS("zero")), ENOENT);
	EXPECT_ERRNO(exec("exe/", ARGS("zero")), ENOTDIR);
	EXPECT_ERRNO(exec("loop", ARGS("zero")), ELOOP);
	EXPECT_ERRNO(exec("file", ARGS("zero")), EACCES);
	EXPECT_ERRNO(exec("dir", ARGS("zero")), EACCES);
	EXPECT_OK(mkfifo("fifo", 0755));
	EXPECT_ERRNO(exec("fifo", ARGS("zero")), EACCES);
	EXPECT_ERRNO(exec("exe", bad_address()), EFAULT);
	EXPECT_ERRNO(exec("exe", ARGS("zero", bad_address())), EFAULT);
	EXPECT_OK(chmod("exe", 0644));
	EXPECT_ERRNO(exec("exe", ARGS("zero")), EACCES);
}

GUEST_TEST(exec, bad_formats)
{
	EXPECT_ERRNO(exec_text(""), ENOEXEC);
	EXPECT_ERRNO(exec_text("echo no first line\n"), ENOEXEC);
	EXPECT_ERRNO(exec_text(ELFMAG), ENOEXEC);
	EXPECT_ERRNO(exec_text("#! \n"), ENOEXEC);
	EXPECT_ERRNO(exec_text(xasprintf("#!%s\n", repeated('a', 400))), ENOEXEC);
	EXPECT_ERRNO(exec_text("#!missing\n"), ENOENT);
	EXPECT_ERRNO(exec_text("#!exe\r\n"), ENOENT);
	EXPECT_ERRNO(exec_text("#!file\n"), EACCES);
}

static void write_patched(off_t offset, const void *bytes, size_t size)
{
	copy_file("exe", "patched", 0755);
	autoclose int fd = OPEN("patched", O_WRONLY);
	EXPECT_EQ(pwrite(fd, bytes, size, offset), size);
}

GUEST_TEST(exec, bad_elf_headers)
{
	write_patched(offsetof(Elf64_Ehdr, e_type), &(Elf64_Half){ ET_REL }, 2);
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ENOEXEC);
	write_patched(offsetof(Elf64_Ehdr, e_machine), &(Elf64_Half){ EM_VAX }, 2);
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ENOEXEC);
	write_patched(offsetof(Elf64_Ehdr, e_phentsize), &(Elf64_Half){ 1 }, 2);
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ENOEXEC);
	write_patched(offsetof(Elf64_Ehdr, e_phnum), &(Elf64_Half){ 0 }, 2);
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ENOEXEC);
}

GUEST_TEST(exec, elf_interpreter)
{
	const char *image = contents("exe");
	const char *loader = memmem(image, LSTAT("exe").st_size, "/lib64/ld-", 10);

	EXPECT(loader);
	write_patched(loader - image, "./loader", sizeof("./loader"));
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ENOENT);
	copy_file("big", "loader", 0755);
	EXPECT_ERRNO(exec("patched", ARGS("zero")), ELIBBAD);
	copy_file(loader, "loader", 0755);
	expect_arrival("patched", absolute("patched"), "yes");
}

/* A syscall may change only rax, rcx and r11, and compilers count on that. */
static void expect_registers_kept(const char *path, const void *argv, int error)
{
	const long before[] = { (long)path, (long)argv, 0, 0x1010, 0x0808, 0x0909 };
	register long rdi __asm__("rdi") = before[0], rsi __asm__("rsi") = before[1];
	register long rdx __asm__("rdx") = before[2], r10 __asm__("r10") = before[3];
	register long r8 __asm__("r8") = before[4], r9 __asm__("r9") = before[5];
	long result = SYS_execve;

	__asm__ volatile("syscall"
			 : "+a"(result), "+r"(rdi), "+r"(rsi), "+r"(rdx), "+r"(r10), "+r"(r8),
			   "+r"(r9)
			 :
			 : "rcx", "r11", "memory");
	const long after[] = { rdi, rsi, rdx, r10, r8, r9 };
	EXPECT_EQ(result, -error);
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		EXPECT_EQ(after[i], before[i]);
}

GUEST_TEST(exec, failure_changes_nothing)
{
	int fd = OPEN("file", O_RDONLY | O_CLOEXEC);

	expect_registers_kept("missing", ARGS("zero"), ENOENT);
	expect_registers_kept("exe", bad_address(), EFAULT);
	expect_registers_kept("exe", ARGS(repeated('a', MAX_ARGUMENT)), E2BIG);
	EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	EXPECT_STREQ(link_target("/proc/self/exe"), program_path("guest"));
}

static void *exec_probe(void *unused)
{
	exec("exe", ARGS("zero"));
	FAIL("exec failed");
}

static void keep_busy_while_a_thread_execs(void)
{
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, exec_probe, NULL), 0);
	while (exists("file"))
		;
}

GUEST_TEST(exec, from_a_second_thread)
{
	for (int round = 0; round < 10; round++) {
		const char *report = OUTPUT_OF(keep_busy_while_a_thread_execs());

		EXPECT_STREQ(field(report, "tid"), field(report, "pid"));
		EXPECT_STREQ(field(report, "exe"), absolute("exe"));
	}
}

/* Some rounds kill it between its taking the process's id and the end of its exec. */
GUEST_TEST(exec, killed_in_a_second_thread_leaves_nobody)
{
	for (int round = 0; round < 100; round++) {
		pid_t child = EXPECT_OK(fork());

		if (child == 0) {
			EXPECT_OK(dup2(OPEN("/dev/null", O_WRONLY), STDOUT_FILENO));
			keep_busy_while_a_thread_execs();
		}
		usleep((useconds_t)round * 20);
		EXPECT_OK(kill(child, SIGKILL));
		exit_code(child);
		EXPECT_ERRNO(kill(child, 0), ESRCH);
	}
}

static void *exec_probe_when_alone(void *first)
{
	EXPECT_EQ(pthread_join(*(pthread_t *)first, NULL), 0);
	/* The join returns just before the first thread lets go of its memory. */
	usleep(20000);
	return exec_probe(NULL);
}

static void leave_a_thread_to_exec(void)
{
	static pthread_t first;
	pthread_t thread;

	first = pthread_self();
	EXPECT_EQ(pthread_create(&thread, NULL, exec_probe_when_alone, &first), 0);
	SYS(exit, 0);
}

GUEST_TEST(exec, after_the_first_thread_has_exited)
{
	EXPECT_STREQ(field(OUTPUT_OF(leave_a_thread_to_exec()), "exe"), absolute("exe"));
}

GUEST_TEST(exec, posix_spawn)
{
	char *const *argv = (char *const *)ARGS("zero");
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, "dir");
	posix_spawn_file_actions_addopen(&actions, 1, "report", O_WRONLY | O_CREAT, 0644);
	EXPECT_EQ(posix_spawn(&child, "../missing", &actions, NULL, argv, environ), ENOENT);
	EXPECT_EQ(posix_spawn(&child, "../exe", &actions, NULL, argv, environ), 0);
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_EQ(parse_index(field(contents("dir/report"), "pid")), child);
}
