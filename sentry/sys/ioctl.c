/* ioctl(), by allow-list. Every terminal that a guest holds is a pty of the sandbox's own. */
#include "fs/handle.h"
#include "fs/pty.h"
#include "platform/x86_64/stub_abi.h"
#include "sentry/exec.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/sys/socket.h"
#include "sentry/terminal.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/random.h>

/* Not TIOCSTI, TIOCCONS or TIOCSETD, which reach beyond the terminal. */
static bool is_harmless(unsigned int request)
{
	static const unsigned int harmless[] = {
		TCSETS,    TCSETSW,   TCSETSF,   TCSETS2,    TCSETSW2,     TCSETSF2, TCGETA,
		TCSETA,    TCSETAW,   TCSETAF,   TCSBRK,     TCSBRKP,      TCXONC,   TCFLSH,
		TIOCSCTTY, TIOCNOTTY, TIOCSPGRP, TIOCGSID,   TIOCSWINSZ,   TIOCOUTQ, TIOCEXCL,
		TIOCNXCL,  TIOCGEXCL, TIOCGETD,  TIOCSPTLCK, TIOCGPTLCK,   TIOCPKT,  TIOCGPKT,
		TIOCSIG,   FIOASYNC,  FIOQSIZE,  FIGETBSZ,   RNDGETENTCNT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++) {
		if (request == harmless[i])
			return true;
	}
	return false;
}

static long refuse(const struct task *task, int fd, unsigned int request)
{
	autonode struct node *node = NULL;
	int err = node_of_open_fd(&task->actor, fd, &node);

	if (err < 0)
		return err;
	switch (request) {
	case FICLONE:
	case FICLONERANGE:
	case FIDEDUPERANGE:
	case FS_IOC_FIEMAP:
		return -EOPNOTSUPP;
	case TIOCSTI:
		return -EIO;
	default:
		return -ENOTTY;
	}
}

/* A restored pty keeps its name, whatever number the host has for it. */
static long get_pty_number(struct task *task, const struct syscall *call)
{
	const struct node *slave = pty_node_of_master(task->tracee.tid, int_arg(call, 0));

	if (!slave)
		return trap_continue(&task->tracee, TRAP_PROMPT);

	const int number = parse_index(slave->name);
	return task_write(task, call->arg[2], &number, sizeof(number));
}

long sys_ioctl(struct task *task, const struct syscall *call)
{
	int fd = int_arg(call, 0);
	unsigned int request = (unsigned int)call->arg[1];

	if (fd == -1 && request == STUB_IOCTL)
		return exec_hand_over(task);
	if (request == TIOCGPTPEER)
		return terminal_install_fd(task, pty_open_peer(&task->actor, fd, int_arg(call, 2)),
					   int_arg(call, 2));
	if (request == TIOCGPTN)
		return get_pty_number(task, call);

	long result = socket_ioctl(task, call);
	if (result != -ENOTTY)
		return result;
	if (is_harmless(request))
		return trap_continue(&task->tracee, TRAP_MAY_BLOCK);
	return refuse(task, fd, request);
}
