#include "tools/runsbx/pty.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "tools/runsbx/signals.h"

int pty_open(struct pty *pty)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	autoclose int master = check(open("/dev/ptmx", flags | O_NONBLOCK));

	if (master < 0)
		return master;
	if (unlockpt(master) < 0)
		return last_error();

	int slave = check(ioctl(master, TIOCGPTPEER, flags));
	if (slave < 0)
		return slave;
	*pty = (struct pty){ .master = take_fd(&master), .slave = slave };
	return 0;
}

void pty_close(struct pty *pty)
{
	close_fd(&pty->master);
	close_fd(&pty->slave);
}

void pty_copy_size(const struct pty *pty, int fd)
{
	struct winsize size;

	if (ioctl(fd, TIOCGWINSZ, &size) == 0)
		(void)ioctl(pty->master, TIOCSWINSZ, &size);
}

bool pty_has_signal_key(const struct pty *pty, int key, const char *keys, size_t count)
{
	struct termios mode;

	return tcgetattr(pty->master, &mode) == 0 && (mode.c_lflag & ISIG) &&
	       mode.c_cc[key] != _POSIX_VDISABLE && memchr(keys, mode.c_cc[key], count);
}

/* A set of signals from /proc/PID/status, or all of them if it is not there. */
static uint64_t signal_set(const char *status, const char *label)
{
	const char *field = strstr(status, label);

	return field ? strtoull(field + strlen(label), NULL, 16) : UINT64_MAX;
}

bool pty_drops_suspend(const struct pty *pty)
{
	char path[32], status[8192];
	pid_t leader;

	if (ioctl(pty->master, TIOCGSID, &leader) < 0 || tcgetpgrp(pty->master) != leader)
		return false;
	if (format_into(path, sizeof(path), "/proc/%d/status", leader) < 0 ||
	    read_small_file(AT_FDCWD, path, status, sizeof(status)) < 0)
		return false;

	/* A shell at its prompt ignores the signal, and a pager handles it. */
	uint64_t handled = signal_set(status, "\nSigIgn:") | signal_set(status, "\nSigCgt:");
	return !(handled & signal_bit(SIGTSTP));
}
