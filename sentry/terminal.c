#include "sentry/terminal.h"

#include "fs/pty.h"

#include <sys/ioctl.h>

/* The open succeeds even if the terminal turned out to be another session's. */
static long return_fd(struct tracee *tracee, long result)
{
	return *(const long *)tracee->waiter.state;
}

static long acquire(struct tracee *tracee, long fd)
{
	if (fd < 0)
		return fd;
	waiter_keep(&tracee->waiter, xmemdup(&fd, sizeof(fd)), free);
	return trap_substitute(tracee, SYSCALL(ioctl, (uint64_t)fd, TIOCSCTTY, 0), TRAP_PROMPT,
			       return_fd);
}

long terminal_install_fd(struct task *task, int fd, int flags)
{
	bool acquires = fd >= 0 && pty_open_acquires(&task->actor, fd, flags);

	return trap_install_fd(&task->tracee, fd, -1, flags, acquires ? acquire : NULL);
}
