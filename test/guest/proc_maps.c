/* /proc/PID/maps, smaps and mem. */
#include "test/guest/proc.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define NAME_COLUMN 73

static char *map(int fd, off_t offset)
{
	return EXPECT_OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, offset));
}

static const char *line_of(const char *file, const void *address)
{
	for (char *rest = xstrdup(contents(file)), *line; (line = strsep(&rest, "\n"));) {
		char *dash;
		uintptr_t start = strtoul(line, &dash, 16);

		if (*dash == '-' && start <= (uintptr_t)address &&
		    (uintptr_t)address < strtoul(dash + 1, NULL, 16))
			return line;
	}
	FAIL("%s has nothing at %p", file, address);
}

static const char *name_at(const void *address)
{
	const char *line = line_of("/proc/self/maps", address);

	return strlen(line) > NAME_COLUMN ? line + NAME_COLUMN : "";
}

FILE_TEST(proc_maps, names_follow_their_files)
{
	int fd = OPEN("big", O_RDONLY);
	const char *address = map(fd, PAGE);
	const char *line = line_of("/proc/self/maps", address);

	EXPECT(strstr(line, " r--s 00001000 "));
	EXPECT(strstr(line, xasprintf(" %lu ", FSTAT(fd).st_ino)));
	EXPECT_STREQ(line_of("/proc/self/smaps", address), line);
	close(fd);
	EXPECT_STREQ(name_at(address), absolute("big"));
	EXPECT_OK(rename("big", "two\nlines"));
	EXPECT_STREQ(name_at(address), absolute("two\\012lines"));
	EXPECT_OK(unlink("two\nlines"));
	EXPECT_STREQ(name_at(address), absolute("two\\012lines (deleted)"));
}

/* The sandbox forgets descriptors that nobody holds, but a mapping still needs its name. */
FILE_TEST(proc_maps, names_outlast_many_other_files)
{
	int fd = OPEN("big", O_RDONLY);
	const char *address = map(fd, 0);

	close(fd);
	EXPECT_OK(rename("big", "moved"));
	for (int i = 0; i < 3000; i++) {
		close(OPEN("/proc/self/cgroup", O_RDONLY));
		put_file(xasprintf("many/%d", i), "x", 0644);
	}
	EXPECT_STREQ(name_at(address), absolute("moved"));
}

GUEST_TEST(proc_maps, device_and_inode_agree_with_stat, .sandbox_only = true)
{
	const int fds[] = { OPEN("file", O_RDONLY), OPEN("other", O_RDWR) };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct stat st = FSTAT(fds[i]);

		EXPECT(strstr(line_of("/proc/self/maps", map(fds[i], 0)),
			      xasprintf(" %02x:%02x %lu ", major(st.st_dev), minor(st.st_dev),
					st.st_ino)));
	}
}

GUEST_TEST(proc_maps, program_stack_and_memory)
{
	int memfd = EXPECT_OK(memfd_create("mine", 0));
	char local = 0;

	EXPECT(!strstr(contents("/proc/self/maps"), "memfd:"));
	EXPECT_STREQ(name_at((void *)name_at), program_path("guest"));
	EXPECT_STREQ(name_at(&local), "[stack]");
	EXPECT_STREQ(name_at(xcalloc(1, 1)), "[heap]");
	EXPECT_STREQ(name_at(map(memfd, 0)), "/memfd:mine (deleted)");
	EXPECT_STREQ(name_at(mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
		     "/dev/zero (deleted)");
}

GUEST_TEST(proc_maps, libc_finds_the_stack)
{
	pthread_attr_t attr;
	size_t size;
	void *base;

	EXPECT_EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	EXPECT_EQ(pthread_attr_getstack(&attr, &base, &size), 0);
	EXPECT((uintptr_t)&attr - (uintptr_t)base < size);
}

GUEST_TEST(proc_maps, mem_reads)
{
	static const char secret[] = "in memory";
	char copy[sizeof(secret)];
	int fd = OPEN("/proc/self/mem", O_RDONLY);

	EXPECT_EQ(pread(fd, copy, sizeof(copy), (off_t)secret), sizeof(copy));
	EXPECT_STREQ(copy, secret);
}

GUEST_TEST(proc_maps, mem_never_writes, .sandbox_only = true)
{
	EXPECT_ERRNO(open("/proc/self/mem", O_RDWR), EACCES);
	EXPECT_ERRNO(open("/proc/thread-self/mem", O_WRONLY), EACCES);
	EXPECT_ERRNO(open(fd_path(OPEN("/proc/self/mem", O_RDONLY)), O_RDWR), EACCES);
	EXPECT_ERRNO(open(fd_path(OPEN("/proc/self/mem", O_PATH)), O_RDWR), EACCES);
}

GUEST_TEST(proc_maps, large_snapshots_are_bounded, .sandbox_only = true)
{
	const int pages = 4000, attempts = 64;
	char *area =
		EXPECT_OK(mmap(NULL, pages * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	int fd = -1, last = -1;

	for (int i = 0; i < pages; i += 2)
		EXPECT_OK(mprotect(area + i * PAGE, PAGE, PROT_READ));
	for (int i = 0; i < attempts && (fd = open("/proc/self/smaps", O_RDONLY)) >= 0; i++)
		last = fd;
	EXPECT_ERRNO(fd, ENOMEM);
	EXPECT_OK(close(last));
	EXPECT_OK(close(last - 1));
	EXPECT_OK(open("/proc/self/smaps", O_RDONLY));
}
