/* Saving what a socket has yet to read, without taking any of it. */
#pragma once

#include "sentry/checkpoint/sockets/record.h"

/* `end` is the host socket that it stands for, or -1 if that is closed. It must have its place. */
int socket_save_data(struct saver *saver, struct socket *socket, const struct socket_record *record,
		     int end);

/* As state_refuse(), where `cause` goes on from the name that /proc/PID/fd shows. */
int socket_refuse(struct buf *why, const struct socket *socket, const char *cause);
int socket_refuse_descriptors(struct buf *why, const struct socket *socket);
