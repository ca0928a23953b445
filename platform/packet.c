#include "platform/packet.h"

#include <sys/socket.h>

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

int packet_send(int socket, struct iovec data, const int *fds, uint32_t fd_count)
{
	const size_t size = fd_count * sizeof(int);
	union fd_space space = { .header = { CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr msg = { .msg_iov = &data, .msg_iovlen = 1 };

	if (fd_count) {
		msg.msg_control = &space;
		msg.msg_controllen = CMSG_SPACE(size);
		memcpy(space.bytes + CMSG_LEN(0), fds, size);
	}
	if (sendmsg(socket, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return errno == ECONNRESET ? -EPIPE : last_error();
	return 0;
}

ssize_t packet_receive(int socket, struct iovec data, int fds[PACKET_MAX_FDS], uint32_t *fd_count)
{
	union fd_space space = { .bytes = { 0 } };
	struct msghdr msg = { .msg_iov = &data,
			      .msg_iovlen = 1,
			      .msg_control = &space,
			      .msg_controllen = sizeof(space) };
	const ssize_t got = check_long(recvmsg(socket, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));

	*fd_count = 0;
	if (got < 0)
		return got == -ECONNRESET ? -EPIPE : got;
	if (msg.msg_controllen && space.header.cmsg_type == SCM_RIGHTS) {
		*fd_count = (uint32_t)((space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
		memcpy(fds, space.bytes + CMSG_LEN(0), *fd_count * sizeof(int));
	}
	if (got > 0 && !(msg.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return got;
	while (*fd_count > 0)
		close(fds[--*fd_count]);
	return !got ? -EPIPE : msg.msg_flags & MSG_TRUNC ? -EBADMSG : -EMFILE;
}
