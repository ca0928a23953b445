#include "platform/zygote.h"

#include "platform/channel.h"
#include "platform/loop.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* More than Linux takes of arguments and environment. Only the pages in use cost memory. */
#define ORDER_SIZE (8u << 20)
#define KEPT_ORDER_BYTES (16u << 10)

/* The zygote's number for its end of the socket. */
#define ORDERS_FD 0

/* Shared with the zygote, at one address. The descriptors come over the socket. */
struct order {
	struct spawn_request request;
	size_t attached;
	/* The kernel stores this before the child can be reported. */
	_Atomic pid_t child;
	enum spawn_step step;
	int error;
	_Alignas(char *) char strings[];
};

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SPAWN_MAX_FDS * sizeof(int))];
};

static struct order *order;
static size_t order_length;
static int zygote_end = -1;
static pid_t zygote;
static zygote_done *on_done;

/* In the zygote. */

static int become_command(void *stub)
{
	order->error = spawn_exec(&order->request, *(const int *)stub, &order->step);
	return 1;
}

/* Returns the count of descriptors. */
static int receive_order(int fds[SPAWN_MAX_FDS])
{
	union fd_space space;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = sizeof(space),
	};

	if (TEMP_FAILURE_RETRY(recvmsg(ORDERS_FD, &message, MSG_CMSG_CLOEXEC)) <= 0)
		return -EPIPE;
	if (message.msg_controllen < CMSG_LEN(0))
		return 0;

	const size_t size = space.header.cmsg_len - CMSG_LEN(0);
	memcpy(fds, space.bytes + CMSG_LEN(0), size);
	return (int)(size / sizeof(int));
}

static int fork_command(const int *fds, size_t count, int stub)
{
	static _Alignas(16) char stack[64 << 10];
	struct spawn_request *request = &order->request;
	const int terminal = request->terminal;

	if (count != order->attached)
		return -EMFILE;
	for (size_t i = 0; i < count; i++) {
		if (request->fds[i].source == terminal)
			request->terminal = fds[i];
		request->fds[i].source = fds[i];
	}
	return check(clone(become_command, stack + sizeof(stack),
			   CLONE_VM | CLONE_VFORK | CLONE_PARENT | CLONE_PARENT_SETTID | SIGCHLD,
			   &stub, &order->child));
}

static void close_all_but(int stub, int channel)
{
	const int kept[] = { ORDERS_FD, MIN(stub, channel), MAX(stub, channel) };
	unsigned int next = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (kept[i] < 0)
			continue;
		if ((unsigned int)kept[i] > next)
			close_range(next, (unsigned int)kept[i] - 1, 0);
		next = (unsigned int)kept[i] + 1;
	}
	close_range(next, ~0U, 0);
}

static void serve_orders(int stub)
{
	int fds[SPAWN_MAX_FDS], count;

	close_all_but(stub, channel_guest_fd());
	while ((count = receive_order(fds)) >= 0) {
		const int err = fork_command(fds, (size_t)count, stub);

		for (int i = 0; i < count; i++)
			close(fds[i]);
		/* Only a child that was never born cannot speak for itself. */
		if (err < 0 && write(ORDERS_FD, &err, sizeof(err)) < 0)
			return;
	}
}

/* In the sentry. */

static void finish(pid_t result)
{
	const enum spawn_step step = order->step;
	zygote_done *done = take_ptr(&on_done);

	order->child = 0;
	/* Gives back what a long command line took. */
	if (order_length > KEPT_ORDER_BYTES)
		(void)madvise(order, ORDER_SIZE, MADV_REMOVE);
	if (done)
		done(result, step);
}

static void on_refusal(struct watch *watch, uint32_t events)
{
	int err;

	if (recv(watch->fd, &err, sizeof(err), MSG_DONTWAIT) == sizeof(err))
		finish(err < 0 ? err : -EIO);
	else
		watch_stop(watch);
}

static struct watch orders = { .fd = -1, .ready = on_refusal };

int zygote_prepare(struct spawn_request *request)
{
	int ends[2];

	order = mmap(NULL, ORDER_SIZE, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (order == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	orders.fd = ends[0];
	zygote_end = ends[1];
	request->fds[request->fd_count++] = (struct spawn_fd){ zygote_end, ORDERS_FD };
	request->terminal = -1;
	request->stay = serve_orders;
	return 0;
}

int zygote_start(pid_t pid)
{
	zygote = pid;
	close_fd(&zygote_end);
	ptrace(PTRACE_CONT, pid, NULL, NULL);
	return watch_start(&orders, EPOLLIN);
}

static void *reserve(size_t size)
{
	char *start = (char *)order + order_length;

	if (size > ORDER_SIZE - order_length)
		return NULL;
	order_length += size;
	return start;
}

static const char *const *copy_words(const char *const *words)
{
	size_t count = 0;

	while (words[count])
		count++;
	order_length = ALIGN_UP(order_length, sizeof(char *));

	const char **copies = reserve((count + 1) * sizeof(*copies));
	if (!copies)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		const size_t size = strlen(words[i]) + 1;
		char *copy = reserve(size);

		if (!copy)
			return NULL;
		copies[i] = memcpy(copy, words[i], size);
	}
	copies[count] = NULL;
	return copies;
}

static int send_order(void)
{
	const size_t size = order->attached * sizeof(int);
	union fd_space space = { .header = { CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message = {
		.msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = size ? CMSG_SPACE(size) : 0,
	};

	for (size_t i = 0; i < order->attached; i++)
		memcpy(space.bytes + CMSG_LEN(i * sizeof(int)), &order->request.fds[i].source,
		       sizeof(int));
	return sendmsg(orders.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? last_error() : 0;
}

/* The zygote holds the channel at the guests' number already. */
static int add_channel(struct spawn_request *request)
{
	const int number = channel_guest_fd();

	if (number < 0)
		return 0;
	if (spawn_uses_number(request, number))
		return -EBUSY;
	request->fds[request->fd_count++] = (struct spawn_fd){ number, number };
	return 0;
}

int zygote_spawn(const struct spawn_request *request, zygote_done *done)
{
	if (!zygote)
		return -ESRCH;
	order_length = sizeof(*order);
	order->request = *request;
	order->request.argv = copy_words(request->argv);
	order->request.envp = copy_words(request->envp);
	order->attached = request->fd_count;
	order->step = SPAWN_FORK;
	order->error = -ECHILD;

	int err =
		order->request.argv && order->request.envp ? add_channel(&order->request) : -E2BIG;
	if (err == 0)
		err = send_order();
	if (err == 0)
		on_done = done;
	return err;
}

bool zygote_is_used(void)
{
	return order != NULL;
}

bool zygote_owns(pid_t tid)
{
	return tid > 0 && order && (tid == zygote || tid == order->child);
}

void zygote_report(pid_t tid, int status)
{
	if (WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_EXEC && tid != zygote) {
		finish(tid);
	} else if (WIFSTOPPED(status)) {
		/* No signal is delivered: only the host can have sent it. */
		ptrace(PTRACE_CONT, tid, NULL, NULL);
	} else if (tid != zygote) {
		finish(order->error);
	} else {
		zygote = 0;
		if (!order->child)
			finish(-ESRCH);
	}
}

void zygote_kill(void)
{
	if (!order)
		return;
	if (zygote)
		kill(zygote, SIGKILL);
	if (order->child)
		kill(order->child, SIGKILL);
	order = NULL;
	zygote = 0;
	watch_stop(&orders);
}
