#include "tools/archive/image_tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>

#include "fs/image_format.h"
#include "platform/hash.h"
#include "tools/runsbx/dest.h"
#include "tools/runsbx/paths.h"

#define MAX_STRINGS_BYTES (1u << 30)

/* What an inode of the tree stands for. One that is removed keeps this until its number is reused.
 */
struct inode {
	struct hash_link link;
	struct inode *older;
	ino_t number;
	unsigned int layer; /* the last that named it */
	struct image_attr attr;
};

struct image_tree {
	int root;
	unsigned int layer;
	struct hash_table inodes;
	struct inode *newest;
	size_t implied_count;
	/* The folder that was last resolved, since archives list neighbours together. */
	char *last_path;
	int last_fd;
};

static const struct image_attr implied_folder = { .mode = S_IFDIR | 0755,
						  .mtime.tv_nsec = UTIME_OMIT };

/* Finds the inode of `name`, or of `dir` itself for "". */
static int find(struct image_tree *tree, int dir, const char *name, struct stat *st,
		struct inode **out)
{
	if (fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return last_error();

	const uint64_t hash = hash_number(st->st_ino, 0);
	hash_for_each_match(inode, &tree->inodes, hash, struct inode, link) {
		*out = inode;
		if (inode->number == st->st_ino)
			return 0;
	}
	*out = xmemdup(&(struct inode){ .older = tree->newest,
					.number = st->st_ino,
					.attr = implied_folder },
		       sizeof(struct inode));
	tree->newest = *out;
	hash_insert(&tree->inodes, &(*out)->link, hash);
	return 0;
}

/* With a NULL `attr`, it only notes that this layer names the inode. */
static int describe(struct image_tree *tree, int dir, const char *name,
		    const struct image_attr *attr)
{
	struct inode *inode;
	struct stat st;
	int err = find(tree, dir, name, &st, &inode);

	if (err < 0)
		return err;
	inode->layer = tree->layer;
	if (attr) {
		buf_free(&inode->attr.xattrs);
		inode->attr = *attr;
	}
	return 0;
}

struct image_tree *image_tree_new(int root)
{
	return xmemdup(&(struct image_tree){ .root = root, .last_fd = -1 },
		       sizeof(struct image_tree));
}

static void forget_last(struct image_tree *tree)
{
	free(take_ptr(&tree->last_path));
	close_fd(&tree->last_fd);
}

void image_tree_free(struct image_tree **tree)
{
	if (!*tree)
		return;
	for (struct inode *inode = (*tree)->newest, *older; inode; inode = older) {
		older = inode->older;
		buf_free(&inode->attr.xattrs);
		free(inode);
	}
	hash_clear(&(*tree)->inodes);
	forget_last(*tree);
	close_fd(&(*tree)->root);
	free(take_ptr(tree));
}

void image_tree_next_layer(struct image_tree *tree)
{
	tree->layer++;
}

size_t image_tree_implied_count(const struct image_tree *tree)
{
	return tree->implied_count;
}

static int resolve(const struct image_tree *tree, const char *path, size_t length)
{
	autofree char *text = xasprintf("/%.*s", (int)length, path);

	return path_open_confined(tree->root, text, O_DIRECTORY, RESOLVE_IN_ROOT);
}

static int make_folders(struct image_tree *tree, const char *path)
{
	autoclose int dir = resolve(tree, path, 0);

	for (const char *start = path, *end; dir >= 0 && *start; start = end + (*end == '/')) {
		end = strchrnul(start, '/');

		autofree char *name = xasprintf("%.*s", (int)(end - start), start);
		int err = 0;
		if (mkdirat(dir, name, S_IRWXU) == 0) {
			tree->implied_count++;
			err = describe(tree, dir, name, &implied_folder);
		} else if (errno != EEXIST) {
			err = last_error();
		}
		close(dir);
		dir = err < 0 ? err : resolve(tree, path, (size_t)(end - path));
	}
	return take_fd(&dir);
}

/* The folder that holds the last name of `path`: a descriptor that lasts until the next call. */
static int parent_of(struct image_tree *tree, const char *path, bool create, const char **name)
{
	const char *slash = strrchr(path, '/');
	autofree char *folder = xasprintf("%.*s", slash ? (int)(slash - path) : 0, path);

	*name = slash ? slash + 1 : path;
	if (path[0] && !dest_path_is_valid(path))
		return -EINVAL;
	if (tree->last_fd >= 0 && streq(tree->last_path, folder))
		return tree->last_fd;
	forget_last(tree);
	tree->last_fd = resolve(tree, folder, strlen(folder));
	if (tree->last_fd == -ENOENT && create)
		tree->last_fd = make_folders(tree, folder);
	tree->last_path = take_ptr(&folder);
	return tree->last_fd;
}

int image_tree_ensure_folder(struct image_tree *tree, const char *path)
{
	autoclose int fd = make_folders(tree, path);

	return MIN(fd, 0);
}

static int make(int dir, const char *name, mode_t mode, const char *target)
{
	if (S_ISDIR(mode))
		return check(mkdirat(dir, name, S_IRWXU));
	if (S_ISLNK(mode))
		return check(symlinkat(target, dir, name));
	return check(openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

static bool is_folder(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
	       S_ISDIR(st.st_mode);
}

int image_tree_add(struct image_tree *tree, const char *path, struct image_attr *attr,
		   const char *target)
{
	const char *name;
	const int dir = parent_of(tree, path, true, &name);
	int made = dir < 0 ? dir : path[0] ? make(dir, name, attr->mode, target) : -EEXIST;

	if (made == -EEXIST && S_ISDIR(attr->mode) && is_folder(dir, name)) {
		made = 0;
	} else if (made == -EEXIST) {
		made = dest_remove_tree(dir, name);
		if (made == 0)
			made = make(dir, name, attr->mode, target);
	}
	if (made < 0)
		return made;

	autoclose int fd = S_ISDIR(attr->mode) || S_ISLNK(attr->mode) ? -1 : made;
	int err = describe(tree, dir, name, attr);
	if (err < 0)
		return err;
	attr->xattrs = (struct buf){ 0 };
	return S_ISREG(attr->mode) ? take_fd(&fd) : 0;
}

int image_tree_link(struct image_tree *tree, const char *path, const char *existing)
{
	const char *name, *existing_name;
	int err = parent_of(tree, existing, false, &existing_name);
	autoclose int from = err < 0 ? err : check(fcntl(err, F_DUPFD_CLOEXEC, 0));
	const int dir = from < 0 ? from : parent_of(tree, path, true, &name);

	if (dir < 0)
		return dir;
	/* GNU tar stores a file that it was given twice as a link to itself. */
	err = streq(path, existing) ? 0 : dest_remove_tree(dir, name);
	if (err == 0 && !streq(path, existing))
		err = check(linkat(from, existing_name, dir, name, 0));
	return err < 0 ? err : describe(tree, dir, name, NULL);
}

/* Adds the path of each name in the folder at `path`, where "" is `root` itself. */
static int list_below(int root, const char *path, struct strlist *paths)
{
	autolist struct strlist names = { 0 };
	const char *name = ".";
	autoclose int parent = path[0] ? dest_parent(root, path, false, &name) : check(dup(root));
	autoclose int dir =
		parent < 0 ? parent : check(openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	int err = dir < 0 ? dir : dest_list(dir, &names);

	for (size_t i = 0; i < names.count; i++)
		strlist_add(paths,
			    path[0] ? path_join(path, names.items[i]) : xstrdup(names.items[i]));
	return err;
}

/* Spares what this layer has added, wherever in the archive its whiteout stands. */
static int prune(struct image_tree *tree, int root, struct strlist *paths)
{
	int err = 0;

	for (size_t i = 0; i < paths->count && (err == 0 || err == -ENOTDIR); i++)
		err = list_below(root, paths->items[i], paths);
	if (err < 0 && err != -ENOTDIR)
		return err;
	for (size_t i = paths->count; i-- > 0;) {
		const char *name;
		autoclose int dir = dest_parent(root, paths->items[i], false, &name);
		struct inode *inode;
		struct stat st;

		err = dir < 0 ? dir : find(tree, dir, name, &st, &inode);
		if (err == 0 && inode->layer != tree->layer)
			err = check(unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0));
		if (err < 0 && err != -ENOTEMPTY)
			return err;
	}
	return 0;
}

int image_tree_white_out(struct image_tree *tree, const char *path, bool contents)
{
	autolist struct strlist paths = { 0 };
	const char *name;
	const int dir = parent_of(tree, path, false, &name);
	int err = MIN(dir, 0);

	if (err == 0 && contents)
		err = list_below(dir, name, &paths);
	else if (err == 0)
		strlist_add(&paths, xstrdup(name));
	if (err == 0)
		err = prune(tree, dir, &paths);
	forget_last(tree);
	return err == -ENOENT || err == -ENOTDIR ? 0 : err;
}

struct index {
	struct buf records, strings;
	/* The folders that are yet to be listed, and the numbers of their records. */
	struct strlist folders;
	struct buf numbers;
	uint64_t bytes;
};

static void index_free(struct index *index)
{
	buf_free(&index->records);
	buf_free(&index->strings);
	strlist_free(&index->folders);
	buf_free(&index->numbers);
}

static int add_record(struct image_tree *tree, struct index *index, int dir, uint32_t parent,
		      const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	struct inode *inode;
	struct stat st;
	int err = find(tree, dir, name, &st, &inode);

	if (err < 0)
		return err;

	const struct image_attr *attr = &inode->attr;
	const struct timespec times[] = { attr->mtime, attr->mtime };
	struct image_record record = {
		.parent = parent,
		.name = (uint32_t)index->strings.length,
		.mode = attr->mode,
		.uid = attr->uid,
		.gid = attr->gid,
		.major = major(attr->rdev),
		.minor = minor(attr->rdev),
		.xattrs = (uint32_t)(index->strings.length + strlen(name) + 1),
		.xattrs_size = (uint32_t)attr->xattrs.length,
	};
	buf_append(&index->strings, name, strlen(name) + 1);
	if (attr->xattrs.length > 0)
		buf_append(&index->strings, attr->xattrs.data, attr->xattrs.length + 1);
	if (index->strings.length > MAX_STRINGS_BYTES)
		return -E2BIG;
	if (S_ISDIR(st.st_mode)) {
		strlist_add(&index->folders, xstrdup(path));
		buf_put_u32(&index->numbers, (uint32_t)(index->records.length / sizeof(record)));
	}
	buf_append(&index->records, &record, sizeof(record));
	index->bytes += (uint64_t)st.st_blocks * S_BLKSIZE /
			(S_ISDIR(st.st_mode) ? 1 : MAX(st.st_nlink, 1));
	return check(utimensat(dir, name[0] ? name : ".", times, AT_SYMLINK_NOFOLLOW));
}

static int add_children(struct image_tree *tree, struct index *index, size_t folder)
{
	const uint32_t number = ((const uint32_t *)(const void *)index->numbers.data)[folder];
	autolist struct strlist paths = { 0 };
	const char *name;
	int err = list_below(tree->root, index->folders.items[folder], &paths);

	if (err < 0 || paths.count == 0)
		return err;

	autoclose int dir = dest_parent(tree->root, paths.items[0], false, &name);
	err = MIN(dir, 0);
	for (size_t i = 0; i < paths.count && err == 0; i++)
		err = add_record(tree, index, dir, number, paths.items[i]);
	return err;
}

/* A level at a time, with sorted names, is the order that the records need. */
int image_tree_finish(struct image_tree *tree, int fd, uint64_t *bytes)
{
	__attribute__((cleanup(index_free))) struct index index = { 0 };
	struct image_header header = { .magic = IMAGE_MAGIC };
	int err = add_record(tree, &index, tree->root, 0, "");

	for (size_t i = 0; i < index.folders.count && err == 0; i++)
		err = add_children(tree, &index, i);
	header.record_count = index.records.length / sizeof(struct image_record);
	*bytes = index.bytes + index.records.length + index.strings.length;
	if (err == 0)
		err = write_all(fd, &header, sizeof(header));
	if (err == 0)
		err = write_all(fd, index.records.data, index.records.length);
	return err < 0 ? err : write_all(fd, index.strings.data, index.strings.length);
}
