/* The settings and unread data of a pty, which can only be saved by reading it out. */
#pragma once

#include "platform/buf.h"

#include <asm/termbits.h>
#include <sys/ioctl.h>

struct tty_data {
	/* What the slave has yet to read: a u32 length and the bytes of each line, and the rest. */
	struct buf lines, rest;
	/* What the master has yet to read. */
	struct buf output;
	bool stopped; /* as by ^S */
};

void tty_data_free(struct tty_data *data);

void tty_put_termios(struct buf *fields, const struct termios2 *termios);
struct termios2 tty_take_termios(struct reader *fields);

/* Empties both queues into `data`. The master must not be in packet mode. Nothing blocks. */
int tty_drain(int master, int slave, struct tty_data *data);

/* Puts `data` in empty queues as it is, with no echo or translation. -ENOBUFS if it does not fit.
 */
int tty_refill(int master, int slave, const struct tty_data *data);
