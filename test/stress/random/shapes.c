/* The calls that are worth making often, with what they expect. The rest get any arguments. */
#include "platform/x86_64/syscall_nr.h"
#include "test/stress/random/random.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define BEYOND_THE_TABLE 520

/* clang-format off */
#define CALL(name, ...) { .nr = __NR_##name, .arguments = __VA_ARGS__ }
#define WITH(...) .first = CHOICES(__VA_ARGS__)
#define AND(...) .second = CHOICES(__VA_ARGS__)
#define SOCKET_TYPES AND(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_RAW, \
			 SOCK_STREAM | SOCK_NONBLOCK, SOCK_DGRAM | SOCK_NONBLOCK)
#define LEVELS WITH(SOL_SOCKET, SOL_SOCKET, IPPROTO_IP, IPPROTO_TCP, IPPROTO_IPV6)
#define IPC_FLAGS WITH(0, IPC_CREAT | 0600, IPC_CREAT | IPC_EXCL | 0666)
#define IPC_COMMANDS WITH(IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, 11, 12, 13, 14, 15, 16, 17, 18, 19)

static const struct shape files[] = {
	CALL(open, "pom"), CALL(openat, "dpom"), CALL(openat, "dpom"), CALL(creat, "pm"),
	CALL(openat2, "dphc", WITH(24, 24, 32, 0)), CALL(memfd_create, "px"), CALL(pipe2, "b0"),
	CALL(close, "f"), CALL(close, "f"), CALL(dup2, "ff"), CALL(dup3, "ff0"),
	CALL(close_range, "ffx"), CALL(read, "fbn"), CALL(write, "fbn"), CALL(pwrite64, "fbnn"),
	CALL(lseek, "fni"), CALL(ftruncate, "fn"), CALL(fallocate, "fxnz"), CALL(truncate, "pn"),
	CALL(sendfile, "ff0n"), CALL(splice, "f0f0nx"), CALL(flock, "fc", WITH(1, 2, 5, 6, 8)),
	CALL(stat, "pb"), CALL(lstat, "pb"), CALL(fstat, "fb"), CALL(newfstatat, "dpba"),
	CALL(statx, "dpaxb"), CALL(statfs, "pb"), CALL(fstatfs, "fb"), CALL(faccessat2, "dpia"),
	CALL(readlinkat, "dpbn"), CALL(getcwd, "bn"), CALL(getdents, "fbn"), CALL(getdents64, "fbn"),
	CALL(mkdir, "pm"), CALL(mkdirat, "dpm"), CALL(rmdir, "p"), CALL(unlinkat, "dpa"),
	CALL(mknodat, "dpcC", WITH(S_IFIFO | 0666, S_IFREG | 0777, S_IFSOCK | 0666, S_IFCHR | 0666),
	     AND(0, 0x103, 0x502, 0x8800)),
	CALL(symlinkat, "pdp"), CALL(linkat, "dpdpa"), CALL(rename, "pp"), CALL(renameat2, "dpdpi"),
	CALL(chmod, "pm"), CALL(fchmod, "fm"), CALL(fchmodat2, "dpma"), CALL(fchown, "fuu"),
	CALL(fchownat, "dpuua"), CALL(utimensat, "dpta"), CALL(utimensat, "f0t0"),
	CALL(utimes, "pt"), CALL(utime, "pt"), CALL(setxattr, "pebni"), CALL(fsetxattr, "febni"),
	CALL(getxattr, "pebn"), CALL(fgetxattr, "febn"), CALL(listxattr, "pbn"),
	CALL(removexattr, "pe"), CALL(fremovexattr, "fe"), CALL(fchdir, "f"),
	CALL(fcntl, "fcF", WITH(F_SETLK, F_SETLKW, F_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_OFD_GETLK)),
	CALL(fcntl, "fci", WITH(F_GETFL, F_DUPFD, F_SETFD, F_SETLEASE, F_NOTIFY, F_GETOWN, F_GETSIG,
				F_SETPIPE_SZ, F_ADD_SEALS, F_GET_SEALS)),
	CALL(fcntl, "fco", WITH(F_SETFL)),
	CALL(ioctl, "fcb", WITH(TCGETS, TCSETS, TIOCSWINSZ, TIOCGPTN, TIOCSPTLCK, TIOCSPTLCK, TIOCSTI,
				TIOCSCTTY, TIOCNOTTY, TIOCGSID, TIOCPKT, FIONREAD, FIOASYNC,
				FS_IOC_SETFLAGS, FICLONE, SIOCGIFCONF, SIOCGIFNAME, SIOCGIFFLAGS,
				SIOCOUTQ, SIOCATMARK)),
	CALL(ioctl, "fco", WITH(TIOCGPTPEER)),
	CALL(inotify_init1, "c", WITH(0, IN_NONBLOCK)), CALL(inotify_rm_watch, "fi"),
	CALL(inotify_add_watch, "fpc", WITH(IN_ALL_EVENTS, IN_ALL_EVENTS | IN_ONESHOT,
					    IN_OPEN | IN_MASK_ADD, IN_ATTRIB | IN_DONT_FOLLOW)),
};

static const struct shape sockets[] = {
	CALL(socket, "cC0", WITH(AF_UNIX, AF_INET, AF_INET6, AF_NETLINK), SOCKET_TYPES),
	CALL(socket, "cCi", WITH(AF_UNIX, AF_INET, AF_INET6, AF_PACKET), SOCKET_TYPES),
	CALL(socketpair, "cC0b", WITH(AF_UNIX), SOCKET_TYPES), CALL(close, "f"), CALL(dup2, "ff"),
	CALL(bind, "fAL"), CALL(bind, "fAL"), CALL(listen, "fi"), CALL(connect, "fAL"),
	CALL(connect, "fAL"), CALL(accept, "fbl"), CALL(accept4, "fblc", WITH(0, SOCK_NONBLOCK)),
	CALL(shutdown, "fi"), CALL(getsockname, "fbl"), CALL(getpeername, "fbl"),
	CALL(getsockopt, "fcibl", LEVELS), CALL(setsockopt, "fcibn", LEVELS),
	CALL(setsockopt, "fcCln", LEVELS, AND(SO_PASSCRED, SO_REUSEADDR, SO_REUSEPORT, SO_LINGER,
					      SO_RCVTIMEO, SO_SNDTIMEO, SO_SNDBUF, SO_TIMESTAMP)),
	CALL(sendto, "fbngAL"), CALL(sendto, "fNng00"), CALL(recvfrom, "fbngbl"),
	CALL(sendmsg, "fMg"), CALL(recvmsg, "fMg"), CALL(write, "fbn"), CALL(read, "fbn"),
	CALL(sendmmsg, "fMcg", WITH(0, 1, 2)), CALL(recvmmsg, "fMcgt", WITH(0, 1, 2)),
};

static const struct shape processes[] = {
	CALL(kill, "Ps"), CALL(tkill, "Ps"), CALL(tgkill, "PPs"), CALL(rt_sigqueueinfo, "Psb"),
	CALL(rt_tgsigqueueinfo, "PPsb"), CALL(pidfd_open, "Px"), CALL(pidfd_send_signal, "fs0x"),
	CALL(fcntl, "fcP", WITH(F_SETOWN)), CALL(fcntl, "fcO", WITH(F_SETOWN_EX, F_GETOWN_EX)),
	CALL(setpgid, "PP"), CALL(getpgid, "P"), CALL(getsid, "P"), CALL(setsid, ""),
	CALL(wait4, "Pbcb", WITH(WNOHANG, WNOHANG | __WALL, WUNTRACED, __WALL)),
	CALL(waitid, "iPbcb", WITH(WEXITED | WNOHANG, WSTOPPED | __WALL, WEXITED | WNOWAIT)),
	CALL(prlimit64, "Pi0b"), CALL(prlimit64, "Pcbb", WITH(4, 8, 11)), CALL(getpriority, "iP"),
	CALL(setpriority, "iPi"), CALL(ioprio_set, "iPi"), CALL(sched_setaffinity, "Pnb"),
	CALL(sched_getaffinity, "Pnb"), CALL(sched_setscheduler, "Pib"), CALL(sched_setattr, "Pb0"),
	CALL(process_vm_readv, "Pvivi0"), CALL(process_vm_writev, "Pvivi0"),
	CALL(ptrace, "cP0i", WITH(PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_SEIZE, PTRACE_INTERRUPT,
				  PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SINGLESTEP, PTRACE_DETACH,
				  PTRACE_LISTEN, PTRACE_SETOPTIONS, PTRACE_KILL)),
	CALL(ptrace, "cPrb", WITH(PTRACE_PEEKDATA, PTRACE_POKEDATA, PTRACE_GETREGS, PTRACE_SETREGS,
				  PTRACE_GETSIGINFO, PTRACE_SETSIGINFO, PTRACE_GETEVENTMSG)),
	CALL(ptrace, "cPiv", WITH(PTRACE_GETREGSET, PTRACE_SETREGSET, PTRACE_POKEUSER)),
	CALL(prctl, "ciii0", WITH(PR_SET_DUMPABLE, PR_SET_KEEPCAPS, PR_CAPBSET_DROP, PR_CAP_AMBIENT,
				  PR_SET_SECUREBITS, PR_SET_CHILD_SUBREAPER, PR_SET_MM)),
	CALL(unshare, "c", WITH(CLONE_FS, CLONE_FILES, CLONE_SYSVSEM, CLONE_NEWUSER)),
	CALL(setresuid, "uuu"), CALL(setregid, "uu"), CALL(setfsuid, "u"), CALL(setgroups, "ib"),
	CALL(chdir, "p"), CALL(chroot, "p"), CALL(execve, "pww"), CALL(execveat, "dpwwa"),
	CALL(mmap, "rnicf0", WITH(MAP_SHARED | MAP_FIXED, MAP_PRIVATE | MAP_FIXED, MAP_SHARED)),
	CALL(munmap, "rc", WITH(4096)), CALL(mprotect, "rni"), CALL(mremap, "rnnir"),
	CALL(madvise, "rni"), CALL(epoll_create1, "0"), CALL(epoll_ctl, "fifb"),
	CALL(epoll_pwait2, "fbit00"), CALL(rt_sigtimedwait, "bbtc", WITH(8)),
	CALL(shmget, "izc", IPC_FLAGS), CALL(shmat, "Grc", WITH(0, 010000, 020000, 040000)),
	CALL(shmdt, "r"), CALL(shmctl, "Gcb", IPC_COMMANDS), CALL(semget, "iic", IPC_FLAGS),
	CALL(semop, "Syi"), CALL(semtimedop, "Syit"), CALL(semctl, "Sicb", IPC_COMMANDS),
	CALL(msgget, "ic", IPC_FLAGS), CALL(msgctl, "Qcb", IPC_COMMANDS),
	CALL(msgsnd, "Qlnc", WITH(0, IPC_NOWAIT)), CALL(msgrcv, "Qbnic", WITH(0, IPC_NOWAIT, 010000)),
};

/*
 * With any arguments, these would multiply, aim at the supervisor, name any address, or end the
 * sandbox at its disk limit.
 */
static const int only_by_shape[] = {
	__NR_clone, __NR_clone3, __NR_fork, __NR_vfork, __NR_kill, __NR_tkill, __NR_tgkill,
	__NR_rt_sigqueueinfo, __NR_rt_tgsigqueueinfo, __NR_pidfd_open, __NR_setpgid, __NR_ptrace,
	__NR_prlimit64, __NR_process_vm_writev, __NR_setpriority, __NR_sched_setscheduler,
	__NR_connect, __NR_sendto, __NR_sendmsg, __NR_sendmmsg, __NR_fallocate, __NR_shmget,
};
/* clang-format on */

static const struct shape *any_call(void)
{
	static __thread struct shape shape = { .arguments = "??????" };

	shape.nr = (int)below(BEYOND_THE_TABLE);
	for (size_t i = 0; i < ARRAY_SIZE(only_by_shape); i++) {
		if (shape.nr == only_by_shape[i])
			return any_call();
	}
	return &shape;
}

/* A thread keeps to one area, since most states take several calls of a kind to reach. */
const struct shape *random_shape(void)
{
	static __thread uint64_t favourite;

	if (!favourite)
		favourite = 1 + below(3);
	switch (below(4) ? favourite : below(4)) {
	case 1:
		return &PICK(files);
	case 2:
		return &PICK(sockets);
	case 3:
		return &PICK(processes);
	default:
		return any_call();
	}
}
