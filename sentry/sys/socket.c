/* Making, naming, connecting and shutting sockets. */
#include "sentry/sys/socket.h"

#include "net/datagram.h"
#include "net/name.h"
#include "net/stream.h"
#include "platform/channel.h"
#include "platform/procfs.h"
#include "platform/x86_64/stub_abi.h"
#include "sentry/handlers.h"

/* Closed connections count until a census. These extra ones take a fifth of the time at most. */
static void reclaim_sockets(void)
{
	static int64_t not_before;

	if (!sockets_are_scarce() || monotonic_ns() < not_before)
		return;

	int64_t start = monotonic_ns();

	task_census();
	not_before = start + 5 * (monotonic_ns() - start);
}

long sys_socket(struct task *task, const struct syscall *call)
{
	reclaim_sockets();

	int type = int_arg(call, 1);
	int fd = socket_open(&task->actor, int_arg(call, 0), type, int_arg(call, 2));

	return trap_install_fd(&task->tracee, fd, -1, type & SOCK_CLOEXEC, NULL);
}

/* The last step of a call that must close a descriptor in the guest before it fails. */
static long closed_for_emfile(struct tracee *tracee, long result)
{
	return -EMFILE;
}

static long closed_for_efault(struct tracee *tracee, long result)
{
	return -EFAULT;
}

static long take_back(struct tracee *tracee, int fd, trap_step *then)
{
	return trap_substitute(tracee, SYSCALL(close, fd), TRAP_PROMPT, then);
}

struct pairing {
	int second_end;
	int numbers[2];
};

static void drop_pairing(void *state)
{
	struct pairing *pairing = state;

	close_fd(&pairing->second_end);
	free(pairing);
}

static long second_installed(struct tracee *tracee, long fd)
{
	struct pairing *pairing = tracee->waiter.state;

	if (fd < 0)
		return take_back(tracee, pairing->numbers[0], closed_for_emfile);
	pairing->numbers[1] = (int)fd;
	return task_write(task_of(tracee), tracee->call.arg[3], pairing->numbers,
			  sizeof(pairing->numbers));
}

static long first_installed(struct tracee *tracee, long fd)
{
	struct pairing *pairing = tracee->waiter.state;

	if (fd < 0)
		return fd;
	pairing->numbers[0] = (int)fd;
	return trap_install_fd(tracee, take_fd(&pairing->second_end), -1,
			       int_arg(&tracee->call, 1) & SOCK_CLOEXEC, second_installed);
}

long sys_socketpair(struct task *task, const struct syscall *call)
{
	int type = int_arg(call, 1);
	int ends[2] = { -1, -1 };

	reclaim_sockets();

	/* A bad address is best found before the guest has descriptors that it cannot learn of. */
	int err = task_write(task, call->arg[3], ends, sizeof(ends));
	if (err == 0)
		err = socket_open_pair(&task->actor, int_arg(call, 0), type, int_arg(call, 2),
				       ends);
	if (err < 0)
		return err;

	struct pairing *pairing = xcalloc(1, sizeof(*pairing));

	pairing->second_end = ends[1];
	waiter_keep(&task->tracee.waiter, pairing, drop_pairing);
	return trap_install_fd(&task->tracee, ends[0], -1, type & SOCK_CLOEXEC, first_installed);
}

static bool needs_renewal(const struct socket *socket)
{
	return socket->state == SOCKET_SPENT && !socket->mailbox.closed &&
	       (socket_is_tcp(socket) || socket->routed);
}

/* The call's socket, once everything that guests did to other sockets has had its effect. */
static int current_socket(struct task *task, struct socket **out)
{
	wire_catch_up();
	return task_socket(task, out);
}

long sys_bind(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	struct address address;
	int err = current_socket(task, &socket);

	if (err == 0)
		err = task_read_address(task, call->arg[1], int_arg(call, 2), &address);
	if (err < 0)
		return err;
	if (socket_is_tcp(socket) && needs_renewal(socket))
		return task_renew_socket(task, socket);
	audit_socket("bind", socket->type, &address);
	return name_bind(socket, &task->actor, &address);
}

long sys_listen(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	int err = current_socket(task, &socket);

	if (err < 0)
		return err;
	if (!socket_is_stream(socket))
		return -EOPNOTSUPP;
	if (needs_renewal(socket))
		return task_renew_socket(task, socket);
	return stream_listen(socket, &task->actor, int_arg(call, 1));
}

static long padded(struct tracee *tracee, long size)
{
	struct task *task = task_of(tracee);
	struct socket *socket = tracee->waiter.state;

	stream_padded(socket, MAX(size, 0));
	if (task_socket_nonblocking(task))
		return -EINPROGRESS;
	return stream_await(socket, &task->actor, false);
}

static long pad(struct task *task, struct socket *socket, int size)
{
	struct syscall send = SYSCALL(sendto, task->tracee.call.arg[0], STUB_SCRATCH, size,
				      MSG_DONTWAIT | MSG_NOSIGNAL);

	task_keep_socket(task, socket);
	return trap_substitute(&task->tracee, send, TRAP_PROMPT, padded);
}

long sys_connect(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	struct address address;
	int result = current_socket(task, &socket);

	if (result == 0)
		result = task_read_address(task, call->arg[1], int_arg(call, 2), &address);
	if (result < 0)
		return result;
	if (needs_renewal(socket) && !socket->stream.unreported)
		return task_renew_socket(task, socket);
	audit_socket("connect", socket->type, &address);
	if (!socket_is_stream(socket))
		return datagram_connect(socket, &task->actor, &address);

	/* Finding out takes a read of /proc, and few Unix connections need to know. */
	bool nonblocking = !socket_is_tcp(socket) || task_socket_nonblocking(task);

	result = stream_connect(socket, &task->actor, &address, nonblocking);
	if (result == -EAGAIN && !task_socket_nonblocking(task))
		result = stream_connect(socket, &task->actor, &address, false);
	return result > 0 ? pad(task, socket, result) : result;
}

struct accepting {
	struct socket *listener;
	int flags, fd;
};

static void drop_accepting(void *state)
{
	struct accepting *accepting = state;

	socket_put(accepting->listener);
	free(accepting);
}

static long accept_done(struct tracee *tracee, long result)
{
	const struct accepting *accepting = tracee->waiter.state;

	return accepting->fd;
}

/* The descriptor that the guest's recvmsg() brought in, or -EMFILE if it had no room for it. */
static int received_descriptor(struct task *task)
{
	struct scratch_message message;
	struct control_part part;
	int fd;

	if (task_read(task, trap_scratch(&task->tracee), &message, sizeof(message)) < 0)
		return -EFAULT;

	struct control_reader reader = {
		.data = message.control,
		.length = MIN(message.header.control_length, sizeof(message.control)),
	};

	while (control_next(&reader, &part) > 0) {
		if (part.type == SCM_RIGHTS && part.size == sizeof(fd)) {
			memcpy(&fd, part.data, sizeof(fd));
			return fd < 0 ? -EBADF : fd;
		}
	}
	return -EMFILE;
}

static long connection_received(struct tracee *tracee, long result)
{
	struct task *task = task_of(tracee);
	struct accepting *accepting = tracee->waiter.state;
	const struct syscall *call = &tracee->call;
	autosocket struct socket *server = NULL;
	int flags = accepting->flags & SOCK_NONBLOCK;

	/* The listener has been shut down. */
	if (result == 0 || result == -ECONNRESET)
		return -EINVAL;
	if (result < 0)
		return result;

	int fd = received_descriptor(task);
	if (fd >= 0 && socket_of_fd(&task->actor, fd, &server) < 0)
		fd = -ECONNABORTED;

	bool flags_differ = stream_accepted(accepting->listener, server, &task->actor, flags);

	if (!server)
		return fd;
	if (call->arg[1] && task_write_address(task, call->arg[1], call->arg[2], &server->peer) < 0)
		return take_back(tracee, fd, closed_for_efault);
	if (!flags_differ)
		return fd;
	accepting->fd = fd;
	return trap_substitute(tracee, SYSCALL(fcntl, fd, F_SETFL, flags), TRAP_PROMPT,
			       accept_done);
}

static long receive_connection(struct tracee *tracee, long unused)
{
	const struct accepting *accepting = tracee->waiter.state;
	guest_addr scratch = trap_scratch(tracee);
	struct scratch_message message = {
		.header.iov = SCRATCH_FIELD(scratch, iov),
		.header.iov_count = 1,
		.header.control = SCRATCH_FIELD(scratch, control),
		.header.control_length = sizeof(message.control),
		.iov = { SCRATCH_FIELD(scratch, word), 1 },
	};

	return substitute_message(task_of(tracee), __NR_recvmsg, &message,
				  accepting->flags & SOCK_CLOEXEC ? MSG_CMSG_CLOEXEC : 0,
				  connection_received);
}

/* A table of descriptors has room while its highest number is free. */
static bool may_lack_a_descriptor(const struct task *task)
{
	struct rlimit limit;
	struct stat st;

	if (prlimit(task->tracee.tid, RLIMIT_NOFILE, NULL, &limit) < 0)
		return false;

	int highest = (int)MIN(limit.rlim_cur, INT_MAX) - 1;

	if (highest == channel_guest_fd())
		highest--;
	return highest < 0 || procfs_stat_fd(task->tracee.tid, highest, &st) == 0;
}

static long room_tried(struct tracee *tracee, long fd)
{
	return fd < 0 ? fd : take_back(tracee, (int)fd, receive_connection);
}

static long accept_with(struct task *task, int flags)
{
	autosocket struct socket *listener = NULL;

	if (flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC))
		return -EINVAL;

	int err = task_socket(task, &listener);
	if (err < 0)
		return err;
	if (!socket_is_stream(listener))
		return -EOPNOTSUPP;
	if (listener->state != SOCKET_LISTENING)
		return -EINVAL;

	struct tracee *tracee = &task->tracee;
	struct accepting *accepting = xcalloc(1, sizeof(*accepting));

	*accepting = (struct accepting){ .listener = take_ptr(&listener), .flags = flags };
	waiter_keep(&tracee->waiter, accepting, drop_accepting);
	if (!may_lack_a_descriptor(task))
		return receive_connection(tracee, 0);
	/* recvmsg() would throw away a connection that it has no number for. */
	return trap_substitute(tracee, SYSCALL(dup, tracee->call.arg[0]), TRAP_PROMPT, room_tried);
}

long sys_accept(struct task *task, const struct syscall *call)
{
	return accept_with(task, 0);
}

long sys_accept4(struct task *task, const struct syscall *call)
{
	return accept_with(task, int_arg(call, 3));
}

long sys_shutdown(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	int how = int_arg(call, 1);
	int err = task_socket(task, &socket);

	if (err < 0)
		return err;
	if (how < SHUT_RD || how > SHUT_RDWR)
		return -EINVAL;
	if (socket->routed)
		return datagram_shutdown(socket, how);
	if (socket->state != SOCKET_CONNECTED)
		return stream_shutdown(socket, how);
	socket->stream.writes_fail |= how != SHUT_RD;
	return trap_continue(&task->tracee, TRAP_PROMPT);
}

long sys_getsockname(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	int err = task_socket(task, &socket);

	if (err < 0)
		return err;
	/* A write may be on its way that gives the socket its name. */
	if (socket->routed && !socket->named)
		wire_catch_up();
	return task_write_address(task, call->arg[1], call->arg[2], &socket->local);
}

long sys_getpeername(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	int err = task_socket(task, &socket);

	if (err < 0)
		return err;
	if (socket->state != SOCKET_CONNECTED && socket->family != AF_NETLINK)
		return -ENOTCONN;
	return task_write_address(task, call->arg[1], call->arg[2], &socket->peer);
}
