/*
 * kept_files [CASE...]: open and mapped files across a checkpoint. See kept.h. The working folder
 * must have "image-1" to "image-5", each with "image", from before the sandbox.
 */
#include "test/guest/programs/kept_file.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#define SPARSE_SIZE (256L << 20)
#define LISTED 300

static char *map(int fd, long size, int flags, long offset)
{
	const int access = flags & MAP_PRIVATE ? PROT_READ : PROT_READ | PROT_WRITE;
	char *memory = mmap(NULL, (size_t)size, access, flags, fd, offset);

	MUST((intptr_t)memory);
	return memory;
}

static void numbers_flags_and_offsets(void)
{
	const int first = make_file("plain", "0123456789"), twin = MUST_FD(open("plain", O_RDWR));
	const int appending = MUST_FD(open("plain", O_WRONLY | O_APPEND | O_NONBLOCK | O_SYNC));
	const int flags = MUST_FD(fcntl(appending, F_GETFL)),
		  image = MUST_FD(open("image-1", O_RDONLY));
	const ino_t ino = status_of(first).st_ino;

	SAME(dup3(first, 700, O_CLOEXEC), 700);
	SAME(lseek(first, 2, SEEK_SET) + lseek(twin, 2, SEEK_SET) + lseek(image, 2, SEEK_SET), 6);
	rest();
	SAME(fcntl(700, F_GETFD), FD_CLOEXEC);
	SAME(fcntl(first, F_GETFD), 0);
	FAILS(fcntl(699, F_GETFD), EBADF);
	SAME(fcntl(appending, F_GETFL), flags);
	SAME(fcntl(first, F_GETFL) & (O_ACCMODE | O_NONBLOCK), O_RDWR);
	SAME(status_of(twin).st_ino, ino);
	PUT(appending, "A");
	GETS(700, "23456789A");
	GETS(first, "");
	GETS(twin, "23456789A");
	GETS(image, "age");
	FAILS(write(image, "x", 1), EBADF);
}

static void shared_between_processes(void)
{
	const int shared = make_file("between", "abcdef"), own = MUST_FD(open("between", O_RDWR));

	MUST(lseek(shared, 0, SEEK_SET));

	const pid_t child = (pid_t)MUST(fork());
	if (child == 0)
		SAME(dup2(MUST_FD(open("between", O_RDWR)), own), own);
	rest();
	if (child == 0) {
		SAME(lseek(shared, 4, SEEK_SET) + lseek(own, 1, SEEK_SET), 5);
		_exit(0);
	}
	reap(child);
	GETS(shared, "ef");
	GETS(own, "abcdef");
}

static void renamed_and_linked(void)
{
	const int moved = make_file("before", ""), linked = make_file("first-name", "");
	const int image = MUST_FD(open("image-2", O_RDONLY));

	MUST(mkdir("elsewhere", 0755));
	MUST(rename("before", "elsewhere/after"));
	MUST(rename("image-2", "elsewhere/image"));
	MUST(link("first-name", "elsewhere/second-name"));
	MUST(unlink("first-name"));
	MUST(fchmod(moved, 0400));
	rest();
	PUT(moved, "moved");
	PUT(linked, "linked");
	GETS(MUST_FD(open("elsewhere/after", O_RDONLY)), "moved");
	GETS(MUST_FD(open("elsewhere/second-name", O_RDONLY)), "linked");
	GETS(image, "image");
	SAME(is_shown_as(image, "/elsewhere/image"), true);
}

static void from_before_a_copy_up(void)
{
	const int old = MUST_FD(open("image-3", O_RDONLY)),
		  other = MUST_FD(open("image-4", O_RDONLY));
	const char *memory = map(other, PAGE, MAP_PRIVATE, 0);

	close(other);
	PUT(MUST_FD(open("image-3", O_WRONLY)), "newer");
	PUT(MUST_FD(open("image-4", O_WRONLY)), "newer");
	rest();
	GETS(old, "image");
	SAME(is_shown_as(old, "/image-3"), true);
	SAME(strcmp(memory, "image"), 0);
	GETS(MUST_FD(open("image-3", O_RDONLY)), "newer");
}

static void unlinked(void)
{
	const struct timespec times[2] = { { 1, 2 }, { 3, 4 } };
	const int fd = make_file("gone", "start"), image = MUST_FD(open("image-5", O_RDONLY));
	const int reader = MUST_FD(open("gone", O_RDONLY));
	char *memory = map(fd, PAGE, MAP_SHARED, 0), end[3];

	SAME(pwrite(fd, "end", 3, SPARSE_SIZE), 3);
	MUST(futimens(fd, times));
	MUST(unlink("gone"));
	MUST(unlink("image-5"));

	const struct stat before = status_of(fd);

	rest();

	const struct stat after = status_of(fd);

	SAME(after.st_ino == before.st_ino && after.st_mode == before.st_mode, true);
	SAME(after.st_nlink, 0);
	SAME(after.st_size, SPARSE_SIZE + 3);
	SAME(after.st_blocks <= before.st_blocks, true);
	SAME(after.st_mtim.tv_nsec, 4);
	SAME(is_shown_as(fd, "/gone (deleted)"), true);
	SAME(pread(fd, end, 3, SPARSE_SIZE) == 3 && memcmp(end, "end", 3) == 0, true);
	memory[0] = 'S';
	SAME(read(reader, end, 3) == 3 && memcmp(end, "Sta", 3) == 0, true);
	GETS(image, "image");
	FAILS(access("gone", F_OK), ENOENT);
}

static void temporary(void)
{
	const int fd = MUST_FD(open(".", O_TMPFILE | O_RDWR, 0640));
	char value[8];

	PUT(fd, "draft");
	MUST(fsetxattr(fd, "user.kind", "note", 4, 0));
	rest();
	SAME(dup2(fd, 50), 50);
	MUST(linkat(AT_FDCWD, "/proc/self/fd/50", AT_FDCWD, "published", AT_SYMLINK_FOLLOW));
	GETS(MUST_FD(open("published", O_RDONLY)), "draft");
	SAME(getxattr("published", "user.kind", value, sizeof(value)), 4);
}

static void memfds(void)
{
	const int seals = F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE;
	const int fd = MUST_FD(memfd_create("kept", MFD_ALLOW_SEALING));
	const int plain = MUST_FD(memfd_create("plain", 0)),
		  closed = MUST_FD(memfd_create("closed", 0));

	MUST(ftruncate(fd, PAGE));
	MUST(ftruncate(closed, 2 * PAGE));

	char *memory = map(fd, PAGE, MAP_SHARED, 0), *whole = map(closed, 2 * PAGE, MAP_SHARED, 0);
	const char *half = map(closed, PAGE, MAP_SHARED, PAGE);

	close(closed);
	MUST(fcntl(fd, F_ADD_SEALS, seals));
	whole[PAGE] = 'w';
	rest();
	SAME(is_shown_as(fd, "/memfd:kept (deleted)"), true);
	SAME(fcntl(fd, F_GET_SEALS) & ~0x20, seals);
	FAILS(write(fd, "x", 1), EPERM);
	FAILS(fcntl(plain, F_ADD_SEALS, F_SEAL_GROW), EPERM);
	memory[0] = 'm';
	SAME(pread(fd, whole + PAGE + 1, 1, 0), 1);
	SAME(strcmp(half, "wm"), 0);
}

static long resident_pages(char *memory, long size)
{
	static unsigned char marks[SPARSE_SIZE / PAGE];
	long count = 0;

	MUST(mincore(memory, (size_t)size, marks));
	for (long i = 0; i < size / PAGE; i++)
		count += marks[i] & 1;
	return count;
}

static void shared_memory(void)
{
	char *memory = map(-1, SPARSE_SIZE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, 0);
	const int zero = MUST_FD(open("/dev/zero", O_RDWR));
	char *zeroed = map(zero, PAGE, MAP_SHARED, 0);
	const char *blank = map(zero, PAGE, MAP_PRIVATE, 0);

	memory[0] = 'a';
	memory[SPARSE_SIZE / 2] = 'b';
	zeroed[0] = 'z';

	/* Each has a part that the other lacks, and one that it cannot read. */
	const pid_t child = (pid_t)MUST(fork());
	MUST(munmap(child ? memory + SPARSE_SIZE - PAGE : memory, PAGE));
	MUST(mprotect(memory + SPARSE_SIZE / 2, PAGE, PROT_NONE));
	if (child == 0)
		memory[SPARSE_SIZE - 1] = 'c';
	rest();
	MUST(mprotect(memory + SPARSE_SIZE / 2, PAGE, PROT_READ | PROT_WRITE));
	if (child == 0) {
		SAME(memory[SPARSE_SIZE - 1], 'c');
		memory[SPARSE_SIZE / 2 + 1] = zeroed[1] = '!';
		_exit(0);
	}
	reap(child);
	SAME(memory[0], 'a');
	SAME(strcmp(memory + SPARSE_SIZE / 2, "b!"), 0);
	SAME(strcmp(zeroed, "z!"), 0);
	SAME(blank[0], 0);
	SAME(resident_pages(memory, SPARSE_SIZE - PAGE) < SPARSE_SIZE / PAGE / 8, true);
}

/* Marks the next `most` entries as seen. A small buffer makes each call advance the position. */
static void list_some(int dir, int most, int seen[LISTED])
{
	_Alignas(struct dirent64) char entry[32];

	while (most-- > 0 && MUST(getdents64(dir, entry, sizeof(entry))) > 0) {
		const char *name = ((struct dirent64 *)entry)->d_name;

		if (name[0] != '.')
			seen[strtol(name + strlen("file-"), NULL, 10)]++;
	}
}

static void folders(void)
{
	int seen[LISTED] = { 0 };
	char name[32];

	MUST(mkdir("listed", 0755));
	MUST(mkdir("removed", 0755));

	const int dir = MUST_FD(open("listed", O_RDONLY | O_DIRECTORY));
	const int removed = MUST_FD(open("removed", O_RDONLY | O_DIRECTORY));

	for (int i = -LISTED; i < LISTED; i++) {
		MUST(snprintf(name, sizeof(name), "file-%d", i));
		MUST(symlinkat("target", dir, name));
		if (i < 0)
			MUST(unlinkat(dir, name, 0));
	}

	const int path = MUST_FD(open("listed/file-7", O_PATH | O_NOFOLLOW));
	MUST(rmdir("removed"));
	list_some(dir, LISTED / 3, seen);
	rest();
	list_some(dir, 2 * LISTED, seen);
	for (int i = 0; i < LISTED; i++)
		SAME(seen[i], 1);
	SAME(readlinkat(path, "", name, sizeof(name)), strlen("target"));
	SAME(fcntl(path, F_GETFL), O_PATH | O_NOFOLLOW);
	FAILS(mkdirat(removed, "child", 0755), ENOENT);
	SAME(S_ISDIR(status_of(removed).st_mode), true);
}

static void devices_and_proc(void)
{
	const int null = MUST_FD(open("/dev/null", O_WRONLY)),
		  full = MUST_FD(open("/dev/full", O_RDWR));
	const int status = MUST_FD(open("/proc/self/status", O_RDONLY));
	const int uptime = MUST_FD(open("/proc/uptime", O_RDONLY));
	const int own = MUST_FD(open("/proc/self/fd", O_RDONLY | O_DIRECTORY));
	const int cpus = MUST_FD(open("/sys/devices/system/cpu/online", O_RDONLY));
	char text[8];

	SAME(read(status, text, 2), 2);
	rest();
	PUT(null, "lost");
	FAILS(read(null, text, 1), EBADF);
	FAILS(write(full, "x", 1), ENOSPC);
	SAME(read(status, text, 3) == 3 && memcmp(text, "me:", 3) == 0, true);
	SAME(is_shown_as(status, "/status"), true);
	SAME(read(uptime, text, 1) + read(cpus, text, 1), 2);
	MUST(faccessat(own, "1", F_OK, 0));
}

static void lock_range(int fd, int command, short type, long start, long length)
{
	MUST(fcntl(fd, command,
		   &(struct flock){ .l_type = type, .l_start = start, .l_len = length }));
}

static struct flock lock_at(int fd, long start)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = 1 };

	MUST(fcntl(fd, F_GETLK, &lock));
	return lock;
}

static void expect_locks(pid_t owner)
{
	const int fd = MUST_FD(open("locked", O_RDWR));

	SAME(lock_at(fd, 9).l_type, F_UNLCK);
	SAME(lock_at(fd, 10).l_pid, owner);
	SAME(lock_at(fd, 10).l_len, 5);
	SAME(lock_at(fd, 1L << 40).l_type, F_RDLCK);
	SAME(lock_at(fd, 30).l_pid, -1);
	FAILS(flock(fd, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	FAILS(flock(MUST_FD(open("/bin/sh", O_RDONLY)), LOCK_EX | LOCK_NB), EWOULDBLOCK);
	MUST(flock(MUST_FD(open("/bin/sh", O_RDONLY)), LOCK_SH | LOCK_NB));
	FAILS(flock(MUST_FD(open("/usr", O_RDONLY)), LOCK_SH | LOCK_NB), EWOULDBLOCK);
}

static void locks(void)
{
	const int fd = make_file("locked", "text"), again = MUST_FD(open("locked", O_RDWR));
	const pid_t owner = getpid();

	MUST(dup(fd));
	MUST(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
	lock_range(fd, F_SETLK, F_WRLCK, 10, 5);
	lock_range(fd, F_SETLK, F_RDLCK, 100, 0);
	lock_range(again, F_OFD_SETLK, F_WRLCK, 30, 1);
	MUST(flock(again, LOCK_EX));
	MUST(flock(MUST_FD(open("/bin/sh", O_RDONLY)), LOCK_SH));
	MUST(flock(MUST_FD(open("/usr", O_RDONLY)), LOCK_EX));
	rest();

	const pid_t child = (pid_t)MUST(fork());
	if (child == 0) {
		expect_locks(owner);
		_exit(0);
	}
	reap(child);
}

/* The host is to move "shared" to "moved" before the checkpoint, and to add "+" to it afterwards.
 */
static void in_a_share(void)
{
	const int fd = make_file("shared", "text"), deleted = make_file("deleted", "old");
	const int closed = make_file("closed", "mapped");
	char *memory = map(fd, PAGE, MAP_SHARED, 0), *lost = map(closed, PAGE, MAP_SHARED, 0);
	const char *lost_again = map(closed, PAGE, MAP_SHARED, 0);

	close(closed);
	MUST(unlink("deleted"));
	MUST(unlink("closed"));
	MUST(flock(fd, LOCK_EX));
	rest();
	GETS(fd, "+");
	memory[0] = 'T';
	GETS(MUST_FD(open("moved", O_RDONLY)), "Text+");
	MUST(lseek(deleted, 0, SEEK_SET));
	GETS(deleted, "old");
	lost[0] = 'M';
	SAME(strcmp(lost_again, "Mapped"), 0);
}

/* So many opens follow that the sentry forgets the closed files, and has only their mappings. */
static void mapped_and_forgotten(void)
{
	const int fd = make_file("forgotten", "text"), image = MUST_FD(open("image-1", O_RDONLY));
	char *memory = map(fd, PAGE, MAP_SHARED, 0);
	const char *text = map(image, PAGE, MAP_PRIVATE, 0);

	close(fd);
	close(image);
	for (int i = 0; i < 10000; i++)
		close(MUST_FD(open(".", O_PATH)));
	rest();
	memory[0] = 'T';
	GETS(MUST_FD(open("forgotten", O_RDONLY)), "Text");
	SAME(strcmp(text, "image"), 0);
}

static void of_the_image(void)
{
	const char *memory = map(MUST_FD(open("image-1", O_RDONLY)), PAGE, MAP_PRIVATE, 0);

	rest();
	SAME(strcmp(memory, "image"), 0);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(numbers_flags_and_offsets),
		CASE(shared_between_processes),
		CASE(renamed_and_linked),
		CASE(from_before_a_copy_up),
		CASE(unlinked),
		CASE(temporary),
		CASE(memfds),
		CASE(shared_memory),
		CASE(folders),
		CASE(devices_and_proc),
		CASE(locks),
		CASE_ON_REQUEST(in_a_share),
		CASE_ON_REQUEST(mapped_and_forgotten),
		CASE_ON_REQUEST(of_the_image),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
