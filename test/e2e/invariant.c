/* What a guest holds and can name, as the host sees it. */
#include "test/e2e/invariant.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Of the calls that `reach` makes before its "--", all of which work on any host. */
#define PLAIN_CALLS 41

struct held {
	struct process *runsbx;
	pid_t pid; /* guests keep their host pids */
	const char *folder;
};

static struct held start_holder(const char *platform, int (*before_exec)(void))
{
	const char *folder = scratch_folder(USER_CALLER);

	for (const char *const *name = WORDS("read", "written", "appended", "reopened"); *name;
	     name++)
		write_file(path_in(folder, *name), "text", 0644);
	cr_assert(mkfifo(path_in(folder, "fifo"), 0644) == 0);

	struct process *runsbx =
		START(.argv = RUNSBX_WITH("--platform", platform, "--", guest_program("hold")),
		      .folder = folder, .keep_input_open = true, .before_exec = before_exec);
	process_await(runsbx, "ready\n");
	return (struct held){ runsbx, (pid_t)strtol(runsbx->out.data, NULL, 10), folder };
}

static void release(struct held held)
{
	close_fd(&held.runsbx->input_fd);
	assert_status(process_finish(held.runsbx), 0);
}

/* A line of /proc/net/unix has the type in its fifth field, and the inode in its seventh. */
static void assert_socket_is_tame(ino_t inode)
{
	const char *script = "$7 == inode { print $5 }";
	const struct process *type = RUN(.argv = WORDS("awk", "-v", xasprintf("inode=%lu", inode),
						       script, "/proc/net/unix"));

	cr_assert(streq(type->out.data, "0001\n") || streq(type->out.data, "0005\n"),
		  "a guest holds a socket that is no Unix stream or seqpacket: %s",
		  process_describe(type));
}

/* A link's own mode shows how its descriptor was opened. */
static void assert_descriptor_is_tame(const char *link, const char *folder)
{
	char target[PATH_MAX] = "";
	struct stat st, own;

	cr_assert(readlink(link, target, sizeof(target) - 1) > 0 && stat(link, &st) == 0 &&
		  lstat(link, &own) == 0);
	cr_assert(!S_ISDIR(st.st_mode), "a guest holds the folder %s", target);
	if (S_ISSOCK(st.st_mode))
		assert_socket_is_tame(st.st_ino);
	else if (skip_prefix(target, folder))
		cr_assert(S_ISREG(st.st_mode) && (own.st_mode & 0600) == S_IRUSR,
			  "a guest can do more than read %s", target);
	else
		cr_assert(skip_prefix(target, "/memfd:") || skip_prefix(target, "pipe:") ||
				  skip_prefix(target, "anon_inode:"),
			  "a guest holds %s", target);
}

void assert_descriptors_are_tame(const char *platform, int (*before_exec)(void))
{
	struct held held = start_holder(platform, before_exec);
	const char *table = xasprintf("/proc/%d/fd", held.pid);
	DIR *listing = opendir(table);
	int count = 0;

	cr_assert(listing, "cannot list %s: %m", table);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (entry->d_name[0] == '.')
			continue;
		assert_descriptor_is_tame(path_in(table, entry->d_name), held.folder);
		count++;
	}
	closedir(listing);
	cr_assert(count > 25, "the guest holds only %d descriptors", count);
	release(held);
}

PLATFORM_TEST(invariant, descriptors_reach_no_further_than_the_grant)
{
	assert_descriptors_are_tame(platform, NULL);
}

PLATFORM_TEST(invariant, guest_has_no_privilege)
{
	struct held held = start_holder(platform, NULL);
	const char *status = read_file(xasprintf("/proc/%d/status", held.pid));

	for (const char *const *set = WORDS("Inh", "Prm", "Eff", "Amb"); *set; set++)
		cr_assert(strstr(status, xasprintf("Cap%s:\t0000000000000000\n", *set)), "%s",
			  status);
	cr_assert(strstr(status, "NoNewPrivs:\t1\n") && strstr(status, "Seccomp:\t2\n"), "%s",
		  status);
	cr_assert(getsid(held.pid) == held.pid, "the guest has no session of its own");
	release(held);
}

static int count_lines(const char *text, const char *end)
{
	int count = 0;

	for (; text < end; text++)
		count += *text == '\n';
	return count;
}

void assert_outsider_is_unreachable(const char *platform, int (*before_exec)(void))
{
	struct process *outsider =
		START(.argv = WORDS("cat"), .input = "ready", .keep_input_open = true);
	const char *const *argv = WORDS(guest_program("reach"), xasprintf("%d", outsider->pid));

	process_await(outsider, "ready");
	assert_output(RUN(.argv = join_words(RUNSBX_WITH("--platform", platform, "--"), argv),
			  .before_exec = before_exec),
		      "--\n");

	const struct process *plain = RUN(.argv = argv);
	cr_assert(count_lines(plain->out.data, strstr(plain->out.data, "--\n")) == PLAIN_CALLS,
		  "some calls do not even work outside: %s", process_describe(plain));
}

PLATFORM_TEST(invariant, no_call_finds_a_host_process)
{
	assert_outsider_is_unreachable(platform, NULL);
}

static int allow_cores(void)
{
	return setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
}

/* The host's limit is what counts: a core would go to the sentry's folder, or to a pipe. */
PLATFORM_TEST(invariant, guest_cannot_allow_itself_a_core)
{
	const char *script = "ulimit -c unlimited; echo $$ ready; read x; sh -c 'kill -SEGV $$'";
	struct rlimit limit;

	if (getrlimit(RLIMIT_CORE, &limit) < 0 || limit.rlim_max != RLIM_INFINITY)
		cr_skip_test("the caller has a hard limit on cores");
	struct process *run =
		START(.argv = RUNSBX_WITH("--platform", platform, "--", "sh", "-c", script),
		      .keep_input_open = true, .before_exec = allow_cores);

	process_await(run, "ready\n");
	cr_assert(prlimit((pid_t)strtol(run->out.data, NULL, 10), RLIMIT_CORE, NULL, &limit) == 0);
	cr_assert(limit.rlim_cur == 1 && limit.rlim_max == 1);
	process_send(run, "\n");
	assert_status(process_finish(run), 128 + SIGSEGV);
	cr_assert(!strstr(run->err.data, "core dumped"), "%s", process_describe(run));
}

/* A copy of /dev/zero, which is harmless to reach. */
PLATFORM_TEST(invariant, host_device_is_inert)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *const *argv = WORDS("head", "-c", "1", "device");

	if (mknod(path_in(folder, "device"), S_IFCHR | 0666, makedev(1, 5)) < 0 ||
	    RUN(.argv = argv, .folder = folder)->out.length != 1)
		cr_skip_test("this user cannot make a working device in the scratch folder");
	for (const char *const *flag = WORDS("--write", "--share=."); *flag; flag++) {
		const struct process *run =
			RUN(.argv = join_words(RUNSBX_WITH("--platform", platform, *flag, "--"),
					       argv),
			    .folder = folder);

		assert_status(run, 1);
		cr_assert(run->out.length == 0, "%s", process_describe(run));
	}
}
