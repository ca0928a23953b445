#include "platform/landlock.h"

#include "platform/util.h"
#include "platform/x86_64/syscall_nr.h"

/* The kernel's interface, spelled out because build machines' headers lag behind it. */
#define CREATE_RULESET_VERSION 1
#define NET_BIND_AND_CONNECT_TCP 0x3
#define SCOPE_ABSTRACT_SOCKET_AND_SIGNAL 0x3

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

int landlock_deny_all(void)
{
	int abi = landlock_abi();
	const struct ruleset handled = {
		.fs = all_fs_rights(abi),
		.net = abi >= 4 ? NET_BIND_AND_CONNECT_TCP : 0,
		.scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKET_AND_SIGNAL : 0,
	};

	if (abi == 0)
		return 0;
	autoclose int ruleset = (int)check_long(
		syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0));
	if (ruleset < 0)
		return ruleset;
	return (int)check_long(syscall(__NR_landlock_restrict_self, ruleset, 0));
}
