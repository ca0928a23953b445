#include "sentry/observe/constants.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* The C library keeps this to itself. */
#define SA_RESTORER 0x04000000

/* The name is held in place, so that the loader has no pointers to adjust at every start. */
struct constant {
	uint32_t mask, value;
	char name[28];
};

/* clang-format off */
#define IS(name) { UINT32_MAX, (uint32_t)(name), #name }
#define BIT(name) { (uint32_t)(name), (uint32_t)(name), #name }
#define FIELD(mask, name) { mask, name, #name }
#define SET(set, names) [SET_##set] = { names, ARRAY_SIZE(names) }

static const struct constant access_names[] = {
	IS(F_OK), BIT(R_OK), BIT(W_OK), BIT(X_OK),
};

static const struct constant advice_names[] = {
	IS(MADV_NORMAL), IS(MADV_RANDOM), IS(MADV_SEQUENTIAL), IS(MADV_WILLNEED),
	IS(MADV_DONTNEED), IS(MADV_FREE), IS(MADV_REMOVE), IS(MADV_DONTFORK), IS(MADV_DOFORK),
	IS(MADV_HUGEPAGE), IS(MADV_NOHUGEPAGE), IS(MADV_DONTDUMP), IS(MADV_DODUMP),
	IS(MADV_WIPEONFORK),
};

static const struct constant arch_prctl_names[] = {
	IS(ARCH_SET_FS), IS(ARCH_GET_FS), IS(ARCH_SET_GS), IS(ARCH_GET_GS),
};

static const struct constant at_flags_names[] = {
	BIT(AT_SYMLINK_NOFOLLOW), BIT(AT_REMOVEDIR), BIT(AT_SYMLINK_FOLLOW), BIT(AT_NO_AUTOMOUNT),
	BIT(AT_EMPTY_PATH), BIT(AT_STATX_FORCE_SYNC), BIT(AT_STATX_DONT_SYNC),
};

static const struct constant access_at_flags_names[] = {
	BIT(AT_SYMLINK_NOFOLLOW), BIT(AT_EACCESS), BIT(AT_EMPTY_PATH),
};

static const struct constant clock_names[] = {
	IS(CLOCK_REALTIME), IS(CLOCK_MONOTONIC), IS(CLOCK_PROCESS_CPUTIME_ID),
	IS(CLOCK_THREAD_CPUTIME_ID), IS(CLOCK_MONOTONIC_RAW), IS(CLOCK_REALTIME_COARSE),
	IS(CLOCK_MONOTONIC_COARSE), IS(CLOCK_BOOTTIME),
};

static const struct constant clone_names[] = {
	BIT(CLONE_VM), BIT(CLONE_FS), BIT(CLONE_FILES), BIT(CLONE_SIGHAND), BIT(CLONE_PIDFD),
	BIT(CLONE_PTRACE), BIT(CLONE_VFORK), BIT(CLONE_PARENT), BIT(CLONE_THREAD),
	BIT(CLONE_NEWNS), BIT(CLONE_SYSVSEM), BIT(CLONE_SETTLS), BIT(CLONE_PARENT_SETTID),
	BIT(CLONE_CHILD_CLEARTID), BIT(CLONE_UNTRACED), BIT(CLONE_CHILD_SETTID),
	BIT(CLONE_NEWCGROUP), BIT(CLONE_NEWUTS), BIT(CLONE_NEWIPC), BIT(CLONE_NEWUSER),
	BIT(CLONE_NEWPID), BIT(CLONE_NEWNET), BIT(CLONE_IO), FIELD(CSIGNAL, SIGCHLD),
};

static const struct constant descriptor_flags_names[] = {
	BIT(O_NONBLOCK), BIT(O_DIRECT), BIT(O_CLOEXEC),
};

static const struct constant epoll_op_names[] = {
	IS(EPOLL_CTL_ADD), IS(EPOLL_CTL_DEL), IS(EPOLL_CTL_MOD),
};

static const struct constant family_names[] = {
	IS(AF_UNSPEC), IS(AF_UNIX), IS(AF_INET), IS(AF_INET6), IS(AF_NETLINK), IS(AF_PACKET),
	IS(AF_ALG), IS(AF_VSOCK),
};

static const struct constant fcntl_names[] = {
	IS(F_DUPFD), IS(F_GETFD), IS(F_SETFD), IS(F_GETFL), IS(F_SETFL), IS(F_GETLK), IS(F_SETLK),
	IS(F_SETLKW), IS(F_SETOWN), IS(F_GETOWN), IS(F_OFD_GETLK), IS(F_OFD_SETLK),
	IS(F_OFD_SETLKW), IS(F_SETLEASE), IS(F_GETLEASE), IS(F_NOTIFY), IS(F_DUPFD_CLOEXEC),
	IS(F_SETPIPE_SZ), IS(F_GETPIPE_SZ), IS(F_ADD_SEALS), IS(F_GET_SEALS),
};

static const struct constant file_type_names[] = {
	IS(S_IFREG), IS(S_IFDIR), IS(S_IFLNK), IS(S_IFCHR), IS(S_IFBLK), IS(S_IFIFO), IS(S_IFSOCK),
};

static const struct constant flock_names[] = {
	BIT(LOCK_SH), BIT(LOCK_EX), BIT(LOCK_NB), BIT(LOCK_UN),
};

static const struct constant futex_names[] = {
	FIELD(0xff, FUTEX_WAIT), FIELD(0xff, FUTEX_WAKE), FIELD(0xff, FUTEX_REQUEUE),
	FIELD(0xff, FUTEX_CMP_REQUEUE), FIELD(0xff, FUTEX_WAKE_OP), FIELD(0xff, FUTEX_LOCK_PI),
	FIELD(0xff, FUTEX_UNLOCK_PI), FIELD(0xff, FUTEX_WAIT_BITSET),
	FIELD(0xff, FUTEX_WAKE_BITSET), FIELD(0xff, FUTEX_WAIT_PRIVATE),
	FIELD(0xff, FUTEX_WAKE_PRIVATE), FIELD(0xff, FUTEX_CMP_REQUEUE_PRIVATE),
	FIELD(0xff, FUTEX_WAKE_OP_PRIVATE), FIELD(0xff, FUTEX_LOCK_PI_PRIVATE),
	FIELD(0xff, FUTEX_UNLOCK_PI_PRIVATE), FIELD(0xff, FUTEX_WAIT_BITSET_PRIVATE),
	FIELD(0xff, FUTEX_WAKE_BITSET_PRIVATE), BIT(FUTEX_CLOCK_REALTIME),
};

static const struct constant ioctl_names[] = {
	IS(TCGETS), IS(TCSETS), IS(TCSETSW), IS(TCSETSF), IS(TIOCSCTTY), IS(TIOCNOTTY),
	IS(TIOCGPGRP), IS(TIOCSPGRP), IS(TIOCSTI), IS(TIOCGWINSZ), IS(TIOCSWINSZ), IS(TIOCGPTN),
	IS(TIOCSPTLCK), IS(TIOCGPTPEER), IS(FIONREAD), IS(FIONBIO), IS(FIOCLEX), IS(FIONCLEX),
	IS(FICLONE), IS(SIOCGIFCONF), IS(SIOCGIFFLAGS), IS(SIOCGIFINDEX),
};

static const struct constant map_names[] = {
	FIELD(MAP_TYPE, MAP_SHARED), FIELD(MAP_TYPE, MAP_PRIVATE),
	FIELD(MAP_TYPE, MAP_SHARED_VALIDATE), BIT(MAP_FIXED), BIT(MAP_ANONYMOUS), BIT(MAP_32BIT),
	BIT(MAP_NORESERVE), BIT(MAP_POPULATE), BIT(MAP_NONBLOCK), BIT(MAP_GROWSDOWN),
	BIT(MAP_DENYWRITE), BIT(MAP_EXECUTABLE), BIT(MAP_LOCKED), BIT(MAP_STACK), BIT(MAP_HUGETLB),
	BIT(MAP_FIXED_NOREPLACE),
};

static const struct constant message_names[] = {
	BIT(MSG_OOB), BIT(MSG_PEEK), BIT(MSG_DONTROUTE), BIT(MSG_CTRUNC), BIT(MSG_TRUNC),
	BIT(MSG_DONTWAIT), BIT(MSG_EOR), BIT(MSG_WAITALL), BIT(MSG_ERRQUEUE), BIT(MSG_NOSIGNAL),
	BIT(MSG_MORE), BIT(MSG_WAITFORONE), BIT(MSG_FASTOPEN), BIT(MSG_CMSG_CLOEXEC),
};

static const struct constant open_names[] = {
	FIELD(O_ACCMODE, O_RDONLY), FIELD(O_ACCMODE, O_WRONLY), FIELD(O_ACCMODE, O_RDWR),
	BIT(O_CREAT), BIT(O_EXCL), BIT(O_NOCTTY), BIT(O_TRUNC), BIT(O_APPEND), BIT(O_NONBLOCK),
	BIT(O_SYNC), BIT(O_DSYNC), BIT(O_DIRECT), { 0100000, 0100000, "O_LARGEFILE" },
	BIT(O_NOFOLLOW), BIT(O_NOATIME), BIT(O_CLOEXEC), BIT(O_PATH), BIT(O_TMPFILE),
	BIT(O_DIRECTORY), BIT(FASYNC),
};

static const struct constant poll_names[] = {
	BIT(POLLIN), BIT(POLLPRI), BIT(POLLOUT), BIT(POLLERR), BIT(POLLHUP), BIT(POLLNVAL),
	BIT(POLLRDNORM), BIT(POLLRDBAND), BIT(POLLWRNORM), BIT(POLLWRBAND), BIT(POLLRDHUP),
};

static const struct constant prctl_names[] = {
	IS(PR_SET_PDEATHSIG), IS(PR_GET_PDEATHSIG), IS(PR_GET_DUMPABLE), IS(PR_SET_DUMPABLE),
	IS(PR_GET_KEEPCAPS), IS(PR_SET_KEEPCAPS), IS(PR_SET_NAME), IS(PR_GET_NAME),
	IS(PR_GET_SECCOMP), IS(PR_SET_SECCOMP), IS(PR_CAPBSET_READ), IS(PR_CAPBSET_DROP),
	IS(PR_SET_CHILD_SUBREAPER), IS(PR_SET_NO_NEW_PRIVS), IS(PR_GET_NO_NEW_PRIVS),
	IS(PR_CAP_AMBIENT), IS(PR_SET_PTRACER),
};

static const struct constant protection_names[] = {
	IS(PROT_NONE), BIT(PROT_READ), BIT(PROT_WRITE), BIT(PROT_EXEC), BIT(PROT_GROWSDOWN),
};

static const struct constant protocol_names[] = {
	IS(IPPROTO_IP), IS(IPPROTO_ICMP), IS(IPPROTO_TCP), IS(IPPROTO_UDP), IS(IPPROTO_ICMPV6),
	IS(IPPROTO_RAW),
};

static const struct constant random_names[] = {
	BIT(GRND_NONBLOCK), BIT(GRND_RANDOM), BIT(GRND_INSECURE),
};

static const struct constant remap_names[] = {
	BIT(MREMAP_MAYMOVE), BIT(MREMAP_FIXED),
};

static const struct constant rename_names[] = {
	BIT(RENAME_NOREPLACE), BIT(RENAME_EXCHANGE), BIT(RENAME_WHITEOUT),
};

static const struct constant resource_names[] = {
	IS(RLIMIT_CPU), IS(RLIMIT_FSIZE), IS(RLIMIT_DATA), IS(RLIMIT_STACK), IS(RLIMIT_CORE),
	IS(RLIMIT_RSS), IS(RLIMIT_NPROC), IS(RLIMIT_NOFILE), IS(RLIMIT_MEMLOCK), IS(RLIMIT_AS),
	IS(RLIMIT_LOCKS), IS(RLIMIT_SIGPENDING), IS(RLIMIT_MSGQUEUE), IS(RLIMIT_NICE),
	IS(RLIMIT_RTPRIO), IS(RLIMIT_RTTIME),
};

static const struct constant shutdown_names[] = {
	IS(SHUT_RD), IS(SHUT_WR), IS(SHUT_RDWR),
};

static const struct constant signal_action_names[] = {
	BIT(SA_RESTORER), BIT(SA_ONSTACK), BIT(SA_RESTART), BIT(SA_NODEFER), BIT(SA_RESETHAND),
	BIT(SA_SIGINFO), BIT(SA_NOCLDSTOP), BIT(SA_NOCLDWAIT),
};

static const struct constant signal_how_names[] = {
	IS(SIG_BLOCK), IS(SIG_UNBLOCK), IS(SIG_SETMASK),
};

static const struct constant socket_level_names[] = {
	IS(SOL_IP), IS(SOL_SOCKET), IS(SOL_TCP), IS(SOL_IPV6),
};

static const struct constant socket_option_names[] = {
	IS(SO_REUSEADDR), IS(SO_TYPE), IS(SO_ERROR), IS(SO_BROADCAST), IS(SO_SNDBUF),
	IS(SO_RCVBUF), IS(SO_KEEPALIVE), IS(SO_LINGER), IS(SO_REUSEPORT), IS(SO_PASSCRED),
	IS(SO_PEERCRED), IS(SO_RCVTIMEO), IS(SO_SNDTIMEO), IS(SO_ACCEPTCONN), IS(SO_PROTOCOL),
	IS(SO_DOMAIN),
};

static const struct constant socket_type_names[] = {
	FIELD(0xf, SOCK_STREAM), FIELD(0xf, SOCK_DGRAM), FIELD(0xf, SOCK_RAW),
	FIELD(0xf, SOCK_SEQPACKET), BIT(SOCK_CLOEXEC), BIT(SOCK_NONBLOCK),
};

static const struct constant wait_names[] = {
	BIT(WNOHANG), BIT(WEXITED), BIT(WSTOPPED), BIT(WCONTINUED), BIT(WNOWAIT), BIT(__WCLONE),
	BIT(__WALL), BIT(__WNOTHREAD),
};

static const struct constant whence_names[] = {
	IS(SEEK_SET), IS(SEEK_CUR), IS(SEEK_END), IS(SEEK_DATA), IS(SEEK_HOLE),
};

static const struct {
	const struct constant *names;
	size_t count;
} sets[SET_LIMIT] = {
	SET(ACCESS, access_names),
	SET(ADVICE, advice_names),
	SET(ARCH_PRCTL, arch_prctl_names),
	SET(AT_FLAGS, at_flags_names),
	SET(ACCESS_AT_FLAGS, access_at_flags_names),
	SET(CLOCK, clock_names),
	SET(CLONE, clone_names),
	SET(DESCRIPTOR_FLAGS, descriptor_flags_names),
	SET(EPOLL_OP, epoll_op_names),
	SET(FAMILY, family_names),
	SET(FCNTL, fcntl_names),
	SET(FILE_TYPE, file_type_names),
	SET(FLOCK, flock_names),
	SET(FUTEX, futex_names),
	SET(IOCTL, ioctl_names),
	SET(MAP, map_names),
	SET(MESSAGE, message_names),
	SET(OPEN, open_names),
	SET(POLL, poll_names),
	SET(PRCTL, prctl_names),
	SET(PROTECTION, protection_names),
	SET(PROTOCOL, protocol_names),
	SET(RANDOM, random_names),
	SET(REMAP, remap_names),
	SET(RENAME, rename_names),
	SET(RESOURCE, resource_names),
	SET(SHUTDOWN, shutdown_names),
	SET(SIGNAL_ACTION, signal_action_names),
	SET(SIGNAL_HOW, signal_how_names),
	SET(SOCKET_LEVEL, socket_level_names),
	SET(SOCKET_OPTION, socket_option_names),
	SET(SOCKET_TYPE, socket_type_names),
	SET(WAIT, wait_names),
	SET(WHENCE, whence_names),
};
/* clang-format on */

void put_constant(struct buf *out, enum constant_set set, uint32_t value)
{
	uint32_t named = 0;

	for (size_t i = 0; i < sets[set].count; i++) {
		const struct constant *constant = &sets[set].names[i];

		if (constant->mask & named || (value & constant->mask) != constant->value)
			continue;
		buf_printf(out, "%s%s", named ? "|" : "", constant->name);
		named |= constant->mask;
	}
	if (!named || value & ~named)
		buf_printf(out, "%s%#x", named ? "|" : "", value & ~named);
}
