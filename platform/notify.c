#include "platform/notify.h"

#include "platform/trap_internal.h"
#include "platform/zygote.h"

#include <limits.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

static struct watch listener = { .fd = -1 };
static bool replies_can_be_lost;

/* What the loop last saw of the listener may be out of date, and a receive would then block. */
static bool received_out_of_turn;

bool notify_active(void)
{
	return listener.fd >= 0;
}

/* ENOENT is normal in all of these: the thread has been killed. */
static void respond(struct seccomp_notif_resp response)
{
	ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void notify_reply(const struct tracee *tracee, long result)
{
	respond((struct seccomp_notif_resp){ .id = tracee->notification, .val = result });
}

void notify_continue(const struct tracee *tracee)
{
	respond((struct seccomp_notif_resp){ .id = tracee->notification,
					     .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

int notify_add_fd(const struct tracee *tracee, const struct trap_action *action, bool reply)
{
	struct seccomp_notif_addfd request = {
		.id = tracee->notification,
		.flags = (reply ? SECCOMP_ADDFD_FLAG_SEND : 0) |
			 (action->fd_number >= 0 ? SECCOMP_ADDFD_FLAG_SETFD : 0),
		.srcfd = (uint32_t)action->fd,
		.newfd = (uint32_t)MAX(action->fd_number, 0),
		.newfd_flags = (uint32_t)action->fd_flags,
	};

	return check(ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
}

/*
 * A thread waits interruptibly until it first wakes and finds its notification received. Before
 * Linux 6.18, a signal in that time makes it drop an answer that is already there. A request that
 * the thread itself must turn down gets it past that point, with no other effect.
 */
int notify_secure_reply(const struct tracee *tracee)
{
	const struct trap_action impossible = { .fd = listener.fd, .fd_number = INT_MAX };

	if (!replies_can_be_lost)
		return 0;
	int err = notify_add_fd(tracee, &impossible, false);
	return err == -ENOENT || err == -ESRCH ? -EINTR : 0;
}

bool notify_can_lose_replies(const char *release)
{
	char *end;
	long major = strtol(release, &end, 10);
	long minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;

	return major < 6 || (major == 6 && minor < 18);
}

static void answer_substitute(struct tracee *tracee, const struct syscall *call)
{
	if (!syscall_equal(call, &tracee->action.call)) {
		tracee_kill(tracee);
	} else if (tracee->delivering) {
		int number = notify_add_fd(tracee, &tracee->delivery, true);

		if (number < 0)
			notify_reply(tracee, number);
	} else {
		notify_continue(tracee);
	}
}

/* Returns the tracee that has made `call`. A call from anyone else is answered here. */
static struct tracee *receive(struct syscall *call, guest_addr *site)
{
	struct seccomp_notif request = { 0 };

	if (ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return NULL;

	struct tracee *tracee = tracee_find((pid_t)request.pid);

	if (!tracee && zygote_owns((pid_t)request.pid)) {
		respond((struct seccomp_notif_resp){ .id = request.id,
						     .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
		return NULL;
	}
	if (!tracee) {
		respond((struct seccomp_notif_resp){ .id = request.id, .error = -ENOSYS });
		return NULL;
	}
	call->nr = request.data.nr;
	memcpy(call->arg, request.data.args, sizeof(call->arg));
	*site = request.data.instruction_pointer;
	tracee->notification = request.id;
	return tracee;
}

int notify_fd(void)
{
	return listener.fd;
}

bool notify_receive_from(struct tracee *tracee, struct syscall *call)
{
	guest_addr site;
	struct tracee *caller = receive(call, &site);

	received_out_of_turn = true;
	/* All others are frozen. */
	if (caller && caller != tracee)
		tracee_kill(caller);
	return caller == tracee;
}

static void on_notification(struct watch *watch, uint32_t events)
{
	struct syscall call;
	guest_addr site;
	struct tracee *tracee = received_out_of_turn ? NULL : receive(&call, &site);

	received_out_of_turn = false;
	if (!tracee)
		return;
	if (tracee->state == TRACEE_IN_SUBSTITUTE) {
		answer_substitute(tracee, &call);
	} else if (tracee->state == TRACEE_RUNNING) {
		tracee->state = TRACEE_NOTIFIED;
		tracee->call_site = site;
		trap_serve(tracee, &call);
	} else {
		tracee_kill(tracee);
	}
}

void notify_start(int fd)
{
	struct utsname host;

	replies_can_be_lost = uname(&host) < 0 || notify_can_lose_replies(host.release);
	/* Before Linux 6.6 this fails, and calls are merely slower. */
	ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	listener.fd = fd;
	listener.ready = on_notification;
	watch_start_direct(&listener);
}
