/*
 * The calls are written to the thread's scratch memory, and a loop in the stub makes them. The loop
 * ends in a call that stops on every platform, and is skipped. So a run costs one stop, and one
 * more round trip for each call that the filter does not pass.
 */
#include "platform/puppet.h"

#include "platform/channel.h"
#include "platform/procfs.h"
#include "platform/trap_internal.h"
#include "platform/x86_64/stub_abi.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CALLS_PER_RUN 256
#define FDS_PER_MESSAGE 250

#define ORDERS (STUB_SCRATCH + PUPPET_DATA_SIZE)
#define MESSAGE (ORDERS + CALLS_PER_RUN * sizeof(struct stub_order))

/* A killed first thread is not reported while its process has others, so it is looked at. */
#define LOOK_PERIOD_MS 50
#define PATIENCE_NS (60 * NS_PER_SEC)

struct run {
	struct tracee *tracee;
	/* Those that the host has yet to ask about. */
	const struct syscall *calls, *end;
	/* What a notification is to be answered with, or NULL. */
	const struct trap_action *gift;
	struct tracee *child;
	int64_t deadline; /* for all of it, from its first wait on */
};

struct fd_message {
	struct msghdr header;
	struct iovec part;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_PER_MESSAGE * sizeof(int))];
};

guest_addr puppet_data(void)
{
	return STUB_SCRATCH;
}

/* The orders lie in guest memory, which a process outside may share. */
static bool expects(struct run *run, const struct syscall *call)
{
	while (run->calls < run->end && !syscall_equal(run->calls, call))
		run->calls++;
	if (run->calls < run->end)
		return true;
	tracee_kill(run->tracee);
	return false;
}

static void answer_notification(struct run *run)
{
	struct syscall call;

	if (!notify_receive_from(run->tracee, &call) || !expects(run, &call))
		return;
	if (!run->gift) {
		notify_continue(run->tracee);
		return;
	}

	const int number = notify_add_fd(run->tracee, run->gift, true);
	if (number < 0)
		notify_reply(run->tracee, number);
}

static bool has_died(pid_t tid)
{
	struct process_stat stat;

	return procfs_process_stat(tid, &stat) == 0 && stat.state == 'Z';
}

/* Returns the status of the next stop. A death is left for the loop, since callers hold tasks. */
static int await_stop(struct run *run)
{
	const pid_t tid = run->tracee->tid;
	struct pollfd slots[] = { { .fd = tracee_report_fd(), .events = POLLIN },
				  { .fd = notify_fd(), .events = POLLIN } };

	if (!run->deadline)
		run->deadline = monotonic_ns() + PATIENCE_NS;
	while (monotonic_ns() < run->deadline) {
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
		    (info.si_pid && info.si_code != CLD_TRAPPED))
			return -ESRCH;
		/* Without WEXITED this takes nothing but a stop. */
		if (info.si_pid &&
		    waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | __WALL) == 0 &&
		    info.si_pid)
			return W_STOPCODE(info.si_status);
		if (poll(slots, ARRAY_SIZE(slots), LOOK_PERIOD_MS) == 0 && has_died(tid))
			return -ESRCH;
		if (slots[0].revents)
			tracee_forget_report();
		if (slots[1].revents & POLLIN)
			answer_notification(run);
	}
	tracee_kill(run->tracee);
	return -ESRCH;
}

static int take_child(struct run *run)
{
	unsigned long tid;

	if (ptrace(PTRACE_GETEVENTMSG, run->tracee->tid, NULL, &tid) < 0)
		return last_error();
	trap_hooks->cloned(run->tracee, (pid_t)tid);
	run->child = tracee_find((pid_t)tid);
	witness_inherit(run->child, run->tracee);
	return 0;
}

/* Returns 1 at the end of the run, and 0 if the thread is to go on. */
static int handle_stop(struct run *run, int status)
{
	struct tracee *tracee = run->tracee;
	struct regs regs;

	switch (status >> 16) {
	case PTRACE_EVENT_SECCOMP:
		if (regs_load(tracee->tid, &regs) < 0)
			return -ESRCH;
		if (regs_instruction(&regs) == STUB_PUPPET_END)
			return 1;

		const struct syscall call = regs_call(&regs);
		return expects(run, &call) ? 0 : -ESRCH;
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_CLONE:
		return take_child(run);
	case 0:
		/* No mask holds this one back. Any other is a fault. */
		tracee->freeze.sigstop_deferred |= WSTOPSIG(status) == SIGSTOP;
		return WSTOPSIG(status) == SIGSTOP ? 0 : -EFAULT;
	default:
		return 0;
	}
}

static int point_at_orders(struct tracee *tracee, size_t count)
{
	const uint64_t all = ~0ULL;
	struct regs regs = tracee->freeze.regs;

	if (!tracee->freeze.held)
		return -EBUSY;
	if (!tracee->freeze.moved)
		ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all);
	tracee->freeze.moved = true;
	regs_start_puppet(&regs, ORDERS, count);
	return regs_store(tracee->tid, &regs);
}

static int give_orders(struct tracee *tracee, const struct syscall *calls, size_t count)
{
	struct stub_order orders[CALLS_PER_RUN];

	for (size_t i = 0; i < count; i++) {
		orders[i] = (struct stub_order){ .nr = (uint64_t)calls[i].nr };
		memcpy(orders[i].arg, calls[i].arg, sizeof(orders[i].arg));
	}

	const int err = guest_write(tracee->tid, ORDERS, orders, count * sizeof(*orders));
	return err < 0 ? err : point_at_orders(tracee, count);
}

static int take_results(pid_t tid, size_t count, long *results)
{
	struct stub_order orders[CALLS_PER_RUN];
	const int err = guest_read(tid, ORDERS, orders, count * sizeof(*orders));

	for (size_t i = 0; err == 0 && i < count; i++)
		results[i] = orders[i].result;
	return err;
}

static int perform(struct run *run, long *results)
{
	const size_t count = (size_t)(run->end - run->calls);
	const pid_t tid = run->tracee->tid;
	int err = give_orders(run->tracee, run->calls, count);

	while (err == 0) {
		ptrace(PTRACE_CONT, tid, NULL, NULL);
		err = await_stop(run);
		if (err >= 0)
			err = handle_stop(run, err);
	}
	return err < 0 ? err : take_results(tid, count, results);
}

static long perform_one(struct run *run, struct syscall call)
{
	long result = 0;

	run->calls = &call;
	run->end = &call + 1;

	const int err = perform(run, &result);
	run->calls = run->end = NULL;
	return err < 0 ? err : result;
}

long puppet_call(struct tracee *tracee, struct syscall call)
{
	return perform_one(&(struct run){ .tracee = tracee }, call);
}

int puppet_run(struct tracee *tracee, const struct syscall *calls, size_t count, long *results)
{
	int err = 0;

	for (size_t done = 0; err == 0 && done < count; done += CALLS_PER_RUN) {
		struct run run = { .tracee = tracee,
				   .calls = calls + done,
				   .end = calls + MIN(done + CALLS_PER_RUN, count) };

		err = perform(&run, results + done);
	}
	return err;
}

int puppet_run_all(struct tracee *tracee, const struct syscall *calls, size_t count)
{
	autofree long *results = xcalloc(count + 1, sizeof(*results));
	const int err = puppet_run(tracee, calls, count, results);

	for (size_t i = 0; err == 0 && i < count; i++) {
		if (results[i] < 0)
			return (int)results[i];
	}
	return err;
}

int puppet_rest(struct tracee *tracee)
{
	struct run run = { .tracee = tracee };
	int status = point_at_orders(tracee, 0);

	if (status < 0)
		return status;
	/* Only from this stop does the host deliver signals, and restart calls. */
	do {
		tracee_interrupt(tracee);
		ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
		status = await_stop(&run);
		tracee->freeze.sigstop_deferred |= status == W_STOPCODE(SIGSTOP);
	} while (status >= 0 && status >> 16 != PTRACE_EVENT_STOP);
	tracee->group_stopped = status >= 0 && WSTOPSIG(status) != SIGTRAP;
	return MIN(status, 0);
}

/* A message of one byte and room for `count` descriptors, as it is to lie at `base`. */
static struct fd_message message_at(uint64_t base, size_t count)
{
	struct fd_message message = {
		.header = { .msg_iov = (void *)(base + offsetof(struct fd_message, part)),
			    .msg_iovlen = 1,
			    .msg_control = (void *)(base + offsetof(struct fd_message, control)),
			    .msg_controllen = CMSG_SPACE(count * sizeof(int)) },
		.part = { (void *)(base + offsetof(struct fd_message, header.msg_name)), 1 },
	};
	const struct cmsghdr rights = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };

	memcpy(message.control, &rights, sizeof(rights));
	return message;
}

static int receive_from_channel(struct tracee *tracee, int fd, int flags)
{
	struct fd_message message = message_at(MESSAGE, 1);
	int number;
	long err = guest_write(tracee->tid, MESSAGE, &message, sizeof(message));

	if (err < 0)
		return (int)err;
	channel_send(fd);
	err = puppet_call(tracee, SYSCALL(recvmsg, (uint64_t)channel_guest_fd(), MESSAGE,
					  MSG_DONTWAIT | (flags ? MSG_CMSG_CLOEXEC : 0)));
	channel_discard();
	if (err >= 0)
		err = guest_read(tracee->tid, MESSAGE, &message, sizeof(message));
	if (err < 0)
		return (int)err;
	memcpy(&number, message.control + CMSG_LEN(0), sizeof(number));
	return message.header.msg_controllen < CMSG_LEN(sizeof(number)) ? -EMFILE : number;
}

int puppet_give_fd(struct tracee *tracee, int fd, int number, int flags)
{
	const struct trap_action gift = { .fd = fd,
					  .fd_number = number,
					  .fd_flags = flags & O_CLOEXEC };

	if (notify_active())
		return (int)perform_one(&(struct run){ .tracee = tracee, .gift = &gift },
					SYSCALL(ioctl, (uint64_t)-1, STUB_IOCTL));
	if (number == channel_guest_fd())
		return -EBUSY;

	const int got = receive_from_channel(tracee, fd, gift.fd_flags);
	if (got < 0 || number < 0 || got == number)
		return got;

	const struct syscall move[] = {
		SYSCALL(dup3, (uint64_t)got, (uint64_t)number, (uint64_t)gift.fd_flags),
		SYSCALL(close, (uint64_t)got),
	};
	const int err = puppet_run_all(tracee, move, ARRAY_SIZE(move));
	return err < 0 ? err : number;
}

/* Returns how many have come. Those that are missing found no room. */
static int take_some(struct tracee *tracee, int theirs, int ours, const int *numbers, size_t count,
		     int *fds)
{
	struct fd_message message = message_at(MESSAGE, count);

	memcpy(message.control + CMSG_LEN(0), numbers, count * sizeof(*numbers));

	long err = guest_write(tracee->tid, MESSAGE, &message, sizeof(message));
	if (err == 0)
		err = puppet_call(tracee,
				  SYSCALL(sendmsg, (uint64_t)theirs, MESSAGE, MSG_DONTWAIT));
	if (err < 0)
		return (int)err;
	message = message_at((uint64_t)&message, count);
	/* Exactly, or an odd count would leave room for one more. */
	message.header.msg_controllen = CMSG_LEN(count * sizeof(int));
	if (recvmsg(ours, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return last_error();

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
	const size_t size = rights ? rights->cmsg_len - CMSG_LEN(0) : 0;
	memcpy(fds, message.control + CMSG_LEN(0), size);
	return (int)(size / sizeof(int));
}

int puppet_take_fds(struct tracee *tracee, const int *numbers, size_t count, int *fds)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();

	autoclose int ours = ends[0];
	const int theirs = puppet_give_fd(tracee, ends[1], -1, O_CLOEXEC);
	int err = MIN(theirs, 0);
	size_t taken = 0;

	close(ends[1]);
	while (err == 0 && taken < count) {
		const size_t wanted = MIN(count - taken, FDS_PER_MESSAGE);
		const int got =
			take_some(tracee, theirs, ours, numbers + taken, wanted, fds + taken);

		taken += (size_t)MAX(got, 0);
		err = got < 0 ? got : (size_t)got < wanted ? -EMFILE : 0;
	}
	if (theirs >= 0)
		(void)puppet_call(tracee, SYSCALL(close, (uint64_t)theirs));
	while (err < 0 && taken > 0)
		close_fd(&fds[--taken]);
	return err;
}

struct tracee *puppet_clone(struct tracee *tracee, uint64_t flags, int *err)
{
	struct run run = { .tracee = tracee };
	const long result = perform_one(&run, SYSCALL(clone, flags));

	tracee->cloning_since = 0;
	*err = result < 0 ? (int)result : !run.child ? -ECHILD : 0;
	if (*err == 0)
		*err = MIN(await_stop(&(struct run){ .tracee = run.child }), 0);
	if (*err == 0)
		*err = freeze_adopt(run.child);
	return *err == 0 ? run.child : NULL;
}

int puppet_end(struct tracee *tracee, int status)
{
	const struct syscall leave = SYSCALL(exit_group, WEXITSTATUS(status));
	const uint64_t none = 0;
	const pid_t tid = tracee->tid;
	struct run run = { .tracee = tracee };
	int stop = give_orders(tracee, &leave, 1);

	if (stop < 0)
		return stop;
	if (WIFSIGNALED(status)) {
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(none), &none);
		kill(tid, WTERMSIG(status));
	}
	while (stop >= 0) {
		const bool is_wanted = WIFSIGNALED(status) && stop == W_STOPCODE(WTERMSIG(status));

		ptrace(PTRACE_CONT, tid, NULL, is_wanted ? (long)WTERMSIG(status) : 0L);
		stop = await_stop(&run);
	}
	return tracee_collect(tid) ? 0 : -ETIMEDOUT;
}
