/* The operations on files that are over at once. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "tools/inside/entry.h"
#include "tools/inside/operations.h"
#include "tools/inside/reply.h"

#define OPEN_FOLDERS 32

void operation_stat(char **arguments)
{
	autofree char *path = resolve_path(arguments[0]);

	reply_entry(path);
}

void operation_mkdir(char **arguments)
{
	autofree char *path = resolve_path(arguments[0]);
	struct stat st;

	if (stat(path, &st) == 0)
		fail(S_ISDIR(st.st_mode) ? -EEXIST : -ENOTDIR, "make the folder", path);
	make_parents(path);
	must(mkdir(path, ACCESSPERMS), "make the folder", path);
	reply_entry(path);
}

void operation_move(char **arguments)
{
	autofree char *from = resolve_path(arguments[0]);
	autofree char *to = resolve_path(arguments[1]);
	autofree char *both = xasprintf("%s to %s", from, to);

	must(lstat(from, &(struct stat){ 0 }), "move", from);
	make_parents(to);
	must(rename(from, to), "move", both);
	reply_entry(to);
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *place)
{
	if (remove(path) < 0 && errno != ENOENT)
		fail(last_error(), "remove", path);
	return 0;
}

void operation_remove(char **arguments)
{
	autofree char *path = resolve_path(arguments[0]);

	if (nftw(path, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT &&
	    errno != ENOTDIR)
		fail(last_error(), "remove", path);
	reply_done();
}

static void list_one(const char *path, bool is_folder)
{
	const size_t before = reply.length, start = wire_begin(&reply, WIRE_ENTRY);

	/* It may have gone meanwhile. */
	if (put_entry_fields(&reply, path) < 0)
		buf_truncate(&reply, before);
	else
		wire_end(&reply, start);
	if (reply.length >= WIRE_CHUNK)
		reply_flush();
}

void operation_list(char **arguments)
{
	autofree char *path = resolve_path(arguments[0]);
	const int err = walk_folder(path, number_argument(arguments[1]), list_one);

	if (err < 0)
		fail(err, "list", path);
	reply_done();
}

void operation_read(char **arguments)
{
	static char chunk[WIRE_CHUNK];
	autofree char *path = resolve_path(arguments[0]);
	autoclose int fd = (int)must(open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY), "read", path);
	struct stat st;

	must(fstat(fd, &st), "read", path);
	if (S_ISDIR(st.st_mode))
		fail(-EISDIR, "read", path);
	if (!S_ISREG(st.st_mode))
		refuse(-EINVAL, "cannot read %s: it is not a regular file", path);
	reply_entry(path);
	for (long got; (got = must(read(fd, chunk, sizeof(chunk)), "read", path)) > 0;) {
		wire_put(&reply, WIRE_DATA, chunk, (size_t)got);
		reply_flush();
	}
	reply_done();
}
