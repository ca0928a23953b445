/* flock(), POSIX record locks and open file description locks. */
#include "test/guest/guest.h"

#include <sys/file.h>

static int lock_range(int fd, int command, short type, off_t start, off_t length)
{
	return fcntl(fd, command,
		     &(struct flock){ .l_type = type, .l_start = start, .l_len = length });
}

/* Whether another process is refused a write lock on that range of "file". */
static bool held_against_others(off_t start, off_t length)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		if (lock_range(OPEN("file", O_RDWR), F_SETLK, F_WRLCK, start, length) == 0)
			_exit(0);
		EXPECT_EQ(errno, EAGAIN);
		_exit(2);
	}
	int code = exit_code(child);
	EXPECT(code == 0 || code == 2);
	return code == 2;
}

FILE_TEST(lock, flock_excludes_other_opens)
{
	int first = OPEN("hard1", O_RDONLY), second = OPEN("hard2", O_RDONLY);

	EXPECT_OK(flock(first, LOCK_SH));
	EXPECT_OK(flock(second, LOCK_SH | LOCK_NB));
	EXPECT_ERRNO(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	EXPECT_OK(flock(first, LOCK_UN));
	EXPECT_OK(flock(second, LOCK_EX | LOCK_NB));
	EXPECT_ERRNO(flock(OPEN("hard1", O_RDWR), LOCK_SH | LOCK_NB), EWOULDBLOCK);
	EXPECT_OK(flock(OPEN("other", O_RDONLY), LOCK_EX | LOCK_NB));
}

FILE_TEST(lock, flock_lasts_until_the_last_close)
{
	int fd = OPEN("file", O_RDONLY), rival = OPEN("file", O_RDONLY);

	EXPECT_OK(flock(fd, LOCK_EX));
	int copy = EXPECT_OK(dup(fd));
	EXPECT_OK(close(fd));
	EXPECT_ERRNO(flock(rival, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	EXPECT_OK(close(copy));
	EXPECT_OK(flock(rival, LOCK_EX | LOCK_NB));
}

/* This is how the flock command serves a shell: `exec 9<file; flock 9`. */
FILE_TEST(lock, flock_by_a_child_stays_with_the_parent)
{
	int fd = OPEN("file", O_RDONLY);
	pid_t child = EXPECT_OK(fork());

	if (child == 0)
		_exit(EXPECT_OK(flock(fd, LOCK_EX)));
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_ERRNO(flock(OPEN("file", O_RDONLY), LOCK_EX | LOCK_NB), EWOULDBLOCK);
}

FILE_TEST(lock, flock_on_a_folder)
{
	EXPECT_OK(flock(OPEN("dir", O_RDONLY), LOCK_EX));
	EXPECT_ERRNO(flock(OPEN("dir", O_RDONLY), LOCK_EX | LOCK_NB), EWOULDBLOCK);
	EXPECT_OK(flock(OPEN("emptydir", O_RDONLY), LOCK_EX | LOCK_NB));
}

FILE_TEST(lock, leaves_the_descriptor_as_it_was)
{
	int fd = OPEN("file", O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	EXPECT_OK(lseek(fd, 4, SEEK_SET));
	EXPECT_OK(flock(fd, LOCK_SH));
	EXPECT_OK(lock_range(fd, F_SETLK, F_RDLCK, 0, 0));
	EXPECT_EQ(lseek(fd, 0, SEEK_CUR), 4);
	EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	EXPECT_EQ(fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK), O_RDONLY | O_NONBLOCK);
	EXPECT_EQ(FSTAT(fd).st_mtime, OLD_TIME);
}

FILE_TEST(lock, errors)
{
	EXPECT_ERRNO(flock(OPEN("file", O_RDONLY), LOCK_NB), EINVAL);
	EXPECT_ERRNO(flock(CLOSED_FD, LOCK_SH), EBADF);
	EXPECT_ERRNO(lock_range(OPEN("file", O_RDONLY), F_SETLK, F_WRLCK, 0, 0), EBADF);
	EXPECT_ERRNO(lock_range(OPEN("file", O_WRONLY), F_SETLK, F_RDLCK, 0, 0), EBADF);
	EXPECT_ERRNO(lock_range(OPEN("file", O_RDWR), F_SETLK, F_RDLCK, -1, 0), EINVAL);
	EXPECT_ERRNO(fcntl(OPEN("file", O_RDWR), F_SETLK, bad_address()), EFAULT);
}

FILE_TEST(lock, records_cover_ranges)
{
	int fd = OPEN("file", O_RDONLY);

	EXPECT_OK(lock_range(fd, F_SETLK, F_RDLCK, 2, 6));
	EXPECT_OK(lock_range(fd, F_SETLK, F_UNLCK, 4, 2));
	EXPECT(held_against_others(3, 1) && held_against_others(6, 0));
	EXPECT(!held_against_others(0, 2) && !held_against_others(4, 2));
}

FILE_TEST(lock, records_name_their_holder)
{
	EXPECT_OK(lock_range(OPEN("file", O_RDWR), F_SETLK, F_WRLCK, 2, 3));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		struct flock found = { .l_type = F_RDLCK };

		EXPECT_OK(fcntl(OPEN("file", O_RDONLY), F_GETLK, &found));
		EXPECT(found.l_type == F_WRLCK && found.l_start == 2 && found.l_len == 3);
		EXPECT_EQ(found.l_pid, getppid());
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}

FILE_TEST(lock, records_end_at_any_close)
{
	EXPECT_OK(lock_range(OPEN("file", O_RDWR), F_SETLK, F_WRLCK, 0, 0));
	int second = OPEN("file", O_RDWR);
	EXPECT_OK(lock_range(second, F_SETLK, F_WRLCK, 0, 1));
	EXPECT(held_against_others(5, 1));
	EXPECT_OK(close(second));
	EXPECT(!held_against_others(0, 0));
}

FILE_TEST(lock, ofd_locks_belong_to_the_open_file)
{
	int first = OPEN("file", O_RDONLY), second = OPEN("file", O_RDWR);
	struct flock found = { .l_type = F_WRLCK };

	EXPECT_OK(lock_range(first, F_OFD_SETLK, F_RDLCK, 0, 4));
	EXPECT_OK(close(OPEN("file", O_RDONLY)));
	EXPECT_ERRNO(lock_range(second, F_OFD_SETLK, F_WRLCK, 3, 1), EAGAIN);
	EXPECT_OK(fcntl(second, F_OFD_GETLK, &found));
	EXPECT(found.l_type == F_RDLCK && found.l_pid == -1);
	EXPECT_OK(close(first));
	EXPECT_OK(lock_range(second, F_OFD_SETLK, F_WRLCK, 3, 1));
}

static int wait_for_flock(int fd)
{
	return flock(fd, LOCK_EX);
}

static int wait_for_record(int fd)
{
	return lock_range(fd, F_SETLKW, F_WRLCK, 0, 0);
}

static int wait_for_ofd(int fd)
{
	return lock_range(fd, F_OFD_SETLKW, F_WRLCK, 0, 0);
}

/* A rival is first interrupted, then waits through restarts, and gets the lock at our close. */
static void expect_waiting(int (*wait_for_lock)(int fd))
{
	struct event interrupted = event_new(), locked = event_new();
	int fd = OPEN("file", O_RDWR);

	EXPECT_OK(wait_for_lock(fd));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		EXPECT_OK(close(fd));
		fd = OPEN("file", O_RDWR);
		start_ticks(5000, 0);
		EXPECT_ERRNO(wait_for_lock(fd), EINTR);
		start_ticks(5000, SA_RESTART);
		event_post(interrupted);
		EXPECT_OK(wait_for_lock(fd));
		event_post(locked);
		_exit(0);
	}
	event_wait(interrupted);
	EXPECT(event_stays_quiet(locked));
	EXPECT_OK(close(fd));
	EXPECT_EQ(exit_code(child), 0);
}

FILE_TEST(lock, flock_waits)
{
	expect_waiting(wait_for_flock);
}

FILE_TEST(lock, record_waits)
{
	expect_waiting(wait_for_record);
}

FILE_TEST(lock, ofd_waits)
{
	expect_waiting(wait_for_ofd);
}

FILE_TEST(lock, ends_with_its_holder)
{
	struct event locked = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_OK(wait_for_flock(OPEN("file", O_RDONLY)));
		event_post(locked);
		pause();
	}
	event_wait(locked);
	int fd = OPEN("file", O_RDONLY);
	EXPECT_ERRNO(flock(fd, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_OK(wait_for_flock(fd));
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}
