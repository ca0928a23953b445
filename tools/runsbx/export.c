#include "tools/runsbx/export.h"

#include <fnmatch.h>
#include <sys/mman.h>

#include "fs/transfer.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

int export_open(int connection, enum export_kind kind, const char *path, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf payload = { 0 };
	int ends[2];
	int err = transfer_pair(ends);

	if (err < 0)
		return explain(why, err, "cannot ask for files: %s; raise ulimit -n",
			       strerror(-err));

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];
	buf_put_u32(&payload, kind);
	buf_put_string(&payload, path ? path : "");
	err = client_ask(connection, CONTROL_EXPORT, &payload, &theirs, 1, &answer, why);
	return err < 0 ? err : take_fd(&ours);
}

static const char *compression_of(const char *path)
{
	static const struct {
		const char *pattern, *compression;
	} by_name[] = {
		{ "*.gz", "gzip" },   { "*.tgz", "gzip" },  { "*.zst", "zstd" },
		{ "*.zstd", "zstd" }, { "*.tzst", "zstd" }, { "*.xz", NULL },
		{ "*.txz", NULL },    { "*.bz2", NULL },    { "*.tbz2", NULL },
		{ "*.zip", NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(by_name); i++) {
		if (fnmatch(by_name[i].pattern, path, FNM_CASEFOLD) == 0)
			return by_name[i].compression;
	}
	return "none";
}

int export_prepare(struct outfile *file, const char *path, struct buf *why)
{
	if (!compression_of(path))
		return explain(
			why, -EINVAL,
			"cannot write '%s' in the format that its name stands for; end it in "
			".tar, .tar.gz or .tar.zst",
			path);
	return outfile_open(file, path, why);
}

/* Returns the helper's status, with what it had to say in `why`. */
static int run_save(int socket, const struct outfile *file, const char *top, bool quiet,
		    struct buf *why)
{
	autoclose int words = check(memfd_create("runsbx", MFD_CLOEXEC));
	const int fds[] = { socket, file->fd, words };
	char numbers[ARRAY_SIZE(fds)][HELPER_NUMBER_SIZE];

	if (words < 0)
		return explain(why, words, "cannot export: %s; raise ulimit -n", strerror(-words));

	const char *argv[] = { ARCHIVE_HELPER,
			       "save",
			       helper_number(numbers[0], socket),
			       helper_number(numbers[1], file->fd),
			       helper_number(numbers[2], words),
			       file->path,
			       compression_of(file->path),
			       top,
			       quiet ? "-1" : "2",
			       NULL };
	const pid_t pid = helper_start(argv, fds, ARRAY_SIZE(fds), why);
	const int status = pid < 0 ? pid : helper_wait(pid, why);

	if (status > 0 && lseek(words, 0, SEEK_SET) == 0)
		(void)buf_read_all(why, words, CONTROL_MAX_TEXT);
	if (status > 0 && !why->length)
		explain(why, 0,
			"%s ended with status %d; install runsbx from one build, with "
			"the libraries that it needs",
			ARCHIVE_HELPER, status);
	return status;
}

int export_save(int socket, struct outfile *file, const char *top, bool quiet, struct buf *why)
{
	autobuf struct buf said = { 0 };
	int err = outfile_begin(file, why);
	if (err < 0)
		return err;

	const int status = run_save(socket, file, top, quiet, &said);
	if (status == 0 || status == SAVE_INCOMPLETE)
		err = outfile_commit(file, why);
	return err < 0 || status == 0 ? err : explain(why, -EIO, "%s", said.data);
}
