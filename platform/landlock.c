#include "platform/landlock.h"

#include "platform/util.h"
#include "platform/x86_64/syscall_nr.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The kernel's interface, spelled out because build machines' headers lag behind it. */
#define CREATE_RULESET_VERSION 1
#define NET_BIND_AND_CONNECT_TCP 0x3
#define SCOPE_ABSTRACT_SOCKET_AND_SIGNAL 0x3
#define RULE_PATH_BENEATH 1
#define FS_EXECUTE (1ULL << 0)
#define FS_WRITE_FILE (1ULL << 1)
#define FS_READ_FILE (1ULL << 2)
#define FS_READ_DIR (1ULL << 3)
#define FS_MAKE_CHAR (1ULL << 6)
#define FS_MAKE_BLOCK (1ULL << 11)
#define FS_TRUNCATE (1ULL << 14)
#define FS_IOCTL_DEV (1ULL << 15)

struct __attribute__((packed)) path_rule {
	uint64_t rights;
	int32_t fd;
};

struct ruleset {
	uint64_t fs, net, scoped;
};

int landlock_abi(void)
{
	long abi = syscall(__NR_landlock_create_ruleset, NULL, 0, CREATE_RULESET_VERSION);

	return (int)MAX(abi, 0);
}

/* ABI 1 has 13 rights, 2 adds moving between folders, 3 truncation and 5 device ioctls. */
static uint64_t all_fs_rights(int abi)
{
	return (1ULL << (13 + (abi >= 2) + (abi >= 3) + (abi >= 5))) - 1;
}

static int ruleset_new(int abi, uint64_t fs_rights)
{
	const struct ruleset handled = {
		.fs = fs_rights,
		.net = abi >= 4 ? NET_BIND_AND_CONNECT_TCP : 0,
		.scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKET_AND_SIGNAL : 0,
	};

	return (int)check_long(syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0));
}

static int enforce(int ruleset)
{
	return (int)check_long(syscall(__NR_landlock_restrict_self, ruleset, 0));
}

int landlock_deny_all(void)
{
	int abi = landlock_abi();

	if (abi == 0)
		return 0;
	autoclose int ruleset = ruleset_new(abi, all_fs_rights(abi));
	return ruleset < 0 ? ruleset : enforce(ruleset);
}

static int allow(int ruleset, int fd, uint64_t rights)
{
	struct path_rule rule = { rights, fd };
	struct stat st;

	if (fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISDIR(st.st_mode))
		rule.rights &= FS_WRITE_FILE | FS_TRUNCATE;
	return (int)check_long(
		syscall(__NR_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0));
}

/* A pipe with no name needs no rule, and can have none. */
static int allow_fifo(int ruleset, int fd)
{
	struct stat st;
	int err =
		fstat(fd, &st) == 0 && S_ISFIFO(st.st_mode) ? allow(ruleset, fd, FS_WRITE_FILE) : 0;

	return err == -EBADFD ? 0 : err;
}

int landlock_limit_writes(const struct writable *writable)
{
	int abi = landlock_abi();
	uint64_t handled = all_fs_rights(abi) & ~(FS_READ_FILE | FS_READ_DIR | FS_IOCTL_DEV);

	/* Under ABI 1, any rule set fails every rename or link between folders with EXDEV. */
	if (abi == 0 || (abi == 1 && writable->share_count > 0))
		return 0;
	autoclose int ruleset = ruleset_new(abi, handled);
	int err = MIN(ruleset, 0);

	for (size_t i = 0; err == 0 && writable->devices[i]; i++) {
		autoclose int fd = open(writable->devices[i], O_PATH | O_CLOEXEC);

		err = fd < 0 ? 0 : allow(ruleset, fd, FS_WRITE_FILE);
	}
	for (size_t i = 0; err == 0 && i < writable->share_count; i++)
		err = allow(ruleset, writable->shares[i],
			    handled & ~(FS_EXECUTE | FS_MAKE_CHAR | FS_MAKE_BLOCK));
	for (size_t i = 0; err == 0 && i < writable->stream_count; i++)
		err = allow_fifo(ruleset, writable->streams[i]);
	return err < 0 ? err : enforce(ruleset);
}
