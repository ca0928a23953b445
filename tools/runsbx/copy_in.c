#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <search.h>

#include "fs/transfer.h"
#include "tools/runsbx/copy.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/progress.h"

/* The name under which a file with several was sent. */
struct first_name {
	dev_t dev;
	ino_t ino;
	char path[];
};

struct sender {
	struct transfer transfer;
	struct progress progress;
	void *first_names; /* a tsearch() tree */
};

static int compare_inodes(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct first_name, path));
}

/* Returns `path` itself if this is the first. */
static const char *first_name_of(struct sender *sender, const struct stat *st, const char *path)
{
	if (S_ISDIR(st->st_mode) || st->st_nlink < 2)
		return path;

	autofree struct first_name *name = xcalloc(1, sizeof(*name) + strlen(path) + 1);
	*name = (struct first_name){ st->st_dev, st->st_ino };
	memcpy(name->path, path, strlen(path));

	struct first_name *const *found = tsearch(name, &sender->first_names, compare_inodes);
	if (found && *found != name)
		return (*found)->path;
	if (found)
		take_ptr(&name);
	return path;
}

static int open_contents(const char *host_path, struct record *record)
{
	autoclose int fd =
		check(open(host_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fd < 0 ? fd : last_error();
	if ((uint64_t)st.st_size > CHANGE_MAX_SIZE)
		return -EFBIG;
	record->change.size = (uint64_t)st.st_size;
	record->contents = CONTENTS_LENT;
	record->fd = take_fd(&fd);
	return 0;
}

static int send_entry(struct sender *sender, const FTSENT *entry, const char *path)
{
	const struct stat *st = entry->fts_statp;
	const char *first = first_name_of(sender, st, path);
	char text[PATH_MAX] = "";
	struct record record = { .type = RECORD_CHANGE,
				 .change = { .kind = first == path ? CHANGE_PUT : CHANGE_LINK,
					     .path = path,
					     .target = first == path ? text : first,
					     .mode = st->st_mode,
					     .rdev = st->st_rdev,
					     .mtime = st->st_mtim } };
	int err = 0;

	if (first == path && S_ISREG(st->st_mode))
		err = open_contents(entry->fts_accpath, &record);
	else if (first == path && S_ISLNK(st->st_mode))
		err = (int)check_long(readlink(entry->fts_accpath, text, sizeof(text) - 1));
	if (err < 0)
		return err;
	err = transfer_send(&sender->transfer, &record);
	progress_add(&sender->progress, 1, record.change.size);
	return err;
}

static int send_entries(struct sender *sender, FTS *tree, struct buf *why)
{
	size_t top_length = 0;

	for (const FTSENT *entry; (entry = fts_read(tree));) {
		const int info = entry->fts_info;

		if (entry->fts_level == FTS_ROOTLEVEL)
			top_length = entry->fts_pathlen;
		if (info == FTS_DP || info == FTS_DC ||
		    (info == FTS_DEFAULT && S_ISSOCK(entry->fts_statp->st_mode)))
			continue;

		const char *path = entry->fts_path + top_length;
		int err = info == FTS_DNR || info == FTS_NS || info == FTS_ERR
				  ? -entry->fts_errno
				  : send_entry(sender, entry, path + strspn(path, "/"));
		if (err < 0 && err != -EPIPE)
			return explain(why, err, "cannot read '%s': %s; name what you can read",
				       entry->fts_path, strerror(-err));
		if (err < 0)
			return err;
	}
	return errno ? explain(why, last_error(), "cannot walk the folder: %s", strerror(errno))
		     : 0;
}

int copy_send_tree(int socket, const char *host_path, bool quiet, struct buf *why)
{
	struct sender sender = { .transfer.socket = socket,
				 .progress =
					 progress_start(quiet ? -1 : STDERR_FILENO, "copying") };
	FTS *tree =
		fts_open((char *[]){ (char *)host_path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int err = tree ? send_entries(&sender, tree, why)
		       : explain(why, last_error(), "cannot read '%s': %s", host_path,
				 strerror(errno));

	if (err == 0)
		err = transfer_send(&sender.transfer, &(struct record){ .type = RECORD_END });
	if (tree)
		fts_close(tree);
	progress_clear(&sender.progress);
	tdestroy(sender.first_names, free);
	transfer_free(&sender.transfer);
	return err;
}
