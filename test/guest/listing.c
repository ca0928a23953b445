/* Reading folders, which in the sandbox merges the image with what has changed. */
#include "test/guest/guest.h"

#include <dirent.h>

#define MAX_NUMBER 3000

/* How often each numbered name has been listed. */
struct tally {
	int numbers[MAX_NUMBER];
	int dots;
};

static void count_name(struct tally *tally, const char *name)
{
	int number = parse_index(name);

	if (streq(name, ".") || streq(name, ".."))
		tally->dots++;
	else if (number >= 0 && number < MAX_NUMBER)
		tally->numbers[number]++;
	else
		FAIL("the listing holds \"%s\"", name);
}

/* One getdents64() of at most `size` bytes. Returns false at the end. */
static bool count_batch(struct tally *tally, int fd, size_t size)
{
	autofree char *buffer = xcalloc(size, 1);
	long length = EXPECT_OK(SYS(getdents64, fd, buffer, size));

	for (long at = 0; at < length;) {
		const struct dirent64 *entry = (const void *)(buffer + at);

		EXPECT(entry->d_reclen > 0 && entry->d_reclen % 8 == 0);
		count_name(tally, entry->d_name);
		at += entry->d_reclen;
	}
	return length > 0;
}

static void count_rest(struct tally *tally, int fd, size_t size)
{
	while (count_batch(tally, fd, size))
		;
}

static void expect_once_each(const struct tally *tally, int from, int to)
{
	EXPECT_EQ(tally->dots, 2);
	for (int i = 0; i < MAX_NUMBER; i++) {
		if (tally->numbers[i] != (i >= from && i < to))
			FAIL("%d was listed %d times", i, tally->numbers[i]);
	}
}

static void add_numbers(int from, int to)
{
	for (int i = from; i < to; i++)
		put_file(xasprintf("many/%d", i), "", 0644);
}

FILE_TEST(listing, shows_changes)
{
	EXPECT_STREQ(listing("dir"), "inner sub up");
	put_file("dir/inner", "changed", 0644);
	put_file("dir/added", "", 0644);
	EXPECT_OK(unlink("dir/up"));
	EXPECT_OK(rename("dir/sub", "dir/renamed"));
	EXPECT(!exists("dir/sought"));
	EXPECT_STREQ(listing("dir"), "added inner renamed");
}

FILE_TEST(listing, agrees_with_stat)
{
	int count = 0;

	EXPECT_OK(mkfifo("dir/fifo", 0644));
	put_file("dir/inner", "changed", 0644);
	EXPECT_OK(chdir("dir"));
	DIR *dir = fdopendir(OPEN(".", O_RDONLY));
	EXPECT(dir);
	for (const struct dirent *entry; (entry = readdir(dir)); count++) {
		EXPECT_EQ(entry->d_type, IFTODT(LSTAT(entry->d_name).st_mode));
		EXPECT_EQ(entry->d_ino, LSTAT(entry->d_name).st_ino);
	}
	EXPECT_EQ(count, 6);
}

FILE_TEST(listing, small_buffers)
{
	for (int i = 0; i < 10; i++)
		EXPECT_OK(unlink(xasprintf("many/%d", i)));
	add_numbers(30, 60);
	for (size_t size = 24; size < 200; size += 29) {
		struct tally tally = { 0 };

		count_rest(&tally, OPEN("many", O_RDONLY), size);
		expect_once_each(&tally, 10, 60);
	}
}

GUEST_TEST(listing, large_folder)
{
	struct tally tally = { 0 };

	add_numbers(MANY_COUNT, MAX_NUMBER);
	count_rest(&tally, OPEN("many", O_RDONLY), 1 << 20);
	expect_once_each(&tally, 0, MAX_NUMBER);
}

FILE_TEST(listing, old_getdents)
{
	struct old_dirent {
		unsigned long inode, offset;
		unsigned short length;
		char name[];
	};
	char *buffer = xcalloc(100, 1);
	struct tally tally = { 0 };
	int fd = OPEN("many", O_RDONLY);

	for (long length; (length = EXPECT_OK(SYS(getdents, fd, buffer, 100L)));) {
		for (long at = 0; at < length;) {
			const struct old_dirent *entry = (const void *)(buffer + at);

			count_name(&tally, entry->name);
			at += entry->length;
			EXPECT_EQ(buffer[at - 1], entry->name[0] == '.' ? DT_DIR : DT_REG);
		}
	}
	expect_once_each(&tally, 0, MANY_COUNT);
}

FILE_TEST(listing, errors_lose_no_entry)
{
	int fd = OPEN("many", O_RDONLY), removed = OPEN("emptydir", O_RDONLY);
	struct tally tally = { 0 };
	char buffer[256];

	EXPECT_ERRNO(SYS(getdents64, fd, buffer, 8L), EINVAL);
	EXPECT_ERRNO(SYS(getdents64, fd, bad_address(), PAGE), EFAULT);
	count_rest(&tally, fd, PAGE);
	expect_once_each(&tally, 0, MANY_COUNT);

	EXPECT_ERRNO(SYS(getdents64, OPEN("file", O_RDONLY), buffer, sizeof(buffer)), ENOTDIR);
	EXPECT_ERRNO(SYS(getdents64, CLOSED_FD, buffer, sizeof(buffer)), EBADF);
	EXPECT_OK(rmdir("emptydir"));
	EXPECT_ERRNO(SYS(getdents64, removed, buffer, sizeof(buffer)), ENOENT);
}

FILE_TEST(listing, seekdir_returns_to_an_entry)
{
	enum {
		COUNT = MANY_COUNT + 10 + 2
	};
	const char *names[COUNT];
	long places[COUNT];

	add_numbers(MANY_COUNT, MANY_COUNT + 10);
	DIR *dir = fdopendir(OPEN("many", O_RDONLY));
	EXPECT(dir);
	for (int i = 0; i < COUNT; i++) {
		places[i] = telldir(dir);
		const struct dirent *entry = readdir(dir);
		EXPECT(entry);
		names[i] = xstrdup(entry->d_name);
	}
	EXPECT(!readdir(dir));
	for (int i = COUNT - 1; i >= 0; i -= 3) {
		seekdir(dir, places[i]);
		const struct dirent *entry = readdir(dir);
		EXPECT(entry);
		EXPECT_STREQ(entry->d_name, names[i]);
	}
}

FILE_TEST(listing, rewinding_shows_changes)
{
	int fd = OPEN("many", O_RDONLY);
	struct tally before = { 0 }, after = { 0 };

	count_rest(&before, fd, PAGE);
	EXPECT_OK(unlink("many/0"));
	add_numbers(MANY_COUNT, MANY_COUNT + 1);
	EXPECT_EQ(lseek(fd, 0, SEEK_SET), 0);
	count_rest(&after, fd, PAGE);
	expect_once_each(&before, 0, MANY_COUNT);
	expect_once_each(&after, 1, MANY_COUNT + 1);
}

FILE_TEST(listing, deleting_what_was_listed_skips_nothing)
{
	const int count = MANY_COUNT + 20;
	struct tally tally = { 0 };

	add_numbers(MANY_COUNT, count);
	int fd = OPEN("many", O_RDONLY);
	while (count_batch(&tally, fd, 100)) {
		for (int i = 0; i < count; i++) {
			if (tally.numbers[i] && exists(xasprintf("many/%d", i)))
				EXPECT_OK(unlink(xasprintf("many/%d", i)));
		}
	}
	expect_once_each(&tally, 0, count);
	EXPECT_OK(rmdir("many"));
}

FILE_TEST(listing, changing_files_repeats_nothing)
{
	int fd = OPEN("many", O_RDONLY);
	struct tally tally = { 0 };

	count_batch(&tally, fd, 400);
	for (int i = 0; i < MANY_COUNT; i++)
		put_file(xasprintf("many/%d", i), "changed", 0644);
	count_rest(&tally, fd, 400);
	expect_once_each(&tally, 0, MANY_COUNT);
}

FILE_TEST(listing, duplicates_share_a_position)
{
	int fd = OPEN("many", O_RDONLY), copy = EXPECT_OK(dup(fd)), apart = OPEN("many", O_RDONLY);
	struct tally shared = { 0 }, own = { 0 };

	while (count_batch(&shared, fd, 100) && count_batch(&shared, copy, 100))
		count_batch(&own, apart, 50);
	count_rest(&own, apart, PAGE);
	expect_once_each(&shared, 0, MANY_COUNT);
	expect_once_each(&own, 0, MANY_COUNT);
}

FILE_TEST(listing, children_share_a_position)
{
	int fd = OPEN("many", O_RDONLY);
	struct tally tally = { 0 };
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		count_rest(&tally, fd, PAGE);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
	EXPECT(!count_batch(&tally, fd, PAGE));
}
