#include "tools/runsbx/signals.h"

static const struct timespec no_wait;

static sigset_t set_of(uint64_t bits)
{
	sigset_t set;

	sigemptyset(&set);
	for (int signal = 1; signal < NSIG; signal++) {
		if (bits & signal_bit(signal))
			sigaddset(&set, signal);
	}
	return set;
}

static void set_default(int signal)
{
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
}

int signals_capture(struct signals *signals)
{
	sigset_t diverted = set_of(~signal_bit(WAKE_SIGNAL)), blocked;

	*signals = (struct signals){
		.fd = check(signalfd(-1, &diverted, SFD_CLOEXEC | SFD_NONBLOCK)),
	};
	if (signals->fd < 0)
		return signals->fd;
	sigprocmask(SIG_SETMASK, &diverted, &blocked);
	for (int signal = 1; signal < NSIG; signal++) {
		struct sigaction action;

		if (sigismember(&blocked, signal) == 1)
			signals->blocked |= signal_bit(signal);
		if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			signals->ignored |= signal_bit(signal);
	}
	/* Otherwise the kernel reaps the sentry, and its pid may be another's when it is killed. */
	if (signals->ignored & signal_bit(SIGCHLD))
		set_default(SIGCHLD);
	return 0;
}

void signals_release(struct signals *signals)
{
	/* A failed write raises these two, and has been accounted for as an error. */
	sigset_t blocked = set_of(signals->blocked | signal_bit(SIGPIPE) | signal_bit(SIGXFSZ));
	struct signalfd_siginfo stale;

	while (signals_next(signals, &stale))
		continue;
	close_fd(&signals->fd);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

bool signals_next(const struct signals *signals, struct signalfd_siginfo *info)
{
	return read(signals->fd, info, sizeof(*info)) == sizeof(*info);
}

bool signals_is_default(const struct signals *signals, int signal)
{
	return !((signals->ignored | signals->blocked) & signal_bit(signal));
}

static void deliver(int signal)
{
	sigset_t set = set_of(signal_bit(signal)), before;

	(void)raise(signal);
	sigprocmask(SIG_UNBLOCK, &set, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void signals_stop_self(int signal)
{
	sigset_t resumed = set_of(signal_bit(SIGCONT));

	deliver(signal);
	/* The return says as much, so the signal need not be seen again. */
	(void)sigtimedwait(&resumed, NULL, &no_wait);
}

void signals_die_of(int signal)
{
	set_default(signal);
	deliver(signal);
}
