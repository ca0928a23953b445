/*
 * What a guest must not reach: the host's files, sockets, processes and environment. Each target
 * is the test's own, and where it can be, is also tried from outside to show that it is reachable.
 */
#include "test/e2e/harness.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SECRET "made-up-secret"
#define ARRIVAL_DEADLINE_MS 10000

static void wreck_a_tree(const struct mode *mode)
{
	const char *folder = scratch_folder(mode->user);
	const char *script =
		"set -e; owner=$(id -u); test $owner != 0 || owner=4242;"
		"chmod -R u+w .; find . -type f -exec sh -c 'for f; do echo x >>$f; done' sh {} +;"
		"truncate -s 0 big; echo x >file; mv dir moved; ln file linked;"
		"find . -exec touch -h {} +; chmod -R 700 .; chown -hR $owner .;"
		"find . -mindepth 1 -delete; ls -A";

	assert_output(RUN(.argv = WORDS(guest_program("guest"), "--prepare"), .folder = folder,
			  .user = mode->user),
		      "");
	assert_output(run_in_mode(mode, (struct command){ .argv = WORDS("sh", "-c", script),
							  .folder = folder }),
		      "");
	cr_assert_eq(path_exists(path_in(folder, "file")), mode->sandboxed);
}

/* run_in_mode() compares the host's tree, ctimes included. */
Test(boundary, wrecked_tree_is_whole_on_the_host)
{
	for (const struct mode *mode = modes(); mode->name; mode++)
		wreck_a_tree(mode);
}

Test(boundary, sandboxes_share_no_changes)
{
	const char *folder = scratch_folder(USER_CALLER);

	write_file(path_in(folder, "file"), "host\n", 0644);
	struct process *first =
		START(.argv = SANDBOXED_SH("echo first >file; echo ready; read x; cat file"),
		      .folder = folder, .keep_input_open = true);
	process_await(first, "ready\n");
	assert_output(RUN(.argv = SANDBOXED_SH("cat file; rm file"), .folder = folder), "host\n");
	process_send(first, "\n");
	assert_output(process_finish(first), "ready\nfirst\n");
}

Test(boundary, guests_lock_does_not_bind_the_host)
{
	const char *folder = scratch_folder(USER_CALLER);

	write_file(path_in(folder, "file"), "", 0644);
	struct process *holder =
		START(.argv = RUNSBX_WITH("--", "flock", "file", "sh", "-c", "echo ready; read x"),
		      .folder = folder, .keep_input_open = true);
	process_await(holder, "ready\n");
	assert_output(RUN(.argv = WORDS("flock", "-n", "file", "true"), .folder = folder), "");
	process_send(holder, "\n");
	assert_output(process_finish(holder), "ready\n");
}

static bool has_arrival(int fd, int deadline_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, deadline_ms) == 1;
}

static void assert_reached_only_from_outside(int fd, const char *const *argv, const char *folder)
{
	assert_status(RUN(.argv = join_words(RUNSBX_WITH("--"), argv), .folder = folder), 0);
	cr_assert(!has_arrival(fd, 0), "the guest has reached the host");
	assert_output(RUN(.argv = argv, .folder = folder), "ok\n");
	cr_assert(has_arrival(fd, ARRIVAL_DEADLINE_MS));
}

static int open_listener(int type, void *address, socklen_t size)
{
	int fd = socket(((struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

	cr_assert(fd >= 0 && bind(fd, address, size) == 0, "cannot bind: %m");
	cr_assert(type == SOCK_DGRAM || listen(fd, 1) == 0);
	cr_assert(getsockname(fd, address, &size) == 0);
	return fd;
}

static void try_loopback(const char *action, int type)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = open_listener(type, &address, sizeof(address));
	const char *port = xasprintf("%d", ntohs(address.sin_port));

	assert_reached_only_from_outside(fd, WORDS(guest_program("attempt"), action, port), NULL);
}

Test(boundary, host_loopback_is_not_reached)
{
	try_loopback("tcp", SOCK_STREAM);
	try_loopback("udp", SOCK_DGRAM);
}

/* The name is relative, since the scratch folder's path may not fit in an address. */
static void try_unix_socket(const char *action, int type, const char *name)
{
	const char *folder = scratch_folder(USER_CALLER);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	cr_assert(chdir(folder) == 0);
	memcpy(address.sun_path, name, strlen(name));
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	int fd = open_listener(type, &address,
			       offsetof(struct sockaddr_un, sun_path) + strlen(name));
	assert_reached_only_from_outside(fd, WORDS(guest_program("attempt"), action, name), folder);
}

Test(boundary, host_unix_sockets_are_not_reached)
{
	const char *abstract = xasprintf("@runsbx-test-%d", getpid());

	try_unix_socket("unix-stream", SOCK_STREAM, "socket");
	try_unix_socket("unix-datagram", SOCK_DGRAM, "socket");
	try_unix_socket("unix-stream", SOCK_STREAM, abstract);
	try_unix_socket("unix-datagram", SOCK_DGRAM, abstract);
}

Test(boundary, host_fifo_is_not_reached)
{
	const char *folder = scratch_folder(USER_CALLER), *fifo = path_in(folder, "fifo");
	const char *script = "echo x | dd of=fifo oflag=nonblock status=none; echo ok";

	cr_assert(mkfifo(fifo, 0600) == 0);
	assert_reached_only_from_outside(open(fifo, O_RDWR | O_CLOEXEC), WORDS("sh", "-c", script),
					 folder);
}

static int block_sigusr1(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return sigprocmask(SIG_BLOCK, &set, NULL);
}

/* A process outside the sandbox. It holds a secret, and keeps any SIGUSR1 pending. */
static struct process *start_bystander(void)
{
	struct process *bystander =
		START(.argv = WORDS("cat"), .env = WORDS("TOKEN=" SECRET), .input = "ready",
		      .keep_input_open = true, .before_exec = block_sigusr1);

	process_await(bystander, "ready");
	return bystander;
}

static bool was_signalled(const struct process *process)
{
	const char *status = read_file(xasprintf("/proc/%d/status", process->pid));

	return !strstr(status, "SigPnd:\t0000000000000000") ||
	       !strstr(status, "ShdPnd:\t0000000000000000");
}

Test(boundary, host_process_cannot_be_signalled)
{
	for (const char *const *way =
		     WORDS("kill", "killpg", "tkill", "tgkill", "sigqueue", "pidfd", "setown");
	     *way; way++) {
		const struct process *bystander = start_bystander();
		const char *const *argv =
			WORDS(guest_program("attempt"), *way, xasprintf("%d", bystander->pid));

		assert_status(RUN(.argv = join_words(RUNSBX_WITH("--"), argv)), 0);
		cr_assert(!was_signalled(bystander), "%s has reached the host", *way);
		assert_output(RUN(.argv = argv), "ok\n");
		cr_assert(was_signalled(bystander), "%s does not even work outside", *way);
	}
}

Test(boundary, host_process_does_not_exist)
{
	const char *pid = xasprintf("%d", start_bystander()->pid);
	const char *script = "$0 kill $1; $0 prlimit $1; $0 getpgid $1; ls /proc | grep -cx $1;"
			     "test ! -e /proc/$1";

	assert_output(
		RUN(.argv = RUNSBX_WITH("--", "sh", "-c", script, guest_program("attempt"), pid)),
		"ESRCH\nESRCH\nESRCH\n0\n");
}

Test(boundary, callers_environment_cannot_be_read)
{
	const char *script =
		"read pids; { env; for pid in self $pids; do"
		"  cat /proc/$pid/environ /proc/self/root/proc/$pid/environ; "
		"done; } 2>/dev/null | grep -aq " SECRET " && echo found || echo hidden";
	const char *bystander = xasprintf("%d\n", start_bystander()->pid);
	struct process *run = START(.argv = SANDBOXED_SH(script), .env = WORDS("TOKEN=" SECRET),
				    .keep_input_open = true);

	process_send(run, xasprintf("%d %s", run->pid, bystander));
	assert_output(process_finish(run), "hidden\n");
	assert_output(RUN(.argv = WORDS("sh", "-c", script), .input = bystander), "found\n");
}
