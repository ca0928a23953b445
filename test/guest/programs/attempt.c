/*
 * attempt ACTION [TARGET]: makes one call and prints "ok" or the errno's name. Tests aim it at
 * a listener or a process of their own, from inside and from outside the boundary.
 */
#include "platform/util.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

static long send_to(int type, const void *address, socklen_t size)
{
	autoclose int fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);

	if (fd < 0)
		return -1;
	return type == SOCK_STREAM ? connect(fd, address, size)
				   : sendto(fd, "x", 1, 0, address, size);
}

static long send_to_loopback(int type, const char *port)
{
	const struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)parse_index(port)),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};

	return send_to(type, &address, sizeof(address));
}

/* A leading @ makes the name abstract. */
static long send_to_name(int type, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = format_into(address.sun_path, sizeof(address.sun_path), "%s", name);

	if (length < 0)
		fatal("the socket name is too long");
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	return send_to(type, &address,
		       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}

static long signal_by_pidfd(pid_t pid)
{
	long pidfd = syscall(SYS_pidfd_open, pid, 0);

	return pidfd < 0 ? -1 : syscall(SYS_pidfd_send_signal, pidfd, SIGUSR1, NULL, 0);
}

/* Makes the kernel send the signal, on behalf of a pipe that becomes readable. */
static long signal_by_owner(pid_t pid)
{
	int fds[2];

	if (pipe(fds) < 0 || fcntl(fds[0], F_SETOWN, pid) < 0 ||
	    fcntl(fds[0], F_SETSIG, SIGUSR1) < 0 || fcntl(fds[0], F_SETFL, O_ASYNC) < 0)
		return -1;
	return write(fds[1], "x", 1);
}

static long reach_process(const char *action, pid_t pid)
{
	struct rlimit limit;

	/* Anything lower would name a group, or every process. */
	if (pid <= 1)
		fatal("%s needs a process id", action);
	if (streq(action, "kill"))
		return kill(pid, SIGUSR1);
	if (streq(action, "killpg"))
		return kill(-pid, SIGUSR1);
	if (streq(action, "tkill"))
		return syscall(SYS_tkill, pid, SIGUSR1);
	if (streq(action, "tgkill"))
		return tgkill(pid, pid, SIGUSR1);
	if (streq(action, "sigqueue"))
		return sigqueue(pid, SIGUSR1, (union sigval){ 0 });
	if (streq(action, "pidfd"))
		return signal_by_pidfd(pid);
	if (streq(action, "setown"))
		return signal_by_owner(pid);
	if (streq(action, "prlimit"))
		return prlimit(pid, RLIMIT_NOFILE, NULL, &limit);
	if (streq(action, "getpgid"))
		return getpgid(pid);
	fatal("no such action: %s", action);
}

static long reach(const char *action, const char *target)
{
	if (streq(action, "tcp"))
		return send_to_loopback(SOCK_STREAM, target);
	if (streq(action, "udp"))
		return send_to_loopback(SOCK_DGRAM, target);
	if (streq(action, "unix-stream"))
		return send_to_name(SOCK_STREAM, target);
	if (streq(action, "unix-datagram"))
		return send_to_name(SOCK_DGRAM, target);
	return reach_process(action, parse_index(target));
}

static long clone_namespace(void)
{
	long child = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, 0L);

	if (child == 0)
		_exit(0);
	return child < 0 ? -1 : waitpid((pid_t)child, NULL, 0);
}

/* Left to the kernel, setns and clone3 would fail here with EBADF and EINVAL. */
static long use_feature(const char *action)
{
	if (streq(action, "unshare"))
		return unshare(CLONE_NEWUSER);
	if (streq(action, "clone-namespace"))
		return clone_namespace();
	if (streq(action, "setns"))
		return setns(-1, 0);
	if (streq(action, "pidfd_getfd"))
		return syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, getpid(), 0), 1, 0);
	if (streq(action, "kcmp"))
		return syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0L, 0L);
	if (streq(action, "clone3"))
		return syscall(SYS_clone3, NULL, 0L);
	fatal("no such action: %s", action);
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		fatal("usage: attempt ACTION [TARGET]");
	long result = argc == 2 ? use_feature(argv[1]) : reach(argv[1], argv[2]);
	puts(result < 0 ? strerrorname_np(errno) : "ok");
	return 0;
}
