/* /proc/PID/fd and fdinfo. */
#include "test/guest/proc.h"

#include <dirent.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

static const char *info_value(int fd, const char *key)
{
	return line_after(contents(xasprintf("/proc/self/fdinfo/%d", fd)), key);
}

FILE_TEST(proc_fd, links_follow_their_files)
{
	int file = OPEN("file", O_RDONLY), dir = OPEN("dir", O_RDONLY);

	EXPECT_STREQ(link_target(fd_path(file)), absolute("file"));
	EXPECT_STREQ(link_target(fd_path(dir)), absolute("dir"));
	EXPECT_STREQ(link_target(fd_path(OPEN("link", O_PATH | O_NOFOLLOW))), absolute("link"));
	EXPECT_STREQ(contents(xasprintf("%s/inner", fd_path(dir))), "inner");
	EXPECT_OK(rename("file", "dir/moved"));
	EXPECT_STREQ(link_target(fd_path(file)), absolute("dir/moved"));
	EXPECT_OK(unlink("dir/moved"));
	EXPECT_STREQ(link_target(fd_path(file)), absolute("dir/moved (deleted)"));
	EXPECT_STREQ(contents(fd_path(file)), FILE_TEXT);
}

GUEST_TEST(proc_fd, links_without_a_path)
{
	int pipe_end = event_new().fds[0];

	EXPECT_STREQ(link_target(fd_path(pipe_end)),
		     xasprintf("pipe:[%lu]", FSTAT(pipe_end).st_ino));
	EXPECT_STREQ(link_target(fd_path(EXPECT_OK(eventfd(0, 0)))), "anon_inode:[eventfd]");
	EXPECT_STREQ(link_target(fd_path(EXPECT_OK(memfd_create("m", 0)))), "/memfd:m (deleted)");
	EXPECT_STREQ(link_target(fd_path(OPEN("/dev/null", O_RDONLY))), "/dev/null");
	EXPECT_STREQ(link_target(fd_path(OPEN("/proc/self/status", O_RDONLY))),
		     proc_path(getpid(), "status"));
	EXPECT_STREQ(link_target(fd_path(CLOSED_FD)), "ENOENT");
}

GUEST_TEST(proc_fd, lists_exactly_what_is_open)
{
	EXPECT_OK(SYS(close_range, 3, ~0u, 0));
	EXPECT_OK(dup2(0, 77));
	/* 3 is the listing's own. */
	EXPECT_STREQ(listing("/proc/self/fd"), "0 1 2 3 77");
	EXPECT_STREQ(listing("/proc/thread-self/fdinfo"), "0 1 2 3 77");
}

GUEST_TEST(proc_fd, closing_while_listing_skips_none)
{
	EXPECT_OK(SYS(close_range, 3, ~0u, 0));

	int folder = OPEN("/proc/self/fd", O_RDONLY), closed = 0;
	union {
		struct dirent64 entry;
		char bytes[sizeof(struct dirent64)];
	} one;

	for (int fd = 100; fd < 200; fd++)
		EXPECT_OK(dup2(0, fd));
	/* The buffer holds one entry. */
	while (EXPECT_OK(getdents64(folder, &one, 32)) > 0)
		if (parse_index(one.entry.d_name) >= 100)
			closed += close(parse_index(one.entry.d_name)) == 0;
	EXPECT_EQ(closed, 100);
}

GUEST_TEST(proc_fd, link_mode_tells_the_access)
{
	EXPECT_EQ(PERMISSIONS(fd_path(OPEN("file", O_RDONLY))), 0500);
	EXPECT_EQ(PERMISSIONS(fd_path(OPEN("file", O_WRONLY))), 0300);
	EXPECT_EQ(PERMISSIONS(fd_path(OPEN("file", O_RDWR))), 0700);
	EXPECT_EQ(PERMISSIONS(fd_path(OPEN("dir", O_RDONLY))), 0500);
}

GUEST_TEST(proc_fd, of_another_process)
{
	int fd = OPEN("file", O_RDONLY);
	pid_t child = idle_child(NULL);
	const char *path = proc_path(child, xasprintf("fd/%d", fd));

	close(fd);
	EXPECT_STREQ(link_target(path), absolute("file"));
	EXPECT_STREQ(contents(path), FILE_TEXT);
}

FILE_TEST(proc_fd, info)
{
	int fd = OPEN("file", O_WRONLY | O_APPEND | O_CLOEXEC);

	EXPECT_OK(lseek(fd, 4, SEEK_SET));
	EXPECT_STREQ(info_value(fd, "pos:\t"), "4");
	EXPECT_STREQ(info_value(fd, "flags:\t"), "02102001");
	EXPECT_STREQ(info_value(fd, "ino:\t"), xasprintf("%lu", FSTAT(fd).st_ino));
	EXPECT(!streq(line_after(contents("/proc/self/mountinfo"),
				 xasprintf("%s ", info_value(fd, "mnt_id:\t"))),
		      "absent"));
	EXPECT_STREQ(info_value(OPEN("file", O_PATH), "flags:\t"), "010000000");
	EXPECT_STREQ(info_value(OPEN("dir", O_DIRECTORY), "flags:\t"), "0300000");
	EXPECT_EQ(strtol(info_value(EXPECT_OK(eventfd(7, 0)), "eventfd-count:"), NULL, 16), 7);
}
