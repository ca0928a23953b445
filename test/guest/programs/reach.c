/*
 * reach PID: tries every call that takes a process's id, and prints the name of each that finds
 * the process. None of them changes it, even outside a sandbox.
 */
#include "platform/util.h"

#include <err.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define IOPRIO_DEFAULT 0
#define SCHED_ATTR_SIZE 48
#define CPU_CLOCK(pid) (~(unsigned int)(pid) << 3 | 2)

#define TRY(name, ...) report(#name "(" #__VA_ARGS__ ")", syscall(SYS_##name, __VA_ARGS__))

static long room[128];

/* A bad address is only noticed once the process has been found. */
static void report(const char *call, long result)
{
	if (result != -1 || errno == EFAULT)
		puts(call);
}

static void try_signals(pid_t pid)
{
	const siginfo_t queued = { .si_code = SI_QUEUE };
	const struct f_owner_ex thread = { F_OWNER_TID, pid }, group = { F_OWNER_PGRP, pid };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		err(1, "socketpair");
	TRY(kill, pid, 0);
	TRY(kill, -pid, 0);
	TRY(kill, 1L << 32 | pid, 0);
	TRY(tkill, pid, 0);
	TRY(tgkill, pid, pid, 0);
	TRY(rt_sigqueueinfo, pid, 0, &queued);
	TRY(rt_tgsigqueueinfo, pid, pid, 0, &queued);
	TRY(pidfd_open, pid, 0);
	TRY(fcntl, ends[0], F_SETOWN, pid);
	TRY(fcntl, ends[0], F_SETOWN, -pid);
	TRY(fcntl, ends[0], F_SETOWN_EX, &thread);
	TRY(fcntl, ends[0], F_SETOWN_EX, &group);
	TRY(ioctl, ends[0], FIOSETOWN, &pid);
	TRY(ioctl, ends[0], SIOCSPGRP, &pid);
}

/* What is set is the caller's own value, which the other process has too. */
static void try_scheduling(pid_t pid)
{
	const struct sched_param normal = { 0 };
	int nice = getpriority(PRIO_PROCESS, 0);

	TRY(sched_getaffinity, pid, sizeof(room), room);
	sched_getaffinity(0, sizeof(room), (cpu_set_t *)room);
	TRY(sched_setaffinity, pid, sizeof(room), room);
	TRY(sched_getparam, pid, room);
	TRY(sched_setparam, pid, &normal);
	TRY(sched_getscheduler, pid);
	TRY(sched_setscheduler, pid, sched_getscheduler(0), &normal);
	TRY(sched_getattr, pid, room, SCHED_ATTR_SIZE, 0);
	syscall(SYS_sched_getattr, 0, room, SCHED_ATTR_SIZE, 0);
	TRY(sched_setattr, pid, room, 0);
	TRY(sched_rr_get_interval, pid, room);
	TRY(getpriority, PRIO_PROCESS, pid);
	TRY(getpriority, PRIO_PGRP, pid);
	TRY(setpriority, PRIO_PROCESS, pid, nice);
	TRY(setpriority, PRIO_PGRP, pid, nice);
	TRY(ioprio_get, IOPRIO_WHO_PROCESS, pid);
	TRY(ioprio_get, IOPRIO_WHO_PGRP, pid);
	TRY(ioprio_set, IOPRIO_WHO_PROCESS, pid, IOPRIO_DEFAULT);
	TRY(ioprio_set, IOPRIO_WHO_PGRP, pid, IOPRIO_DEFAULT);
}

static void try_questions(pid_t pid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
	const struct timespec past = { 0, 0 };

	TRY(getpgid, pid);
	TRY(getsid, pid);
	TRY(capget, &header, room);
	TRY(prlimit64, pid, RLIMIT_NOFILE, NULL, room);
	TRY(prlimit64, pid, RLIMIT_CORE, NULL, room);
	TRY(clock_gettime, CPU_CLOCK(pid), room);
	TRY(clock_getres, CPU_CLOCK(pid), room);
	TRY(clock_nanosleep, CPU_CLOCK(pid), TIMER_ABSTIME, &past, NULL);
	TRY(timer_create, CPU_CLOCK(pid), &(struct sigevent){ .sigev_notify = SIGEV_NONE }, room);
	TRY(get_robust_list, pid, room, room + 1);
}

/* Yama, a container or the kernel's configuration may refuse these outside a sandbox too. */
static void try_inspection(pid_t pid)
{
	const struct iovec local = { room, 1 }, unmapped = { NULL, 1 };

	TRY(process_vm_readv, pid, &local, 1L, &unmapped, 1L, 0L);
	TRY(process_vm_writev, pid, &local, 1L, &unmapped, 1L, 0L);
	TRY(move_pages, pid, 0L, NULL, NULL, NULL, 0);
	TRY(migrate_pages, pid, 2L, &(long){ 1 }, &(long){ 1 });
	TRY(kcmp, pid, pid, KCMP_VM, 0L, 0L);
	TRY(ptrace, PTRACE_SEIZE, pid, NULL, NULL);
}

int main(int argc, char **argv)
{
	pid_t pid = argc == 2 ? parse_index(argv[1]) : -1;

	/* Anything lower would name a group, or every process. */
	if (pid <= 1)
		errx(1, "usage: reach PID");
	try_signals(pid);
	try_scheduling(pid);
	try_questions(pid);
	puts("--");
	try_inspection(pid);
	return 0;
}
