/* Arguments that are mostly right, so that calls get past their first checks, and often not. */
#include "platform/x86_64/stub_abi.h"
#include "test/stress/random/random.h"
#include "test/stress/seeded.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define PAGE 4096L
#define SLOT_SIZE (2 * PAGE)
#define SLOT_COUNT 32
#define PLAYGROUND_PAGES 16
#define FD_POOL 28
#define BYSTANDER_PID 2

#define ONE_OF(...) PICK(((const long[]){ __VA_ARGS__ }))

static __thread uint64_t state;
/* Addresses lie apart from the slots, so that no stray write makes one that leaves loopback. */
static __thread struct sockaddr_storage address;
static __thread socklen_t address_size;
static __thread struct mmsghdr messages[2];
static __thread unsigned int next_slot;

/* Threads share the slots, and so rewrite each other's arguments. An unmapped page follows. */
static char *slots, *playground;
static pid_t sentry_pid;
static _Atomic pid_t relatives[4];
static struct {
	int segment, set, queue;
} ipc;

void seed_thread(uint64_t seed)
{
	state = seed;
	next_slot = below(SLOT_COUNT);
}

uint64_t below(uint64_t limit)
{
	return seeded_next(&state) % limit;
}

static bool one_in(uint64_t count)
{
	return below(count) == 0;
}

static char *map_pages(size_t size)
{
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		_exit(1);
	return pages;
}

void arguments_init(pid_t outsider)
{
	sentry_pid = outsider;
	slots = map_pages(SLOT_COUNT * SLOT_SIZE + PAGE);
	mprotect(slots + SLOT_COUNT * SLOT_SIZE, PAGE, PROT_NONE);
	/* Far from all else, since calls unmap it and map over it. */
	playground = (char *)0x200000000000;
	for (size_t i = 0; i < ARRAY_SIZE(relatives); i++)
		relatives[i] = getpid();
}

void note_relative(pid_t pid)
{
	PICK(relatives) = pid;
}

void note_ipc_ids(int segment, int set, int queue)
{
	ipc.segment = segment;
	ipc.set = set;
	ipc.queue = queue;
}

static void *new_slot(void)
{
	return slots + next_slot++ % SLOT_COUNT * SLOT_SIZE;
}

static long bad_pointer(void)
{
	return ONE_OF(0, 1, -1, STUB_START, STUB_END - 2, LONG_MIN, 0x7ffffffff000 - 4,
		      (long)slots + SLOT_COUNT * SLOT_SIZE);
}

/* A copy of `data`, which is now and then cut short by the end of the mapping, or missing. */
static long place(const void *data, size_t size)
{
	if (one_in(30))
		return bad_pointer();
	if (!one_in(20))
		return (long)memcpy(new_slot(), data, size);
	size = one_in(2) ? size : below(size + 1);
	return (long)memcpy(slots + SLOT_COUNT * SLOT_SIZE - size, data, size);
}

#define PLACE(type, ...) place(&(type){ __VA_ARGS__ }, sizeof(type))

static long extreme(void)
{
	return ONE_OF(-1, -2, -4096, INT_MAX, INT_MIN, UINT_MAX, 1L << 32, LONG_MAX, LONG_MIN,
		      LONG_MAX - 1, 65536, 1L << 40);
}

static long small(void)
{
	return one_in(12) ? extreme() : (long)below(one_in(4) ? 70 : 4);
}

static long size(void)
{
	if (one_in(16))
		return extreme();
	return one_in(3) ? (long)below(130) : ONE_OF(0, 1, 4, 8, 16, 24, 128, 1024, PAGE, PAGE + 1);
}

static long bits(void)
{
	long mask = 0;

	while (one_in(2))
		mask |= 1L << below(one_in(4) ? 34 : 8);
	return mask;
}

static long some_of(const long *flags, size_t count)
{
	long mask = one_in(30) ? bits() : 0;

	while (one_in(2))
		mask |= flags[below(count)];
	return mask;
}

#define SOME_OF(...) \
	some_of((const long[]){ __VA_ARGS__ }, ARRAY_SIZE(((const long[]){ __VA_ARGS__ })))

static long open_flags(void)
{
	return (long)below(4) | (one_in(3) ? O_CREAT : 0) | (one_in(4) ? 0 : O_NONBLOCK) |
	       SOME_OF(O_EXCL, O_TRUNC, O_APPEND, O_DIRECTORY, O_NOFOLLOW, O_PATH, O_TMPFILE,
		       O_CLOEXEC, O_NOATIME, O_DIRECT, O_ASYNC, O_NOCTTY);
}

static long descriptor(void)
{
	if (one_in(30))
		return one_in(2) ? extreme() : ONE_OF(255, 1023, 1024, AT_FDCWD);
	return (long)below(FD_POOL) | (one_in(30) ? 1L << 32 : 0);
}

/* Never -1 or the supervisor, whose death would end the run. */
static long process(void)
{
	if (one_in(6))
		return ONE_OF(1, BYSTANDER_PID, sentry_pid, -sentry_pid, INT_MAX, INT_MIN);
	return one_in(4) ? 0 : one_in(8) ? -PICK(relatives) : PICK(relatives);
}

static long buffer(void)
{
	int words[32];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = one_in(2) ? 0 : (int)small();
	return place(words, sizeof(words));
}

static void system_path(char *out, size_t room)
{
	static const char *const folders[] = {
		"/proc/self", "/proc/thread-self", "/proc/self/task", "/proc",
		"/proc/2",    "/proc/sys/kernel",  "/proc/net",       "/proc/sysvipc",
		"/dev",       "/dev/pts",          "/dev/shm",        "/sys/devices/system/cpu",
	};
	static const char *const names[] = {
		"",         "fd",    "fdinfo/4", "cwd",       "cwd/a",  "root",          "exe",
		"maps",     "smaps", "mem",      "stat",      "status", "statm",         "cmdline",
		"environ",  "auxv",  "comm",     "mountinfo", "limits", "oom_score_adj", "meminfo",
		"hostname", "tcp",   "unix",     "shm",       "null",   "zero",          "full",
		"tty",      "ptmx",  "ptmx",     "0",         "1",      "stdin",         "a",
		"online",
	};

	if (one_in(2))
		format_into(out, room, "/proc/self/fd/%d%s", (int)below(FD_POOL),
			    one_in(4) ? "/a" : "");
	else if (one_in(4))
		format_into(out, room, "/proc/%d/%s", PICK(relatives), PICK(names));
	else
		format_into(out, room, "%s/%s", PICK(folders), PICK(names));
}

static void tree_path(char *out, size_t room)
{
	static const char *const folders[] = {
		"dir/", "a/",      "b/",      "share/", "mounted/",
		"./",   "dir/../", "hidden/", "link/",  "/dev/shm/"
	};
	static const char *const names[] = { "a",    "a",    "b",    "b",      "c",      "file",
					     "dir",  "link", "fifo", "socket", "script", "program",
					     "loop", ".",    "..",   "" };

	format_into(out, room, "%s%s%s%s", one_in(2) ? PICK(folders) : "",
		    one_in(6) ? PICK(folders) : "", PICK(names), one_in(12) ? "/" : "");
}

static long path(void)
{
	char text[PATH_MAX + 2] = "";

	if (one_in(40))
		memset(text, (int)ONE_OF('x', '/', '.'),
		       ONE_OF(NAME_MAX, NAME_MAX + 1, PATH_MAX - 1, PATH_MAX));
	else
		(one_in(4) ? system_path : tree_path)(text, sizeof(text));
	return place(text, strlen(text) + 1);
}

static long attribute_name(void)
{
	static const char *const names[] = { "user.a",
					     "user.b",
					     "user.",
					     "trusted.a",
					     "",
					     "security.capability",
					     "system.posix_acl_access" };
	const char *name = PICK(names);

	return place(name, strlen(name) + 1);
}

static socklen_t unix_address(struct sockaddr_un *un)
{
	un->sun_family = AF_UNIX;
	tree_path(un->sun_path, sizeof(un->sun_path));
	socklen_t length = offsetof(struct sockaddr_un, sun_path) + strlen(un->sun_path);
	if (one_in(2))
		un->sun_path[0] = '\0';
	return length;
}

static socklen_t fill_address(void)
{
	struct sockaddr_in *in = (void *)&address;
	struct sockaddr_in6 *in6 = (void *)&address;

	address = (struct sockaddr_storage){
		.ss_family = ONE_OF(AF_UNIX, AF_UNIX, AF_INET, AF_INET, AF_INET6, AF_NETLINK, 0),
	};
	if (address.ss_family == AF_UNIX)
		return unix_address((void *)&address);
	if (address.ss_family != AF_NETLINK)
		in->sin_port = htons(ONE_OF(0, 53, 7000, 7000, 7001));
	if (address.ss_family == AF_INET6) {
		in6->sin6_addr = one_in(3) ? in6addr_any : in6addr_loopback;
		return sizeof(*in6);
	}
	if (address.ss_family == AF_INET)
		in->sin_addr.s_addr = htonl(one_in(3) ? INADDR_ANY : INADDR_LOOPBACK);
	return sizeof(*in);
}

static long socket_address(void)
{
	address_size = fill_address();
	if (one_in(12))
		address_size = size();
	return one_in(30) ? ONE_OF(0, 1, -1) : (long)&address;
}

static long vector(void)
{
	struct iovec parts[4];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		parts[i] = (struct iovec){ (void *)buffer(), size() };
	return place(parts, sizeof(parts));
}

static void add_control(struct msghdr *message)
{
	struct {
		struct cmsghdr header;
		int words[4];
	} control = {
		{ one_in(8) ? (size_t)size() : CMSG_LEN(sizeof(int) * (1 + below(4))), SOL_SOCKET,
		  ONE_OF(SCM_RIGHTS, SCM_RIGHTS, SCM_RIGHTS, SCM_CREDENTIALS, 9) },
		{ descriptor(), descriptor(), descriptor(), descriptor() },
	};

	message->msg_control = (void *)place(&control, sizeof(control));
	message->msg_controllen = one_in(8) ? (size_t)size() : CMSG_ALIGN(control.header.cmsg_len);
}

static long message_list(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		struct msghdr *message = &messages[i].msg_hdr;

		*message = (struct msghdr){ .msg_iov = (void *)vector(), .msg_iovlen = small() };
		if (one_in(2)) {
			message->msg_name = (void *)socket_address();
			message->msg_namelen = address_size;
		}
		if (one_in(2))
			add_control(message);
	}
	return one_in(30) ? ONE_OF(0, 1, -1) : (long)messages;
}

static long netlink_request(void)
{
	return PLACE(struct nlmsghdr, .nlmsg_len = size(), .nlmsg_type = below(32),
		     .nlmsg_flags = NLM_F_REQUEST | SOME_OF(NLM_F_DUMP, NLM_F_ACK));
}

static long times(void)
{
	struct timespec pair[2];

	for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
		pair[i] = (struct timespec){ one_in(8) ? extreme() : 0,
					     ONE_OF(0, 1000, 999999, UTIME_NOW, UTIME_OMIT, -1) };
	return place(pair, sizeof(pair));
}

static long words(void)
{
	const long list[] = { path(), one_in(2) ? path() : 0, 0 };

	return place(list, sizeof(list));
}

static long choose(struct choices choices)
{
	return one_in(30) ? extreme() : choices.values[below(choices.count)];
}

static long anything(void)
{
	static long (*const kinds[])(void) = { descriptor, path, buffer, small, size, bits };

	return PICK(kinds)();
}

long argument(const struct shape *shape, char letter)
{
	/* clang-format off */
	switch (letter) {
	case '0': return 0;
	case 'a': return SOME_OF(AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW);
	case 'A': return socket_address();
	case 'b': return buffer();
	case 'c': return choose(shape->first);
	case 'C': return choose(shape->second);
	case 'd': return one_in(3) ? descriptor() : AT_FDCWD;
	case 'e': return attribute_name();
	case 'f': return descriptor();
	case 'F': return PLACE(struct flock, small(), small(), size(), size(), 0);
	case 'g': return SOME_OF(MSG_PEEK, MSG_TRUNC, MSG_OOB, MSG_WAITALL, MSG_ERRQUEUE, MSG_MORE,
				 MSG_CMSG_CLOEXEC) | (one_in(4) ? 0 : MSG_DONTWAIT);
	case 'G': return one_in(8) ? small() : ipc.segment;
	case 'h': return PLACE(struct open_how, open_flags(), one_in(2) ? 0 : 0644, bits());
	case 'i': return small();
	case 'l': return PLACE(int, size());
	case 'L': return address_size;
	case 'm': return ONE_OF(0777, 0777, 0755, 0644, 0, 07777, 02755);
	case 'M': return message_list();
	case 'n': return size();
	case 'N': return netlink_request();
	case 'o': return open_flags();
	case 'O': return PLACE(struct f_owner_ex, small(), process());
	case 'p': return path();
	case 'P': return process();
	case 'Q': return one_in(8) ? small() : ipc.queue;
	case 'r': return one_in(4) ? ONE_OF(0, STUB_START, STUB_END - PAGE, STUB_SCRATCH, -PAGE)
				   : (long)playground + (long)below(PLAYGROUND_PAGES) * PAGE;
	case 's': return one_in(8) ? small() : ONE_OF(0, SIGUSR1, SIGALRM, SIGCONT, SIGCHLD);
	case 'S': return one_in(8) ? small() : ipc.set;
	case 't': return times();
	case 'u': return ONE_OF(-1, -1, 0, 0, 1000, 65534);
	case 'v': return vector();
	case 'w': return words();
	case 'x': return bits();
	case 'y': return PLACE(struct sembuf, small(), small() - 1, SOME_OF(SEM_UNDO, IPC_NOWAIT));
	case 'z': return ONE_OF(0, 1, PAGE, 16 * PAGE, -1, LONG_MIN);
	default: return anything();
	}
	/* clang-format on */
}
