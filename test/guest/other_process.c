/* Calls that reach into another process of the sandbox. */
#include "test/guest/guest.h"

#include <poll.h>
#include <sys/uio.h>

static char text[] = "abcdefgh";

static pid_t waiting_child(struct event go)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		event_wait(go);
		_exit(!streq(text, "aXYZefgh"));
	}
	return child;
}

GUEST_TEST(other_process, memory_is_gathered_and_scattered)
{
	struct event go = event_new();
	pid_t child = waiting_child(go);
	char head[3] = "", tail[5] = "", patch[] = "XYZ";
	const struct iovec local[] = { { head, 2 }, { NULL, 0 }, { tail, 4 } };
	const struct iovec remote[] = { { text + 5, 3 }, { text, 3 } };

	EXPECT_EQ(process_vm_readv(child, local, 3, remote, 2, 0), 6);
	EXPECT_STREQ(head, "fg");
	EXPECT_STREQ(tail, "habc");
	EXPECT_EQ(process_vm_writev(child, &(struct iovec){ patch, 3 }, 1,
				    &(struct iovec){ text + 1, 3 }, 1, 0),
		  3);
	event_post(go);
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(other_process, transfer_stops_at_a_fault)
{
	char copy[8];
	const struct iovec local = { copy, sizeof(copy) };
	const struct iovec remote[] = { { text, 2 }, { bad_address(), 2 } };

	EXPECT_EQ(process_vm_readv(getpid(), &local, 1, remote, 2, 0), 2);
	EXPECT_ERRNO(process_vm_readv(getpid(), &local, 1, remote + 1, 1, 0), EFAULT);
	EXPECT_ERRNO(process_vm_readv(getpid(), &local, 1, remote, 1, 1), EINVAL);
}

GUEST_TEST(other_process, pidfd_follows_a_child_to_its_end)
{
	pid_t child = waiting_child(event_new());
	struct pollfd ended = { .fd = (int)EXPECT_OK(SYS(pidfd_open, child, 0)), .events = POLLIN };

	EXPECT_EQ(fcntl(ended.fd, F_GETFD), FD_CLOEXEC);
	EXPECT_EQ(poll(&ended, 1, 0), 0);
	EXPECT_OK(SYS(pidfd_send_signal, ended.fd, SIGTERM, NULL, 0));
	EXPECT_EQ(poll(&ended, 1, -1), 1);
	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_OK(SYS(pidfd_open, child, 0));
	EXPECT_EQ(exit_code(child), 128 + SIGTERM);
	EXPECT_ERRNO(SYS(pidfd_open, child, 0), ESRCH);
}

GUEST_TEST(other_process, negative_id_names_nobody)
{
	char mask[128];

	EXPECT_ERRNO(SYS(sched_getaffinity, -1, sizeof(mask), mask), ESRCH);
	EXPECT_ERRNO(SYS(sched_getscheduler, -1), EINVAL);
	EXPECT_ERRNO(getpgid(-1), ESRCH);
}
