#include "platform/channel.h"

#include "platform/trap_internal.h"

#include <fcntl.h>
#include <sys/socket.h>

union one_fd {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

struct receipt {
	struct msghdr message;
	union one_fd control;
};

static int sentry_end = -1, guest_end = -1, guest_fd = -1;

/* All guests read one queue, so one descriptor is in it at a time. The first is the reader. */
static struct list readers;

static trap_step *on_delivered;

int channel_open(int guest_number)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	sentry_end = ends[0];
	guest_end = ends[1];
	guest_fd = guest_number;
	shutdown(sentry_end, SHUT_RD);
	return guest_end;
}

int channel_guest_fd(void)
{
	return guest_fd;
}

bool channel_is(const struct stat *st)
{
	struct stat own;

	return guest_end >= 0 && fstat(guest_end, &own) == 0 && own.st_dev == st->st_dev &&
	       own.st_ino == st->st_ino;
}

void channel_send(int fd)
{
	union one_fd control = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	/* If this fails, the guest finds nothing to receive. */
	sendmsg(sentry_end, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void channel_discard(void)
{
	recv(guest_end, NULL, 0, MSG_DONTWAIT);
}

static long closed_spare(struct tracee *tracee, long result)
{
	return on_delivered(tracee, tracee->delivery.fd_number);
}

static long moved(struct tracee *tracee, long result)
{
	if (result < 0)
		tracee->delivery.fd_number = (int)result;
	return trap_substitute(tracee, SYSCALL(close, tracee->action.call.arg[0]), TRAP_PROMPT,
			       closed_spare);
}

static long received(struct tracee *tracee, long result)
{
	const struct trap_action *delivery = &tracee->delivery;
	struct receipt receipt;
	int number;

	if (result < 0 || guest_read(tracee->tid, tracee->scratch, &receipt, sizeof(receipt)) < 0)
		return on_delivered(tracee, -ENFILE);
	if (receipt.message.msg_controllen < CMSG_LEN(sizeof(number)))
		return on_delivered(tracee, -EMFILE);
	memcpy(&number, CMSG_DATA(&receipt.control.header), sizeof(number));
	/* It came from guest memory, and must not read as one of the sentry's own codes. */
	if (number < 0)
		return on_delivered(tracee, -EBADF);
	if (delivery->fd_number < 0 || delivery->fd_number == number)
		return on_delivered(tracee, number);
	return trap_substitute(tracee,
			       SYSCALL(dup3, (uint64_t)number, (uint64_t)delivery->fd_number,
				       (uint64_t)delivery->fd_flags),
			       TRAP_PROMPT, moved);
}

long channel_deliver(struct tracee *tracee, trap_step *done)
{
	guest_addr scratch = trap_scratch(tracee);
	struct receipt receipt = {
		.message.msg_control = (void *)(scratch + offsetof(struct receipt, control)),
		.message.msg_controllen = sizeof(receipt.control),
	};
	uint64_t flags = MSG_DONTWAIT | (tracee->delivery.fd_flags ? MSG_CMSG_CLOEXEC : 0);

	on_delivered = done;
	if (!scratch || guest_write(tracee->tid, scratch, &receipt, sizeof(receipt)) < 0)
		return done(tracee, -ENOMEM);
	return trap_substitute(tracee, SYSCALL(recvmsg, (uint64_t)guest_fd, scratch, flags),
			       TRAP_PROMPT, received);
}

bool channel_admit(struct tracee *tracee)
{
	if (tracee->action.then != received)
		return true;
	bool first = list_empty(&readers);

	list_append(&readers, &tracee->delivery_link);
	if (first)
		channel_send(tracee->delivery.fd);
	return first;
}

void channel_leave(struct tracee *tracee)
{
	bool was_reader = readers.next == &tracee->delivery_link;

	list_remove(&tracee->delivery_link);
	if (!was_reader)
		return;
	channel_discard();

	struct tracee *next = list_first(&readers, struct tracee, delivery_link);
	if (next) {
		channel_send(next->delivery.fd);
		tracee_resume(next, 0);
	}
}

static long close_above(struct tracee *tracee, long result)
{
	struct syscall rest = tracee->call;

	if (result < 0 || (uint32_t)rest.arg[1] == (uint32_t)guest_fd)
		return result;
	rest.arg[0] = (uint64_t)guest_fd + 1;
	return trap_substitute(tracee, rest, TRAP_PROMPT, NULL);
}

static long close_around(struct tracee *tracee)
{
	struct syscall below = tracee->call;
	uint32_t first = (uint32_t)below.arg[0], last = (uint32_t)below.arg[1];

	if (first > (uint32_t)guest_fd || last < (uint32_t)guest_fd)
		return trap_continue(tracee, TRAP_PROMPT);
	if (first == (uint32_t)guest_fd)
		return close_above(tracee, 0);
	below.arg[1] = (uint64_t)guest_fd - 1;
	return trap_substitute(tracee, below, TRAP_PROMPT, close_above);
}

bool channel_guard(struct tracee *tracee, long *result)
{
	const struct syscall *call = &tracee->call;

	if (guest_fd < 0)
		return false;
	switch (call->nr) {
	case __NR_close_range:
		*result = close_around(tracee);
		return true;
	case __NR_close:
	case __NR_dup2:
	case __NR_dup3:
	case __NR_fcntl:
	case __NR_ioctl:
		*result = -EBADF;
		return (int)call->arg[channel_argument(call->nr)] == guest_fd;
	default:
		return false;
	}
}
