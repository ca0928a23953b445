/* Packets with descriptors attached, on a SOCK_SEQPACKET pair. Neither call waits. */
#pragma once

#include "platform/util.h"

#include <sys/uio.h>

#define PACKET_MAX_FDS 64

/* -EPIPE if the other end is closed; -ETOOMANYREFS while the user has too many in flight. */
int packet_send(int socket, struct iovec data, const int *fds, uint32_t fd_count);

/*
 * Returns the length, and close-on-exec descriptors. -EPIPE at the end, -EBADMSG for a packet that
 * does not fit, and -EMFILE for descriptors that do not.
 */
ssize_t packet_receive(int socket, struct iovec data, int fds[PACKET_MAX_FDS], uint32_t *fd_count);
