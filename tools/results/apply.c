#include "tools/results/apply.h"

#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "tools/results/show.h"
#include "tools/results/survey.h"
#include "tools/runsbx/dest.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define ASIDE_NAME "runsbx-kept-XXXXXX"

static const int ending_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE };

static bool is_file(const struct result *result)
{
	return S_ISREG(result->mode) || S_ISLNK(result->mode);
}

void apply_leave_out_special(struct result_set *set)
{
	const char *first = NULL;
	size_t count = 0;

	for (size_t i = 0; i < set->count; i++) {
		struct result *result = set->items[i];

		if (!result->chosen || !result->mode || is_file(result) || S_ISDIR(result->mode))
			continue;
		result->chosen = false;
		first = count++ ? first : result->path;
	}
	if (count == 0 || set->request->quiet)
		return;

	autobuf struct buf message = { 0 };
	buf_printf(&message, "left out %s", first);
	if (count > 1)
		buf_printf(&message, " and %zu more", count - 1);
	buf_printf(&message, ": the host gets no device, pipe or socket");
	complain(message.data);
}

int apply_check_conflicts(const struct result_set *set, struct buf *why)
{
	size_t count = 0;

	for (size_t i = 0; i < set->count && !set->request->force; i++) {
		const struct result *result = set->items[i];

		if (result->chosen && result->conflict && count++ == 0)
			buf_printf(why, "%s %s", result->path, conflict_text(result->conflict));
	}
	if (count > 1)
		buf_printf(why, " (one of %zu conflicts)", count);
	return count > 0 ? -ESTALE : 0;
}

/* The nearest folder above a result that the host has. */
static const struct result *holder_of(const struct result *result)
{
	do
		result = result->parent;
	while (!S_ISDIR(result->host.st_mode));
	return result;
}

static bool removes_folder(const struct result *result)
{
	return S_ISDIR(result->host.st_mode) && !S_ISDIR(result->mode);
}

static bool changes_mode_only(const struct result *result)
{
	return S_ISDIR(result->host.st_mode) && S_ISDIR(result->mode);
}

static int refuse(const struct result *result, int err, struct buf *why)
{
	return explain(why, err, "cannot %s %s: %s", result->mode ? "write" : "remove",
		       result->path, strerror(-err));
}

static int check_way(const struct result_set *set, const struct result *result, struct buf *why)
{
	const struct result *holder = holder_of(result);

	for (const struct result *above = result->parent; above != holder; above = above->parent) {
		if (above->host.st_mode && !above->chosen)
			return explain(why, -ENOTDIR,
				       "%s lies below %s, which on the host is a symlink or a file",
				       result->path, above->path);
	}
	if (removes_folder(result) && set->request->action == RESULTS_KEEP)
		return refuse(result, -EISDIR, why);
	if (changes_mode_only(result))
		return geteuid() == 0 || geteuid() == result->host.st_uid
			       ? 0
			       : refuse(result, -EPERM, why);

	autoclose int dir = set_open_folder(set, holder);
	int err = dir < 0 ? dir : check(faccessat(dir, ".", W_OK | X_OK, 0));
	/* In a sticky folder, a name is its owner's to replace. */
	if (err == 0 && holder->host.st_mode & S_ISVTX && result->host.st_mode && geteuid() != 0 &&
	    geteuid() != result->host.st_uid && geteuid() != holder->host.st_uid)
		err = -EPERM;
	return err < 0 ? refuse(result, err, why) : 0;
}

int apply_check(const struct result_set *set, struct buf *why)
{
	int err = apply_check_conflicts(set, why);

	for (size_t i = 0; i < set->count && err == 0; i++)
		err = set->items[i]->chosen ? check_way(set, set->items[i], why) : 0;
	return err;
}

static int fill(int fd, void *context)
{
	const struct result *result = context;

	/* A replaced file stays its owner's, where the caller may give it away. */
	if (S_ISREG(result->host.st_mode) &&
	    fchown(fd, result->host.st_uid, result->host.st_gid) < 0 && errno != EPERM &&
	    errno != EINVAL)
		return last_error();
	return contents_write(&result->contents, fd);
}

static struct dest_entry entry_of(struct result *result)
{
	return (struct dest_entry){ result->mode, result->mtime, result->target, fill, result };
}

static bool is_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++) {
		if (sigismember(&pending, ending_signals[i]))
			return true;
	}
	return false;
}

/* The name under which a file waits in its holder; empty before that, and afterwards. */
struct staged {
	char name[DEST_TEMPORARY_SIZE];
};

static int stage(const struct result_set *set, struct result *result, struct staged *staged,
		 struct buf *why)
{
	const struct dest_entry entry = entry_of(result);
	autoclose int dir = is_interrupted() ? -EINTR : set_open_folder(set, holder_of(result));
	int err = dir < 0 ? dir : dest_stage(dir, &entry, staged->name);

	if (err == 0)
		return 0;
	staged->name[0] = '\0';
	return refuse(result, err, why);
}

static void unstage(const struct result_set *set, const struct result *result,
		    const struct staged *staged)
{
	autoclose int dir = set_open_folder(set, holder_of(result));

	unlinkat(dir, staged->name, 0);
}

/* Writing takes time, and a review takes longer. */
static int check_again(const struct result_set *set, const struct result *result, struct buf *why)
{
	struct stat now;

	(void)set_stat_host(set, result->path, &now);
	if (changes_mode_only(result) ? now.st_mode == result->host.st_mode
				      : same_status(&now, &result->host))
		return 0;
	return explain(why, -ESTALE, "%s has just changed on the host", result->path);
}

/* A file or a symlink that another replaces stays until the rename. */
static int clear(const struct result_set *set, const struct result *result)
{
	const mode_t host = result->host.st_mode;
	const char *name;

	if (!host || (result->mode && S_ISDIR(host) == S_ISDIR(result->mode)))
		return 0;

	autoclose int dir = dest_parent(set->root, result->path + 1, false, &name);
	return dir < 0 ? dir : check(unlinkat(dir, name, S_ISDIR(host) ? AT_REMOVEDIR : 0));
}

static int place(const struct result_set *set, struct result *result, struct staged *staged)
{
	const struct dest_entry entry = entry_of(result);
	const char *name;

	if (!is_file(result))
		return result->mode ? dest_put(set->root, result->path + 1, &entry) : 0;

	autoclose int holder = set_open_folder(set, holder_of(result));
	autoclose int dir =
		holder < 0 ? holder : dest_parent(set->root, result->path + 1, true, &name);
	int err = dir < 0 ? dir : check(renameat(holder, staged->name, dir, name));
	if (err == 0)
		staged->name[0] = '\0';
	return err;
}

static int commit(const struct result_set *set, struct staged *staged, struct buf *why)
{
	struct result *result = NULL;
	int err = 0;

	for (size_t i = set->count; i-- > 0 && err == 0;) {
		result = set->items[i];
		err = result->chosen ? clear(set, result) : 0;
	}
	for (size_t i = 0; i < set->count && err == 0; i++) {
		result = set->items[i];
		err = result->chosen ? place(set, result, &staged[i]) : 0;
	}
	/* Last, since a mode may lock a folder. */
	for (size_t i = set->count; i-- > 0 && err == 0;) {
		result = set->items[i];
		err = result->chosen && S_ISDIR(result->mode)
			      ? dest_set_folder_mode(set->root, result->path + 1, result->mode)
			      : 0;
	}
	return err < 0 ? refuse(result, err, why) : 0;
}

int apply_set(const struct result_set *set, bool *begun, struct buf *why)
{
	autofree struct staged *staged = xcalloc(set->count, sizeof(*staged));
	sigset_t ending, earlier;
	int err = apply_check(set, why);

	/* Neither a signal nor the death of runsbx is to leave the work half done. */
	sigemptyset(&ending);
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaddset(&ending, ending_signals[i]);
	sigprocmask(SIG_BLOCK, &ending, &earlier);
	prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);

	for (size_t i = 0; i < set->count && err == 0; i++) {
		if (set->items[i]->chosen && is_file(set->items[i]))
			err = stage(set, set->items[i], &staged[i], why);
	}
	for (size_t i = 0; i < set->count && err == 0; i++)
		err = set->items[i]->chosen ? check_again(set, set->items[i], why) : 0;
	*begun = err == 0;
	if (err == 0)
		err = commit(set, staged, why);
	for (size_t i = 0; i < set->count; i++) {
		if (staged[i].name[0])
			unstage(set, set->items[i], &staged[i]);
	}
	sigprocmask(SIG_SETMASK, &earlier, NULL);
	return err;
}

static int put_aside(const struct result_set *set, const char *parent, struct buf *folder)
{
	autofree char *path = path_join(parent, ASIDE_NAME);

	if (!mkdtemp(path))
		return last_error();

	autoclose int root = check(open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	int err = MIN(root, 0);
	for (size_t i = 0; i < set->count && err == 0; i++) {
		const struct dest_entry entry = entry_of(set->items[i]);
		const char *name = path_from(set->items[i]->path, set->request->folder);

		if (set->items[i]->chosen && entry.mode)
			err = dest_put(root, name + (name[0] == '/'), &entry);
	}
	if (err == 0) {
		buf_printf(folder, "%s", path);
	} else {
		autoclose int dir = check(open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC));

		(void)dest_remove_tree(dir, strrchr(path, '/') + 1);
	}
	return err;
}

int apply_aside(const struct result_set *set, struct buf *folder)
{
	const char *const parents[] = { set->request->folder, _PATH_VARTMP, _PATH_TMP };
	struct stat st;
	int err = -ENOENT;

	/* Through a share, the command may have left a symlink in place of its folder. */
	(void)set_stat_host(set, parents[0], &st);
	for (size_t i = S_ISDIR(st.st_mode) ? 0 : 1; i < ARRAY_SIZE(parents) && err < 0; i++)
		err = put_aside(set, parents[i], folder);
	return err;
}
