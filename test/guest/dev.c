/* The devices that every program expects. */
#include "test/guest/guest.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

static int open_device(const char *path, unsigned minor)
{
	int fd = OPEN(path, O_RDWR);

	EXPECT_EQ(LSTAT(path).st_mode, S_IFCHR | 0666);
	EXPECT_EQ(LSTAT(path).st_rdev, makedev(1, minor));
	EXPECT_EQ(FSTAT(fd).st_rdev, makedev(1, minor));
	EXPECT(same_file(FSTAT(fd), LSTAT(path)));
	return fd;
}

GUEST_TEST(dev, null)
{
	int fd = open_device("/dev/null", 3);

	EXPECT_EQ(write(fd, "gone", 4), 4);
	EXPECT_STREQ(fd_contents(fd), "");
	EXPECT(!isatty(fd));
	EXPECT_EQ(errno, ENOTTY);
	EXPECT(S_ISCHR(FSTAT(OPEN("/dev/null", O_WRONLY | O_CREAT | O_TRUNC)).st_mode));
	EXPECT_ERRNO(write(OPEN("/dev/null", O_RDONLY), "x", 1), EBADF);
}

GUEST_TEST(dev, zero)
{
	int fd = open_device("/dev/zero", 5);
	long word = -1;

	EXPECT_EQ(read(fd, &word, sizeof(word)), sizeof(word));
	EXPECT_EQ(word, 0);
	EXPECT_EQ(*(long *)EXPECT_OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0)), 0);
}

GUEST_TEST(dev, full)
{
	EXPECT_ERRNO(write(open_device("/dev/full", 7), "x", 1), ENOSPC);
}

GUEST_TEST(dev, random)
{
	char first[32], second[32];

	EXPECT_EQ(read(open_device("/dev/random", 8), first, sizeof(first)), sizeof(first));
	EXPECT_EQ(read(open_device("/dev/urandom", 9), second, sizeof(second)), sizeof(second));
	EXPECT(memcmp(first, second, sizeof(first)) != 0);
}

GUEST_TEST(dev, tty_needs_a_terminal)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_OK(setsid());
		EXPECT_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}

FILE_TEST(dev, fd_reopens_files_and_folders)
{
	int file = OPEN("file", O_RDONLY), dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(lseek(file, 3, SEEK_SET));
	EXPECT_STREQ(contents(xasprintf("/dev/fd/%d", file)), FILE_TEXT);
	EXPECT_EQ(lseek(file, 0, SEEK_CUR), 3);
	EXPECT_STREQ(link_target(xasprintf("/dev/fd/%d", file)), absolute("file"));
	EXPECT_STREQ(contents(xasprintf("/dev/fd/%d/sub/deep", dir)), "deep");
	EXPECT_STREQ(contents(xasprintf("/dev/fd/%d", CLOSED_FD)), "ENOENT");
}

GUEST_TEST(dev, standard_streams_reopen_pipes)
{
	struct event pipe = event_new();

	EXPECT_OK(dup2(pipe.fds[0], STDIN_FILENO));
	EXPECT_OK(dup2(pipe.fds[1], STDOUT_FILENO));
	int reader = OPEN("/dev/stdin", O_RDONLY);
	put_file("/dev/stdout", "around", 0644);
	EXPECT_OK(close(pipe.fds[1]));
	EXPECT_OK(close(STDOUT_FILENO));
	EXPECT_STREQ(fd_contents(reader), "around");
}

GUEST_TEST(dev, stdout_reopens_a_file)
{
	EXPECT_OK(dup2(OPEN("file", O_WRONLY), STDOUT_FILENO));
	put_file("/dev/stdout", "replaced", 0644);
	EXPECT_STREQ(contents("file"), "replaced");
}

/* On plain Linux these two use the host's /dev/shm, so they remove their names at once. */
GUEST_TEST(dev, shared_memory)
{
	const char *name = xasprintf("/runsbx-test-%d", getpid());
	int first = EXPECT_OK(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600));
	int second = open(xasprintf("/dev/shm%s", name), O_RDONLY);

	EXPECT_OK(shm_unlink(name));
	EXPECT_EQ(PERMISSIONS("/dev/shm/"), 01777);
	EXPECT_OK(ftruncate(first, PAGE));
	memcpy(EXPECT_OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, first, 0)), "shared", 7);
	EXPECT_STREQ(fd_contents(second), "shared");
}

GUEST_TEST(dev, named_semaphore)
{
	const char *name = xasprintf("/runsbx-test-%d", getpid());
	sem_t *semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 0);

	EXPECT(semaphore != SEM_FAILED);
	EXPECT_OK(sem_unlink(name));
	pid_t child = EXPECT_OK(fork());
	if (child == 0)
		_exit(EXPECT_OK(sem_post(semaphore)));
	EXPECT_OK(sem_wait(semaphore));
	EXPECT_EQ(exit_code(child), 0);
}
