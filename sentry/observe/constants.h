/* The names of the numbers that calls take. */
#pragma once

#include "platform/buf.h"

enum constant_set {
	SET_ACCESS = 1,
	SET_ADVICE,
	SET_ARCH_PRCTL,
	SET_AT_FLAGS,
	SET_ACCESS_AT_FLAGS,
	SET_CLOCK,
	SET_CLONE,
	SET_DESCRIPTOR_FLAGS,
	SET_EPOLL_OP,
	SET_FAMILY,
	SET_FCNTL,
	SET_FILE_TYPE,
	SET_FLOCK,
	SET_FUTEX,
	SET_IOCTL,
	SET_MAP,
	SET_MESSAGE,
	SET_OPEN,
	SET_POLL,
	SET_PRCTL,
	SET_PROTECTION,
	SET_PROTOCOL,
	SET_RANDOM,
	SET_REMAP,
	SET_RENAME,
	SET_RESOURCE,
	SET_SHUTDOWN,
	SET_SIGNAL_ACTION,
	SET_SIGNAL_HOW,
	SET_SOCKET_LEVEL,
	SET_SOCKET_OPTION,
	SET_SOCKET_TYPE,
	SET_WAIT,
	SET_WHENCE,
	SET_LIMIT,
};

/* Such as "O_WRONLY|O_CREAT". What has no name is in hexadecimal. */
void put_constant(struct buf *out, enum constant_set set, uint32_t value);
