/* User and group ids. */
#include "test/guest/guest.h"

#include <grp.h>
#include <pthread.h>
#include <sys/fsuid.h>

/* The real, effective and saved ids, as text. */
static const char *uids(void)
{
	uid_t real, effective, saved;

	EXPECT_OK(getresuid(&real, &effective, &saved));
	EXPECT(getuid() == real && geteuid() == effective);
	return xasprintf("%u %u %u", real, effective, saved);
}

static const char *gids(void)
{
	gid_t real, effective, saved;

	EXPECT_OK(getresgid(&real, &effective, &saved));
	EXPECT(getgid() == real && getegid() == effective);
	return xasprintf("%u %u %u", real, effective, saved);
}

GUEST_TEST(ids, are_the_callers)
{
	struct stat own = LSTAT("file");

	EXPECT_STREQ(uids(), xasprintf("%u %u %u", own.st_uid, own.st_uid, own.st_uid));
	EXPECT_STREQ(gids(), xasprintf("%u %u %u", own.st_gid, own.st_gid, own.st_gid));
}

GUEST_TEST(ids, cannot_be_taken, .unprivileged = true)
{
	EXPECT_ERRNO(setuid(0), EPERM);
	EXPECT_ERRNO(setgid(STAFF), EPERM);
	EXPECT_ERRNO(setreuid(-1, 0), EPERM);
	EXPECT_ERRNO(setresuid(-1, -1, 0), EPERM);
	EXPECT_ERRNO(setresgid(STAFF, -1, -1), EPERM);
	EXPECT_ERRNO(setgroups(0, NULL), EPERM);
	EXPECT_EQ(setfsuid(0), geteuid());
	EXPECT_EQ(setfsuid(-1), geteuid());
	EXPECT_OK(setuid(getuid()));
}

GUEST_TEST(ids, setuid_is_for_good, .needs_root = true)
{
	EXPECT_ERRNO(setuid(-1), EINVAL);
	EXPECT_OK(setgid(STAFF));
	EXPECT_OK(setuid(ALICE));
	EXPECT_STREQ(uids(), "4101 4101 4101");
	EXPECT_STREQ(gids(), "4201 4201 4201");
	EXPECT_ERRNO(seteuid(0), EPERM);
	EXPECT_ERRNO(setgid(0), EPERM);
	EXPECT_ERRNO(open("file", O_WRONLY), EACCES);
}

GUEST_TEST(ids, seteuid_can_be_undone, .needs_root = true)
{
	EXPECT_OK(chmod("dir", 0777));
	EXPECT_OK(setegid(STAFF));
	EXPECT_OK(seteuid(ALICE));
	EXPECT_STREQ(uids(), "0 4101 0");
	put_file("dir/made", "", 0644);
	EXPECT(LSTAT("dir/made").st_uid == ALICE && LSTAT("dir/made").st_gid == STAFF);
	EXPECT_ERRNO(seteuid(BOB), EPERM);
	EXPECT_OK(seteuid(0));
	EXPECT_OK(chown("dir/made", BOB, BOB));
}

GUEST_TEST(ids, setreuid_moves_the_saved_id, .needs_root = true)
{
	EXPECT_OK(setregid(ALICE, STAFF));
	EXPECT_STREQ(gids(), "4101 4201 4201");
	EXPECT_OK(setreuid(ALICE, BOB));
	EXPECT_STREQ(uids(), "4101 4102 4102");
	EXPECT_OK(setreuid(-1, ALICE));
	EXPECT_STREQ(uids(), "4101 4101 4102");
	EXPECT_OK(setuid(BOB));
	EXPECT_STREQ(uids(), "4101 4102 4102");
	EXPECT_OK(setreuid(BOB, ALICE));
	EXPECT_STREQ(uids(), "4102 4101 4101");
}

GUEST_TEST(ids, access_asks_for_the_real_user, .needs_root = true)
{
	EXPECT_OK(setresuid(ALICE, 0, 0));
	EXPECT_ERRNO(access("file", W_OK), EACCES);
	EXPECT_OK(SYS(faccessat2, AT_FDCWD, "file", W_OK, AT_EACCESS));
	EXPECT_OK(setresuid(0, ALICE, 0));
	EXPECT_OK(access("file", W_OK));
	EXPECT_ERRNO(SYS(faccessat2, AT_FDCWD, "file", W_OK, AT_EACCESS), EACCES);
}

GUEST_TEST(ids, fsuid_governs_files, .needs_root = true)
{
	EXPECT_EQ(setfsuid(ALICE), 0);
	EXPECT_EQ(geteuid(), 0);
	EXPECT_ERRNO(open("file", O_WRONLY), EACCES);
	EXPECT_EQ(setfsuid(0), ALICE);
	OPEN("file", O_WRONLY);
}

GUEST_TEST(ids, supplementary_groups, .needs_root = true)
{
	gid_t groups[4] = { STAFF, ALICE };

	EXPECT_OK(setgroups(2, groups));
	EXPECT_EQ(getgroups(0, NULL), 2);
	EXPECT_ERRNO(getgroups(1, groups), EINVAL);
	EXPECT_EQ(getgroups(4, groups), 2);
	EXPECT(groups[0] == ALICE && groups[1] == STAFF);
	EXPECT_ERRNO(SYS(setgroups, 1, bad_address()), EFAULT);
	EXPECT_ERRNO(SYS(setgroups, NGROUPS_MAX + 1, groups), EINVAL);
}

GUEST_TEST(ids, are_inherited_but_not_shared, .needs_root = true)
{
	EXPECT_OK(setresuid(ALICE, BOB, 0));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		EXPECT_STREQ(uids(), "4101 4102 0");
		_exit(EXPECT_OK(setresuid(0, 0, 0)));
	}
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_STREQ(uids(), "4101 4102 0");
}

static void *drop_in_this_thread(void *unused)
{
	EXPECT_OK(SYS(setuid, ALICE));
	EXPECT_EQ(getuid(), ALICE);
	return NULL;
}

static void *expect_bob_later(void *changed)
{
	event_wait(*(struct event *)changed);
	EXPECT_EQ(getuid(), BOB);
	return NULL;
}

/* The kernel changes one thread. libc signals the others to follow, and checks who asks. */
GUEST_TEST(ids, belong_to_a_thread, .needs_root = true)
{
	struct event changed = event_new();
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, drop_in_this_thread, NULL), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
	EXPECT_EQ(getuid(), 0);

	EXPECT_EQ(pthread_create(&thread, NULL, expect_bob_later, &changed), 0);
	EXPECT_OK(setuid(BOB));
	event_post(changed);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
}

GUEST_TEST(ids, limit_signals, .needs_root = true)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		become(ALICE, ALICE);
		EXPECT_ERRNO(kill(getppid(), 0), EPERM);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}
