/* A file's bytes: first writes, mappings, sizes and memfds. */
#include "test/guest/guest.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

static char *map(int fd, int protection, int flags)
{
	return EXPECT_OK(mmap(NULL, PAGE, protection, flags, fd, 0));
}

FILE_TEST(data, first_write_keeps_the_rest)
{
	struct stat before = LSTAT("big");
	int fd = OPEN("big", O_WRONLY);

	EXPECT_EQ(LSTAT("big").st_mtime, OLD_TIME);
	EXPECT_EQ(pwrite(fd, "!", 1, 5000), 1);
	const char *now = contents("big");
	EXPECT_EQ(strlen(now), BIG_SIZE);
	for (size_t i = 0; i < BIG_SIZE; i++)
		EXPECT_EQ(now[i], i == 5000 ? '!' : big_byte(i));
	EXPECT(same_file(LSTAT("big"), before) && same_file(FSTAT(fd), before));
	EXPECT_EQ(LSTAT("big").st_mode, before.st_mode);
}

FILE_TEST(data, reader_sees_later_writes)
{
	int writer = OPEN("file", O_RDWR), reader = OPEN("file", O_RDONLY);
	const char *view = map(reader, PROT_READ, MAP_SHARED);

	put_text(writer, "new");
	EXPECT_STREQ(fd_contents(reader), "new3456789");
	EXPECT_STREQ(view, "new3456789");
}

GUEST_TEST(data, reader_of_a_made_file_sees_the_next_writer)
{
	put_file("made", "first", 0644);
	int reader = OPEN("made", O_RDONLY);
	put_file("made", "second", 0644);
	EXPECT_STREQ(fd_contents(reader), "second");
}

FILE_TEST(data, early_reader_keeps_the_files_identity)
{
	int reader = OPEN("file", O_RDONLY);

	put_file("file", "new", 0644);
	EXPECT_OK(chmod("file", 0600));
	EXPECT(same_file(FSTAT(reader), LSTAT("file")));
	EXPECT_EQ(FSTAT(reader).st_mode, S_IFREG | 0600);
}

FILE_TEST(data, shared_mapping_outlives_its_descriptor)
{
	int fd = OPEN("file", O_RDWR);
	char *view = map(fd, PROT_READ | PROT_WRITE, MAP_SHARED);

	EXPECT_OK(close(fd));
	view[0] = 'a';
	EXPECT_STREQ(contents("file"), "a123456789");
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		map(OPEN("file", O_RDWR), PROT_WRITE, MAP_SHARED)[1] = 'b';
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_STREQ(view, "ab23456789");
	EXPECT_OK(msync(view, PAGE, MS_SYNC));
	EXPECT_OK(munmap(view, PAGE));
	EXPECT_STREQ(contents("file"), "ab23456789");
}

FILE_TEST(data, read_only_mapping_cannot_write)
{
	int fd = OPEN("file", O_RDONLY);

	EXPECT_ERRNO(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), EACCES);
	EXPECT_ERRNO(mprotect(map(fd, PROT_READ, MAP_SHARED), PAGE, PROT_WRITE), EACCES);
	map(fd, PROT_WRITE, MAP_PRIVATE)[0] = 'x';
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}

GUEST_TEST(data, address_space_can_be_reserved)
{
	const size_t size = 64UL << 30;

	EXPECT_OK(munmap(EXPECT_OK(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
			 size));
}

FILE_TEST(data, truncate)
{
	char bytes[8];

	EXPECT_OK(truncate("link", 4));
	EXPECT_STREQ(contents("file"), "0123");
	EXPECT_OK(truncate("file", 6));
	EXPECT_EQ(read(OPEN("file", O_RDONLY), bytes, sizeof(bytes)), 6);
	EXPECT(memcmp(bytes, "0123\0\0", 6) == 0);

	int fd = OPEN("other", O_RDWR);
	EXPECT_OK(lseek(fd, 4, SEEK_SET));
	EXPECT_OK(ftruncate(fd, 2));
	EXPECT_EQ(lseek(fd, 0, SEEK_CUR), 4);
	EXPECT_EQ(LSTAT("other").st_size, 2);
}

FILE_TEST(data, truncate_errors)
{
	EXPECT_OK(mkfifo("fifo", 0644));
	EXPECT_ERRNO(truncate("fifo", 0), EINVAL);
	EXPECT_ERRNO(truncate("dir", 0), EISDIR);
	EXPECT_ERRNO(truncate("missing", 0), ENOENT);
	EXPECT_ERRNO(truncate("file", -1), EINVAL);
	EXPECT_ERRNO(ftruncate(OPEN("file", O_RDONLY), 0), EINVAL);
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}

FILE_TEST(data, holes_take_no_room)
{
	const off_t size = 64 << 20;

	EXPECT_OK(truncate("file", size));
	EXPECT_EQ(LSTAT("file").st_size, size);
	EXPECT(LSTAT("file").st_blocks * 512 < size / 8);
}

FILE_TEST(data, fallocate)
{
	int fd = OPEN("file", O_RDWR);

	EXPECT_OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, PAGE));
	EXPECT_EQ(LSTAT("file").st_size, 10);
	EXPECT_OK(fallocate(fd, 0, PAGE, PAGE));
	EXPECT_EQ(LSTAT("file").st_size, 2 * PAGE);
	EXPECT_OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3, 2));
	EXPECT(memcmp(contents("file"), "012\0\00056789", 10) == 0);
	EXPECT_ERRNO(fallocate(fd, 0, 0, 0), EINVAL);
	EXPECT_ERRNO(fallocate(fd, 0, -1, 1), EINVAL);
	EXPECT_ERRNO(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
	EXPECT_ERRNO(fallocate(OPEN("other", O_RDONLY), 0, 0, PAGE), EBADF);
	EXPECT_ERRNO(fallocate(event_new().fds[1], 0, 0, PAGE), ESPIPE);
}

FILE_TEST(data, copies_inside_the_kernel)
{
	int source = OPEN("file", O_RDONLY), target = OPEN("made", O_RDWR | O_CREAT);
	struct event pipe = event_new();
	int left = 0;

	EXPECT_EQ(sendfile(target, source, NULL, 3), 3);
	EXPECT_EQ(splice(source, NULL, pipe.fds[1], NULL, 3, 0), 3);
	EXPECT_EQ(splice(pipe.fds[0], NULL, target, NULL, 3, 0), 3);
	EXPECT_OK(ioctl(source, FIONREAD, &left));
	EXPECT_EQ(left, 4);
	/* An image file and one in memory are on two of the host's file systems. */
	if (copy_file_range(source, NULL, target, NULL, 100, 0) < 0) {
		EXPECT_EQ(errno, EXDEV);
		EXPECT_EQ(sendfile(target, source, NULL, 100), 4);
	}
	EXPECT_EQ(copy_file_range(target, &(off_t){ 0 }, OPEN("copy", O_WRONLY | O_CREAT), NULL,
				  100, 0),
		  10);
	EXPECT_STREQ(contents("copy"), FILE_TEXT);
	EXPECT_OK(fdatasync(target));
	EXPECT_STREQ(contents("made"), FILE_TEXT);
}

GUEST_TEST(data, memfd)
{
	int fd = EXPECT_OK(memfd_create("notes", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	put_text(fd, "kept");
	EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	EXPECT(S_ISREG(FSTAT(fd).st_mode));
	EXPECT_EQ(FSTAT(fd).st_size, 4);
	EXPECT_EQ(FSTAT(fd).st_nlink, 0);
	EXPECT_STREQ(link_target(fd_path(fd)), "/memfd:notes (deleted)");
	EXPECT_STREQ(contents(fd_path(fd)), "kept");
	EXPECT_OK(fchmod(fd, 0600));
	EXPECT_EQ(FSTAT(fd).st_mode, S_IFREG | 0600);
	EXPECT_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
	EXPECT_ERRNO(write(fd, "x", 1), EPERM);
	EXPECT_ERRNO(memfd_create(repeated('n', 250), 0), EINVAL);
	EXPECT_ERRNO(memfd_create("notes", 1U << 20), EINVAL);
}

FILE_TEST(data, files_cannot_be_sealed)
{
	int fd = OPEN("file", O_RDWR);

	EXPECT_EQ(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), -1);
	EXPECT_EQ(write(fd, "x", 1), 1);
}
