/* The helpers that guest.h offers to cases. */
#include "platform/buf.h"
#include "test/guest/guest.h"

#include <dirent.h>
#include <grp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/time.h>

#define MAX_FILE_SIZE (16 << 20)
#define QUIET_MS 40

volatile sig_atomic_t ticks;

const char *fd_contents(int fd)
{
	struct buf text = { 0 };

	if (lseek(fd, 0, SEEK_SET) < 0 && errno != ESPIPE)
		return errno_name(errno);
	int err = buf_read_all(&text, fd, MAX_FILE_SIZE);
	return err < 0 ? errno_name(-err) : text.data;
}

const char *contents(const char *path)
{
	autoclose int fd = open(path, O_RDONLY);

	return fd < 0 ? errno_name(errno) : fd_contents(fd);
}

const char *link_target(const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target));

	return length < 0 ? errno_name(errno) : xasprintf("%.*s", (int)length, target);
}

const char *listing(const char *path)
{
	struct buf names = { 0 };
	struct dirent **entries;
	int count = scandir(path, &entries, NULL, alphasort);

	if (count < 0)
		return errno_name(errno);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (!streq(name, ".") && !streq(name, ".."))
			buf_printf(&names, "%s%s", names.length ? " " : "", name);
	}
	return names.length ? names.data : "";
}

bool exists(const char *path)
{
	struct stat st;

	if (lstat(path, &st) == 0)
		return true;
	EXPECT_EQ(errno, ENOENT);
	return false;
}

bool same_file(struct stat a, struct stat b)
{
	return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void put_text(int fd, const char *text)
{
	EXPECT_EQ(write_all(fd, text, strlen(text)), 0);
}

static int create(const char *path, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);

	if (fd < 0)
		FAIL("cannot write %s", path);
	return fd;
}

void put_file(const char *path, const char *text, mode_t mode)
{
	autoclose int fd = create(path, mode);

	put_text(fd, text);
}

void copy_file(const char *from, const char *to, mode_t mode)
{
	autoclose int source = OPEN(from, O_RDONLY);
	autoclose int target = create(to, mode);
	autobuf struct buf data = { 0 };

	EXPECT_EQ(buf_read_all(&data, source, MAX_FILE_SIZE), 0);
	EXPECT_EQ(write_all(target, data.data, data.length), 0);
}

const char *absolute(const char *name)
{
	char folder[PATH_MAX];

	EXPECT(getcwd(folder, sizeof(folder)));
	return xasprintf("%s/%s", folder, name);
}

const char *fd_path(int fd)
{
	return xasprintf("/proc/self/fd/%d", fd);
}

char *repeated(char byte, size_t count)
{
	return memset(xcalloc(count + 1, 1), byte, count);
}

void *before_bad_address(const void *data, size_t size)
{
	size_t room = ALIGN_UP(size, PAGE);
	/* The last page stays reserved: a hole could be filled by the next mapping. */
	char *start =
		EXPECT_OK(mmap(NULL, room + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	EXPECT_OK(mprotect(start, room, PROT_READ | PROT_WRITE));
	return memcpy(start + room - size, data, size);
}

void *bad_address(void)
{
	return before_bad_address("", 0);
}

int exit_code(pid_t child)
{
	int status;

	EXPECT_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void become(uid_t uid, gid_t gid)
{
	EXPECT_OK(setgroups(0, NULL));
	EXPECT_OK(setresgid(gid, gid, gid));
	EXPECT_OK(setresuid(uid, uid, uid));
}

struct event event_new(void)
{
	struct event event;

	EXPECT_OK(pipe2(event.fds, O_CLOEXEC));
	return event;
}

void event_post(struct event event)
{
	put_text(event.fds[1], "!");
}

void event_wait(struct event event)
{
	char byte;

	EXPECT_EQ(TEMP_FAILURE_RETRY(read(event.fds[0], &byte, 1)), 1);
}

bool event_stays_quiet(struct event event)
{
	struct pollfd posted = { .fd = event.fds[0], .events = POLLIN };

	return EXPECT_OK(poll(&posted, 1, QUIET_MS)) == 0;
}

static void count_tick(int signal)
{
	ticks++;
}

void start_ticks(long period_us, int sa_flags)
{
	const struct sigaction action = { .sa_handler = count_tick, .sa_flags = sa_flags };
	const struct itimerval timer = { { .tv_usec = period_us }, { .tv_usec = period_us } };

	ticks = 0;
	EXPECT_OK(sigaction(SIGALRM, &action, NULL));
	EXPECT_OK(setitimer(ITIMER_REAL, &timer, NULL));
}

void stop_ticks(void)
{
	EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
}
