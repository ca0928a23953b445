/* The folders of processes and threads in /proc. */
#include "test/guest/proc.h"

#include "platform/alias.h"

#include <elf.h>
#include <grp.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static bool lists(const char *folder, pid_t id)
{
	return strstr(xasprintf(" %s ", listing(folder)), xasprintf(" %d ", id));
}

static char state_of(pid_t pid)
{
	return strrchr(contents(proc_path(pid, "stat")), ')')[2];
}

static void await_state(pid_t pid, char state)
{
	for (int tries = 0; state_of(pid) != state; tries++) {
		if (tries == 5000)
			FAIL("the state is %c, not %c", state_of(pid), state);
		usleep(1000);
	}
}

struct idle_thread {
	pthread_t handle;
	pid_t tid;
	const char *self, *thread_self;
	struct event started;
};

static void *idle(void *argument)
{
	struct idle_thread *thread = argument;

	thread->tid = gettid();
	thread->self = link_target("/proc/self");
	thread->thread_self = link_target("/proc/thread-self");
	event_post(thread->started);
	event_wait(event_new());
	return NULL;
}

static struct idle_thread *idle_thread(void)
{
	struct idle_thread *thread = xcalloc(1, sizeof(*thread));

	thread->started = event_new();
	EXPECT_EQ(pthread_create(&thread->handle, NULL, idle, thread), 0);
	event_wait(thread->started);
	return thread;
}

GUEST_TEST(proc, self_is_the_caller)
{
	const struct idle_thread *thread = idle_thread();

	EXPECT_STREQ(link_target("/proc/self"), xasprintf("%d", getpid()));
	EXPECT_STREQ(thread->self, xasprintf("%d", getpid()));
	EXPECT_STREQ(thread->thread_self, xasprintf("%d/task/%d", getpid(), thread->tid));
	EXPECT(same_file(LSTAT("/proc/self/."), LSTAT(proc_path(getpid(), "."))));
	EXPECT(!same_file(LSTAT("/proc/self/stat"), LSTAT("/proc/self/statm")));
	EXPECT(same_file(LSTAT("/proc/self/.."), LSTAT("/proc")));
}

GUEST_TEST(proc, threads)
{
	EXPECT_EQ(LSTAT("/proc/self/task").st_nlink, 3);

	pid_t child = idle_child(NULL), tid = idle_thread()->tid;

	EXPECT_EQ(LSTAT("/proc/self/task").st_nlink, 4);
	EXPECT(lists("/proc/self/task", getpid()) && lists("/proc/self/task", tid));
	EXPECT(!lists("/proc", tid));
	EXPECT_STREQ(status_value(tid, "Tgid"), xasprintf("%d", getpid()));
	EXPECT_STREQ(status_value(tid, "Pid"), xasprintf("%d", tid));
	EXPECT(!exists(xasprintf("/proc/self/task/%d", child)));
}

GUEST_TEST(proc, only_canonical_numbers)
{
	EXPECT(!exists(xasprintf("/proc/0%d", getpid())));
	EXPECT(!exists(xasprintf("/proc/%lld", getpid() + (1LL << 32))));
	EXPECT(!exists("/proc/0"));
	EXPECT(!exists("/proc/self/fd/01"));
}

GUEST_TEST(proc, life_of_a_child)
{
	pid_t child = idle_child(NULL);
	int folder = OPEN(proc_path(child, ""), O_RDONLY | O_DIRECTORY);
	siginfo_t info;

	EXPECT(lists("/proc", child));
	EXPECT_EQ(state_of(getpid()), 'R');
	await_state(child, 'S');
	EXPECT_OK(kill(child, SIGSTOP));
	EXPECT_OK(waitid(P_PID, child, &info, WSTOPPED));
	await_state(child, 'T');
	EXPECT_STREQ(status_value(child, "State"), "T (stopped)");

	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	EXPECT(lists("/proc", child));
	EXPECT_EQ(state_of(child), 'Z');
	EXPECT_EQ(LSTAT(proc_path(child, "")).st_uid, geteuid());
	EXPECT_STREQ(contents(proc_path(child, "cmdline")), "");
	EXPECT_STREQ(link_target(proc_path(child, "exe")), "ENOENT");

	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
	EXPECT(!lists("/proc", child) && !exists(proc_path(child, "")));
	EXPECT_EQ(openat(folder, "stat", O_RDONLY), -1);
}

GUEST_TEST(proc, children)
{
	const char *path = "/proc/thread-self/children";

	if (!exists(path))
		SKIP("the kernel does not list children");
	EXPECT_STREQ(contents(path), "");

	pid_t child = idle_child(NULL);

	EXPECT_STREQ(contents(path), xasprintf("%d ", child));
}

GUEST_TEST(proc, nothing_of_other_processes, .sandbox_only = true)
{
	for (char *rest = xstrdup(listing("/proc")), *name; (name = strsep(&rest, " "));)
		if (parse_index(name) >= 0)
			EXPECT_EQ(parse_index(name), getpid());
	EXPECT(!exists("/proc/1"));
	EXPECT(!exists(proc_path(getppid(), "")));
	EXPECT(!exists(xasprintf("/proc/self/task/%d", getppid())));
	EXPECT(strstr(contents("/proc/loadavg"), xasprintf(" 1/1 %d\n", getpid())));
}

static void take_awkward_name(void)
{
	EXPECT_OK(prctl(PR_SET_NAME, "a) R 1 (b\n"));
}

GUEST_TEST(proc, stat)
{
	pid_t child = idle_child(take_awkward_name);

	await_state(child, 'S');

	const char *expected =
		xasprintf("%d (a) R 1 (b\n) S %d %d %d ", child, getpid(), getpgrp(), getsid(0));
	const char *rest = skip_prefix(contents(proc_path(child, "stat")), expected);
	int field = 7;

	EXPECT(rest);
	for (; *rest; rest++)
		field += *rest == ' ';
	EXPECT(field >= 52);
	EXPECT_STREQ(status_value(child, "Name"), "a) R 1 (b\\n");
}

GUEST_TEST(proc, own_stat_is_fresh_after_a_rewind)
{
	int fd = OPEN("/proc/self/stat", O_RDONLY);

	if (getpid() >= HOST_PID_LIMIT)
		SKIP("a process whose id is translated gets a snapshot");
	EXPECT(!strstr(fd_contents(fd), "(renamed)"));
	EXPECT_OK(prctl(PR_SET_NAME, "renamed"));
	EXPECT(strstr(fd_contents(fd), "(renamed) R "));
}

GUEST_TEST(proc, status)
{
	uid_t uid = getuid();

	umask(027);
	EXPECT_STREQ(status_value(getpid(), "Umask"), "0027");
	EXPECT_STREQ(status_value(getpid(), "PPid"), xasprintf("%d", getppid()));
	EXPECT_STREQ(status_value(getpid(), "TracerPid"), "0");
	EXPECT_STREQ(status_value(getpid(), "State"), "R (running)");
	EXPECT_STREQ(status_value(getpid(), "Threads"), "1");
	EXPECT_STREQ(status_value(getpid(), "Uid"),
		     xasprintf("%u\t%u\t%u\t%u", uid, uid, uid, uid));
	EXPECT(strstr(status_value(getpid(), "VmRSS"), " kB"));
}

GUEST_TEST(proc, status_follows_ids, .needs_root = true)
{
	const gid_t groups[] = { STAFF, STAFF + 1 };

	EXPECT(!streq(status_value(getpid(), "CapEff"), "0000000000000000"));
	EXPECT_OK(setgroups(2, groups));
	EXPECT_OK(setresgid(1, 2, 3));
	EXPECT_OK(setresuid(ALICE, BOB, ALICE));
	EXPECT_STREQ(status_value(getpid(), "Uid"), "4101\t4102\t4101\t4102");
	EXPECT_STREQ(status_value(getpid(), "Gid"), "1\t2\t3\t2");
	EXPECT_STREQ(status_value(getpid(), "Groups"), "4201 4202 ");
	EXPECT_STREQ(status_value(getpid(), "CapEff"), "0000000000000000");
	EXPECT_EQ(LSTAT("/proc/self/").st_uid, BOB);
}

static void become_bob(void)
{
	become(BOB, BOB);
	EXPECT_OK(prctl(PR_SET_DUMPABLE, 1));
}

GUEST_TEST(proc, other_users_are_private, .needs_root = true)
{
	static const char *const files[] = { "environ", "auxv", "maps", "mem", "fdinfo/0" };
	static const char *const links[] = { "exe", "cwd", "root", "fd/0" };
	pid_t bob = idle_child(become_bob);

	EXPECT_EQ(LSTAT(proc_path(bob, "environ")).st_uid, BOB);
	become(ALICE, ALICE);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		EXPECT_ERRNO(open(proc_path(bob, files[i]), O_RDONLY), EACCES);
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		EXPECT_STREQ(link_target(proc_path(bob, links[i])), "EACCES");
		EXPECT_ERRNO(open(proc_path(bob, links[i]), O_PATH), EACCES);
	}
	EXPECT_STREQ(listing(proc_path(bob, "fd")), "EACCES");
	EXPECT_ERRNO(open(proc_path(bob, "oom_score_adj"), O_WRONLY), EACCES);
	EXPECT_STREQ(status_value(bob, "Uid"), "4102\t4102\t4102\t4102");
	EXPECT(bytes_of(proc_path(bob, "cmdline")).length > 0);
}

GUEST_TEST(proc, undumpable_is_private_but_sees_itself, .unprivileged = true)
{
	EXPECT_OK(prctl(PR_SET_DUMPABLE, 0));

	pid_t child = idle_child(NULL);

	EXPECT_STREQ(link_target(proc_path(child, "cwd")), "EACCES");
	EXPECT_STREQ(contents(proc_path(child, "maps")), "EACCES");
	EXPECT_EQ(LSTAT("/proc/self/status").st_uid, 0);
	EXPECT(lists("/proc/self/fd", OPEN("file", O_RDONLY)));
	EXPECT_STREQ(link_target("/proc/self/exe"), program_path("guest"));
}

static void enter_dir(void)
{
	EXPECT_OK(chdir("dir"));
}

GUEST_TEST(proc, cwd_and_root)
{
	pid_t child = idle_child(enter_dir);

	EXPECT_STREQ(link_target(proc_path(child, "cwd")), absolute("dir"));
	EXPECT_OK(rename("dir", "moved"));
	EXPECT_STREQ(link_target(proc_path(child, "cwd")), absolute("moved"));
	EXPECT_STREQ(contents(proc_path(child, "cwd/inner")), "inner");
	EXPECT_STREQ(link_target(proc_path(child, "root")), "/");
	EXPECT_STREQ(contents(xasprintf("/proc/self/root%s", absolute("file"))), FILE_TEXT);
}

/* Runs `argv` on pipes, and returns once it has echoed a line. */
static pid_t start_echoing(const char *const *argv, const char *const *envp)
{
	struct event input = event_new(), output = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_OK(dup2(input.fds[0], STDIN_FILENO));
		EXPECT_OK(dup2(output.fds[1], STDOUT_FILENO));
		EXPECT_OK(execve(argv[0], (char *const *)argv, (char *const *)envp));
	}
	close(output.fds[1]);
	put_text(input.fds[1], "\n");
	event_wait(output);
	return child;
}

#define EXPECT_BYTES(path, literal)                                          \
	do {                                                                 \
		struct buf bytes_ = bytes_of(path);                          \
		EXPECT_EQ(bytes_.length, sizeof(literal));                   \
		EXPECT_EQ(memcmp(bytes_.data, literal, sizeof(literal)), 0); \
	} while (0)

GUEST_TEST(proc, exe_outlives_its_name)
{
	copy_file("/bin/cat", "cat", 0755);

	struct stat st = LSTAT("cat");
	pid_t child = start_echoing((const char *[]){ "./cat", "-", NULL },
				    (const char *[]){ "A=1", "B=", NULL });

	EXPECT_BYTES(proc_path(child, "cmdline"), "./cat\0-");
	EXPECT_BYTES(proc_path(child, "environ"), "A=1\0B=");
	EXPECT_STREQ(contents(proc_path(child, "comm")), "cat\n");
	EXPECT_STREQ(link_target(proc_path(child, "exe")), absolute("cat"));
	EXPECT_OK(unlink("cat"));
	EXPECT_STREQ(link_target(proc_path(child, "exe")), absolute("cat (deleted)"));
	EXPECT(same_file(FSTAT(OPEN(proc_path(child, "exe"), O_RDONLY)), st));
}

GUEST_TEST(proc, cmdline_of_a_script)
{
	put_file("echoes", "#!/bin/sh -e\nread -r x; echo; read -r x\n", 0755);

	pid_t child = start_echoing((const char *[]){ "./echoes", "", "last", NULL },
				    (const char *[]){ NULL });

	EXPECT_BYTES(proc_path(child, "cmdline"), "/bin/sh\0-e\0./echoes\0\0last");
	EXPECT_STREQ(contents(proc_path(child, "environ")), "");
}

GUEST_TEST(proc, process_title)
{
	struct buf before = bytes_of("/proc/self/cmdline");
	char *title = program_invocation_name;

	title[0] = '!';
	EXPECT_EQ(bytes_of("/proc/self/cmdline").data[0], '!');
	if (environ[0] != title + before.length || strlen(environ[0]) < 3)
		SKIP("there is no environment to overwrite");
	memset(title, 't', before.length + 2);
	title[before.length + 2] = '\0';
	EXPECT_STREQ(contents("/proc/self/cmdline"), repeated('t', before.length + 2));
	EXPECT_EQ(bytes_of("/proc/self/cmdline").length, before.length + 3);
}

GUEST_TEST(proc, auxv)
{
	struct buf bytes = bytes_of("/proc/self/auxv");
	const Elf64_auxv_t *entry = (const void *)bytes.data;
	int checked = 0;

	for (; entry->a_type != AT_NULL; entry++) {
		if (entry->a_type != AT_ENTRY && entry->a_type != AT_PHDR &&
		    entry->a_type != AT_BASE)
			continue;
		EXPECT_EQ(entry->a_un.a_val, getauxval(entry->a_type));
		checked++;
	}
	EXPECT_EQ(checked, 3);
	EXPECT_EQ((const char *)(entry + 1) - bytes.data, bytes.length);
}

GUEST_TEST(proc, limits)
{
	EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, 200 }));
	EXPECT_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));

	const char *limits = contents("/proc/self/limits");

	EXPECT_STREQ(line_after(limits, "Max open files            "),
		     "100                  200                  files     ");
	EXPECT_STREQ(line_after(limits, "Max core file size        "),
		     "0                    0                    bytes     ");
}

GUEST_TEST(proc, naming_another_thread)
{
	const struct idle_thread *thread = idle_thread();
	char name[16];

	EXPECT_EQ(pthread_setname_np(thread->handle, "a-longer-name"), 0);
	EXPECT_EQ(pthread_setname_np(thread->handle, "worker"), 0);
	EXPECT_EQ(pthread_getname_np(thread->handle, name, sizeof(name)), 0);
	EXPECT_STREQ(name, "worker");
	EXPECT_STREQ(status_value(thread->tid, "Name"), "worker");
	EXPECT(strstr(contents(proc_path(thread->tid, "stat")), " (worker) "));
	EXPECT_STREQ(contents("/proc/self/comm"), "guest\n");
}

GUEST_TEST(proc, the_last_name_wins)
{
	put_file("/proc/self/comm", "written", 0);
	EXPECT_STREQ(contents("/proc/self/comm"), "written\n");
	EXPECT_OK(prctl(PR_SET_NAME, "called"));
	EXPECT_STREQ(contents("/proc/self/comm"), "called\n");
}

GUEST_TEST(proc, settings_are_kept_and_inherited)
{
	int filter = OPEN("/proc/self/coredump_filter", O_RDWR);

	EXPECT_EQ(strlen(fd_contents(filter)), 9);
	EXPECT_OK(lseek(filter, 0, SEEK_SET));
	put_text(filter, "0x37");
	put_file("/proc/self/oom_score_adj", "1000\n", 0);

	pid_t child = idle_child(NULL);

	EXPECT_STREQ(contents("/proc/self/coredump_filter"), "00000037\n");
	EXPECT_STREQ(contents(proc_path(child, "coredump_filter")), "00000037\n");
	EXPECT_STREQ(contents(proc_path(child, "oom_score_adj")), "1000\n");
}
