/* Socket options and ioctls. */
#include "sentry/sys/socket.h"

#include "net/interface.h"
#include "sentry/handlers.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

long sys_setsockopt(struct task *task, const struct syscall *call)
{
	struct option_request request = { .level = int_arg(call, 1), .name = int_arg(call, 2) };
	autosocket struct socket *socket = NULL;
	int length = int_arg(call, 4);
	int result = task_socket(task, &socket);

	if (result < 0)
		return result;
	if (length < 0)
		return -EINVAL;
	request.length = MIN((size_t)length, sizeof(request.bytes));
	if (length > 0 && task_read(task, call->arg[3], request.bytes, request.length) < 0)
		return -EFAULT;

	result = options_set(socket, &task->actor, &request);
	if (result != OPTION_NATIVE)
		return result;
	if (request.name == int_arg(call, 2))
		return trap_continue(&task->tracee, TRAP_PROMPT);

	struct syscall renamed = *call;

	renamed.arg[2] = request.name;
	return trap_substitute(&task->tracee, renamed, TRAP_PROMPT, NULL);
}

long sys_getsockopt(struct task *task, const struct syscall *call)
{
	struct option_request request = { .level = int_arg(call, 1), .name = int_arg(call, 2) };
	autosocket struct socket *socket = NULL;
	int length = 0;
	int result = task_socket(task, &socket);

	if (result == 0)
		result = task_read(task, call->arg[4], &length, sizeof(length));
	if (result < 0)
		return result;
	if (length < 0)
		return -EINVAL;

	request.length = length;
	result = options_get(socket, &request);
	if (result == OPTION_NATIVE)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	if (result < 0)
		return result;
	if (request.level == SOL_SOCKET && request.name == SO_PEERCRED)
		request.cred.pid = pid_to_guest(request.cred.pid);

	length = (int)request.length;
	if (length > 0 && task_write(task, call->arg[3], request.bytes, length) < 0)
		return -EFAULT;
	return task_write(task, call->arg[4], &length, sizeof(length));
}

static long list_interfaces(struct task *task, guest_addr at)
{
	struct ifreq loopback = { .ifr_name = LOOPBACK_NAME };
	struct {
		int32_t length;
		guest_addr buffer;
	} list;

	if (task_read(task, at, &list, sizeof(list)) < 0)
		return -EFAULT;

	/* Without a buffer, the caller asks how large one should be. */
	bool fits = !list.buffer || list.length >= (int)sizeof(loopback);

	interface_ioctl(SIOCGIFADDR, &loopback);
	if (list.buffer && fits && task_write(task, list.buffer, &loopback, sizeof(loopback)) < 0)
		return -EFAULT;
	list.length = fits ? sizeof(loopback) : 0;
	return task_write(task, at, &list.length, sizeof(list.length));
}

static long describe_interface(struct task *task, unsigned int request, guest_addr at)
{
	struct ifreq ifreq;
	int err = task_read(task, at, &ifreq, sizeof(ifreq));

	if (err == 0)
		err = interface_ioctl(request, &ifreq);
	return err < 0 ? err : task_write(task, at, &ifreq, sizeof(ifreq));
}

long socket_ioctl(struct task *task, const struct syscall *call)
{
	autosocket struct socket *socket = NULL;
	unsigned int request = call->arg[1];
	const int nothing = 0;

	if (_IOC_TYPE(request) != SOCK_IOC_TYPE && request != SIOCOUTQ)
		return -ENOTTY;

	int err = task_socket(task, &socket);
	if (err < 0)
		return err == -ENOTSOCK ? -ENOTTY : err;

	switch (request) {
	case SIOCATMARK:
		return trap_continue(&task->tracee, TRAP_PROMPT);
	case SIOCOUTQ:
	case SIOCOUTQNSD:
		if (request == SIOCOUTQ && socket->family == AF_UNIX)
			return trap_continue(&task->tracee, TRAP_PROMPT);
		/* What has been written counts as sent and acknowledged. */
		return task_write(task, call->arg[2], &nothing, sizeof(nothing));
	case SIOCGIFCONF:
		return list_interfaces(task, call->arg[2]);
	default:
		if (request < SIOCGIFNAME || request > SIOCGIFMAP)
			return -ENOTTY;
		return describe_interface(task, request, call->arg[2]);
	}
}
