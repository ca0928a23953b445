/*
 * Applies seeded random file operations to the working folder, and prints each with its result.
 *
 *   model prepare SEED     fills an empty folder
 *   model run SEED STEPS   works on such a folder, then prints the tree that is left
 *
 * It never prints what may differ between file systems (inode numbers, listing order, a folder's
 * size and links), nor bytes read through a read-only descriptor, which a copy-up may leave stale.
 *
 * No path can leave the tree: a link's target holds plain names only, so each name leads strictly
 * downwards, and ".." only ever follows a name.
 */
#include "test/guest/warm.h"
#include "test/model/model.h"

#define TOP "tree"
#define MAX_SIZE (1 << 20)

const char *const names[] = { "a", "b", "c", "d" };
const char *const xattr_names[] = { "user.x", "user.y" };
bool has_xattrs;

static uint64_t random_state;

/* Knuth's linear congruential generator. */
unsigned roll(size_t bound)
{
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (unsigned)((random_state >> 33) % bound);
}

char *draw_names(void)
{
	static const int depths[] = { 1, 1, 1, 2, 2, 2, 3 };
	char *path = xstrdup(PICK(names));

	for (int depth = PICK(depths); depth > 1; depth--)
		path = xasprintf("%s/%s", path, PICK(names));
	return path;
}

long report(const char *call, long result)
{
	const char *outcome = result < 0 ? strerrorname_np(errno) : "ok";

	printf(" %s = %s", call, outcome);
	return result;
}

void print_stat(const struct stat *st)
{
	printf(" mode=%o owner=%u:%u", st->st_mode, st->st_uid, st->st_gid);
	if (!S_ISDIR(st->st_mode))
		printf(" links=%lu size=%ld", st->st_nlink, st->st_size);
	/* File systems disagree on whether removal dates a folder. */
	if (S_ISDIR(st->st_mode) && st->st_nlink == 0)
		printf(" removed");
	else if (st->st_mtime < OLD_TIME + 1000)
		printf(" mtime=%ld", st->st_mtime);
}

void print_contents(int fd)
{
	static unsigned char data[MAX_SIZE];
	long length = TRY(pread(fd, data, sizeof(data), 0));
	unsigned sum = 0;

	for (long i = 0; i < length; i++)
		sum = sum * 31 + data[i];
	if (length >= 0)
		printf(" bytes=%ld sum=%x", length, sum);
}

/* Hard links show as one number: the order in which the dump first met their inode. */
static size_t inode_rank(ino_t inode)
{
	static ino_t seen[4096];
	static size_t count;
	size_t rank = 0;

	while (rank < count && seen[rank] != inode)
		rank++;
	if (rank == count && count < ARRAY_SIZE(seen))
		seen[count++] = inode;
	return rank;
}

static void dump(const char *path)
{
	char text[64] = "";
	struct stat st;

	if (lstat(path, &st) < 0)
		return;
	printf("\nfinal %s", path);
	print_stat(&st);
	if (S_ISLNK(st.st_mode)) {
		if (TRY(readlink(path, text, sizeof(text) - 1)) > 0)
			printf(" %s", text);
		return;
	}
	TRY(chmod(path, 0700));
	for (size_t i = 0; i < ARRAY_SIZE(xattr_names); i++) {
		if (getxattr(path, xattr_names[i], text, 1) == 1)
			printf(" %s=%c", xattr_names[i], text[0]);
	}
	if (S_ISREG(st.st_mode)) {
		autoclose int fd = open(path, O_RDONLY);

		printf(" inode=%zu", inode_rank(st.st_ino));
		print_contents(fd);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		dump(xasprintf("%s/%s", path, names[i]));
}

static void run(int steps)
{
	autoclose int top = open(".", O_RDONLY);

	has_xattrs = getxattr(".", "user.supported", NULL, 0) >= 0;
	for (int step = 1; step <= steps; step++) {
		printf("\n%d:", step);
		apply_random_operation();
		/* One unlucky chmod of the top would make all later steps fail alike. */
		if (fchmod(top, 0755) < 0)
			fatal("fchmod: %m");
	}
	dump(".");
	putchar('\n');
}

/* Errors are left to show as a thinner tree: both sides start from the same one anyway. */
static void populate(const char *folder, int depth)
{
	static const struct timespec old_times[2] = { { .tv_sec = OLD_TIME },
						      { .tv_sec = OLD_TIME } };
	static const char *last_file;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *path = xasprintf("%s/%s", folder, names[i]);
		unsigned kind = roll(10) + 2 * depth;

		if (kind < 6 && TRY(mkdir(path, 0755)) == 0) {
			populate(path, depth + 1);
		} else if (kind == 6) {
			TRY(symlink(draw_names(), path));
		} else if (kind == 7 && last_file) {
			TRY(link(last_file, path));
		} else if (kind < 11) {
			autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);

			TRY(pwrite(fd, path, strlen(path), roll(MAX_OFFSET)));
			last_file = path;
		}
		lsetxattr(path, PICK(xattr_names), "0", 1, 0);
		TRY(utimensat(AT_FDCWD, path, old_times, AT_SYMLINK_NOFOLLOW));
	}
}

int main(int argc, char **argv)
{
	bool preparing = argc == 3 && streq(argv[1], "prepare");

	if (!preparing && (argc != 4 || !streq(argv[1], "run")))
		fatal("usage: model prepare SEED | model run SEED STEPS");
	random_state = (uint64_t)parse_index(argv[2]) * 0x9e3779b97f4a7c15ULL;
	umask(022);
	if ((preparing && mkdir(TOP, 0755) < 0) || chdir(TOP) < 0)
		fatal(TOP ": %m");
	if (preparing) {
		setxattr(".", "user.supported", "", 0, 0);
		populate(".", 0);
	} else {
		warm_fast_path();
		run(parse_index(argv[3]));
	}
	return 0;
}
