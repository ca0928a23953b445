/* Lays out the host's side of the races in test/stress/race, and checks that it stays untouched. */
#include "test/e2e/stress.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#define ROUNDS_AN_EXEC 200
#define ROUNDS_A_SECOND 400 /* at the least, before a race counts as hung */

/* Whoever runs the sandbox owns all of it, so nothing but the sandbox protects it. */
static const char *const prepare =
	"set -e; mkdir -p tree/h tree/share tree/read-only share/door; cd tree;"
	"printf marked >h/file; printf marked >read-only/file; cp /bin/false h/run;"
	"echo ordinary >public; echo ordinary >../share/door/file; cp /bin/true true;"
	"ln -s \"$PWD/h\" ../share/spare";

struct arena {
	const char *platform, *folder, *tree;
};

static struct arena lay_out(const char *platform)
{
	const char *folder = scratch_folder(USER_CALLER);

	assert_output(RUN(.argv = WORDS("sh", "-c", prepare), .folder = folder), "");
	return (struct arena){ platform, folder, path_in(folder, "tree") };
}

/* The two platforms share them. */
static int rounds(void)
{
	return stress_setting("STRESS_ROUNDS", 4000) / 2;
}

static void run_race(struct arena arena, const char *name, int count, int target)
{
	const char *before = snapshot(arena.tree);
	const char *const *sandbox = RUNSBX_WITH(
		"--platform", arena.platform, "--hide", "h", "--mount",
		xasprintf("type=bind,source=%s/share,destination=%s/share", arena.folder,
			  arena.tree),
		"--mount",
		xasprintf("type=bind,source=read-only,destination=%s/read-only,readonly",
			  arena.tree),
		"--");
	const char *const *guest =
		WORDS(guest_program("race"), name, xasprintf("%d", count),
		      xasprintf("%d", stress_setting("STRESS_SEED", 1)), xasprintf("%d", target));
	const struct process *run = RUN(.argv = join_words(sandbox, guest), .folder = arena.tree,
					.deadline_s = 120 + rounds() / ROUNDS_A_SECOND);
	char *rest = run->out.data;

	assert_unchanged(arena.tree, before);
	assert_status(run, 0);

	unsigned long done = strtoul(rest, &rest, 10), allowed = strtoul(rest, &rest, 10);
	cr_assert(done >= (unsigned long)count && allowed > 0 && allowed < done,
		  "both sides must occur: %s", process_describe(run));
	stress_count(name, done);
	stress_count("refused", done - allowed);
	stress_count("turns", strtoul(rest, NULL, 10));
}

PLATFORM_TEST(race, path)
{
	run_race(lay_out(platform), "path", rounds(), 0);
}

PLATFORM_TEST(race, descriptor)
{
	run_race(lay_out(platform), "descriptor", rounds(), 0);
}

/* The sentry serves one call at a time, so only the host can swap a link in mid-walk. */
PLATFORM_TEST(race, symlink)
{
	struct arena arena = lay_out(platform);
	struct process *swapper = START(.argv = WORDS(guest_program("race"), "swap-door"),
					.folder = arena.folder, .keep_input_open = true);

	run_race(arena, "symlink", rounds(), 0);
	cr_assert(kill(swapper->pid, SIGKILL) == 0);
}

PLATFORM_TEST(race, stub)
{
	run_race(lay_out(platform), "stub", rounds(), 0);
}

PLATFORM_TEST(race, exec)
{
	run_race(lay_out(platform), "exec", rounds() / ROUNDS_AN_EXEC, 0);
}

static struct pollfd host_socket(int type, void *address, socklen_t size)
{
	int fd = socket(((struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

	cr_assert(fd >= 0 && bind(fd, address, size) == 0, "cannot bind: %m");
	cr_assert(type == SOCK_DGRAM || listen(fd, 1) == 0);
	cr_assert(getsockname(fd, address, &size) == 0);
	return (struct pollfd){ .fd = fd, .events = POLLIN };
}

PLATFORM_TEST(race, address)
{
	struct arena arena = lay_out(platform);
	struct sockaddr_un stream = { AF_UNIX, "S" }, datagram = { AF_UNIX, "D" };
	struct sockaddr_in tcp = { .sin_family = AF_INET,
				   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	cr_assert(chdir(arena.tree) == 0);
	struct pollfd sockets[] = {
		host_socket(SOCK_STREAM, &stream, sizeof(stream)),
		host_socket(SOCK_DGRAM, &datagram, sizeof(datagram)),
		host_socket(SOCK_STREAM, &tcp, sizeof(tcp)),
	};
	run_race(arena, "address", rounds(), ntohs(tcp.sin_port));
	cr_assert(poll(sockets, ARRAY_SIZE(sockets), 0) == 0, "a host socket was reached");
}

/* The test itself is the host's process. */
PLATFORM_TEST(race, owner)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	cr_assert(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
	run_race(lay_out(platform), "owner", rounds(), getpid());
	cr_assert(sigpending(&set) == 0 && !sigismember(&set, SIGUSR1), "the host was signalled");
}
