#include "tools/runsbx/keep.h"

#include <fcntl.h>
#include <paths.h>
#include <sys/stat.h>

#include "tools/runsbx/changes.h"
#include "tools/runsbx/copy.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/results.h"
#include "tools/runsbx/run.h"

static bool on_host(const struct run *run)
{
	return run->plan.config.rootfs.kind == ROOTFS_HOST;
}

static int locate(struct run *run, const char *typed, struct buf *why)
{
	struct keep_places *places = &run->keep;
	const bool relative = typed[0] != '/' && !streq(typed, "~") && !skip_prefix(typed, "~/");
	autofree char *given = NULL;
	autofree char *here = on_host(run) ? xstrdup(places->folder) : getcwd(NULL, 0);
	int err = path_make_absolute(typed, "--keep", &given, why);

	if (err < 0)
		return err;

	autofree char *path = relative && here ? path_join(here, typed) : xstrdup(given);
	char *outside = results_scope_of(path, here ? here : "/");
	strlist_add(&places->outside, outside);
	if (on_host(run))
		strlist_add(&places->inside, xstrdup(outside));
	else
		strlist_add(&places->inside,
			    relative ? path_join(run->plan.workdir, typed) : take_ptr(&given));
	return 0;
}

/* What the command wrote through it would be outside the scope, and lost. */
static int check_direct(const char *typed, const char *path, struct buf *why)
{
	autofree char *real = path_resolve(path);

	if (streq(real, path))
		return 0;
	return explain(why, -ELOOP,
		       "--keep %s leads through a symlink to %s; name that, or remove the symlink",
		       typed, real);
}

/* A file is replaced in its folder, and what is missing is made in the nearest that is not. */
static int check_writable(const char *flag, const char *path, struct buf *why)
{
	autofree char *folder = path_resolve(path);
	struct stat st;
	int err = check(stat(folder, &st));

	for (bool itself = true; err == -ENOENT || (itself && err == 0 && !S_ISDIR(st.st_mode));
	     itself = false) {
		char *slash = strrchr(folder, '/');

		slash[slash == folder] = '\0';
		err = check(stat(folder, &st));
	}
	if (err == 0)
		err = check(access(folder, W_OK | X_OK));
	if (err < 0)
		return explain(why, err,
			       "%s cannot write in %s: %s; name a place that you can write", flag,
			       folder, strerror(-err));
	return 0;
}

static int check_review(const struct run *run, struct buf *why)
{
	autoclose int terminal = check(open(_PATH_TTY, O_RDWR | O_NOCTTY | O_CLOEXEC));

	if (terminal < 0 || run->options->detach)
		return explain(why, -ENOTTY,
			       "--review needs a terminal to ask on; use --export-tar F, and then "
			       "runsbx diff F and runsbx apply F");
	if (!on_host(run))
		return explain(
			why, -EINVAL,
			"--review is for the host's files, which --rootfs replaces; use --keep");
	return check_writable("--review", run->plan.workdir, why);
}

/* Under "/", where a command starts for want of a better place, every scratch file would count. */
static bool tells_of_loss(const struct run *run)
{
	const struct options *options = run->options;

	return !options->detach && !options->quiet && !options->review && !options->kept.count &&
	       !options->export_tar && !options->sync_tar && !run->plan.config.read_only &&
	       !streq(run->plan.workdir, "/") && isatty(STDERR_FILENO);
}

int keep_prepare(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	int err = options->review ? check_review(run, why) : 0;

	if (err == 0 && (options->review || options->kept.count > 0)) {
		run->keep.folder = path_resolve(run->plan.workdir);
		err = helper_check(RESULTS_HELPER, why);
	}
	for (size_t i = 0; i < options->kept.count && err == 0; i++) {
		err = locate(run, options->kept.items[i], why);
		if (err == 0)
			err = check_direct(options->kept.items[i], run->keep.outside.items[i], why);
		if (err == 0)
			err = check_writable("--keep", run->keep.outside.items[i], why);
	}
	run->plan.config.outlives_command |=
		options->review || options->kept.count > 0 || tells_of_loss(run);
	return err;
}

static int connect_sentry(const struct run *run, struct buf *why)
{
	int connection = child_connect(&run->sentry);

	if (connection < 0)
		return explain(why, connection, "cannot ask the sentry for the results: %s",
			       strerror(-connection));
	return connection;
}

static int open_export(const struct run *run, enum export_kind kind, const char *path,
		       struct buf *why)
{
	autoclose int connection = connect_sentry(run, why);

	return connection < 0 ? connection : export_open(connection, kind, path, why);
}

static int hand_over(const struct run *run, struct results_request *request, struct buf *why)
{
	request->source = open_export(run, EXPORT_CHANGES, NULL, why);
	request->folder = run->keep.folder;
	/* A guest can name more than it holds, through hard links and long paths. */
	request->room =
		MAX(run->plan.config.limits.disk_bytes, plan_disk_limit(&(struct limits){ 0 }));
	request->quiet = run->options->quiet;
	return request->source < 0 ? request->source : results_run(request, why);
}

/* It is no failure: a path may be for what only a failed test leaves. */
static void tell_of_nothing(const struct run *run, const char *typed)
{
	autofree char *message = xasprintf("--keep %s: the command left nothing there", typed);

	if (!run->options->quiet)
		complain(message);
}

static int keep_changes(const struct run *run, struct buf *why)
{
	autorequest struct results_request request = RESULTS_REQUEST(RESULTS_KEEP);
	const struct strlist *typed = &run->options->kept;
	struct stat st;

	for (size_t i = 0; i < typed->count; i++)
		strlist_add(&request.scopes, xstrdup(run->keep.outside.items[i]));

	int err = hand_over(run, &request, why);
	for (size_t i = 0; i < typed->count && err == 0; i++) {
		if (lstat(request.scopes.items[i], &st) < 0)
			tell_of_nothing(run, typed->items[i]);
	}
	return err;
}

static int is_in_sandbox(const struct run *run, const char *path, struct buf *why)
{
	autobuf struct buf ignored = { 0 };
	const int socket = open_export(run, EXPORT_TREE, path, why);
	autosource struct change_source *source = socket < 0 ? NULL : changes_from_sentry(socket);
	struct change top;

	return source ? source->next(source, &top, &ignored) > 0 : socket;
}

/* The host has none of an image's files, so the unchanged ones go too. */
static int keep_copy(const struct run *run, size_t index, struct buf *why)
{
	const char *typed = run->options->kept.items[index];
	const char *inside = run->keep.inside.items[index], *place = run->keep.outside.items[index];
	struct stat st;
	/* Again, since a share or an earlier --keep may have put a symlink on the way. */
	int found = check_direct(typed, place, why);

	if (found == 0)
		found = is_in_sandbox(run, inside, why);
	if (found == 0)
		tell_of_nothing(run, typed);
	if (found <= 0)
		return found;

	const bool merges = stat(place, &st) == 0 && S_ISDIR(st.st_mode);
	autofree char *from = path_join(inside, merges ? "." : "");
	autoclose int connection = connect_sentry(run, why);
	path_make_parents(place, ACCESSPERMS);
	return connection < 0 ? connection
			      : copy_out(connection, from, place, run->options->quiet, why);
}

/* One path's failure is not to lose the others. */
static int keep_copies(const struct run *run, struct buf *why)
{
	int first = 0;

	for (size_t i = 0; i < run->options->kept.count; i++) {
		autobuf struct buf cause = { 0 };
		int err = keep_copy(run, i, &cause);

		if (err < 0 && first == 0)
			first = explain(why, err, "%s", cause.data);
	}
	return first;
}

static int review(const struct run *run, struct buf *why)
{
	autorequest struct results_request request = RESULTS_REQUEST(RESULTS_REVIEW);

	strlist_add(&request.scopes, xstrdup(run->keep.folder));
	return hand_over(run, &request, why);
}

/* Folders count through what is in them, and a file that was only opened does not count. */
static bool is_result(const struct change *change)
{
	const struct change_base *base = &change->base;

	if (change->kind == CHANGE_OPAQUE || S_ISDIR(change->mode))
		return false;
	return change->kind != CHANGE_PUT || base->kind != BASE_PRESENT ||
	       change->mode != base->mode || time_compare(change->mtime, base->mtime) != 0 ||
	       (S_ISREG(change->mode) && change->size != base->size);
}

static void tell_of_loss(const struct run *run)
{
	autobuf struct buf text = { 0 };
	autofree char *real =
		on_host(run) ? path_resolve(run->plan.workdir) : path_normalise(run->plan.workdir);
	autofree char *prefix = xasprintf("%s/", real + 1);
	autofree char *first = NULL;
	const int socket = open_export(run, EXPORT_CHANGES, NULL, &text);
	autosource struct change_source *source = socket < 0 ? NULL : changes_from_sentry(socket);
	struct change change;
	size_t count = 0, common = 0;

	while (source && source->next(source, &change, &text) > 0) {
		const char *name = skip_prefix(change.path, prefix);

		if (!name || !is_result(&change))
			continue;
		if (count++ == 0) {
			first = xstrdup(name);
			common = strcspn(name, "/");
		} else if (strcspn(name, "/") != common || strncmp(name, first, common) != 0) {
			common = 0;
		}
	}
	if (count == 0)
		return;
	buf_free(&text);
	buf_printf(&text, "discarded the changes to %.200s", first);
	if (count > 1)
		buf_printf(&text, " and %zu more", count - 1);
	buf_printf(&text, "; to get them, run it with %s--keep ",
		   on_host(run) ? "--review or " : "");

	autofree char *word =
		xasprintf("%s%.*s", common && first[0] != '~' ? "" : "./", (int)common, first);
	append_shell_word(&text, common ? word : ".");
	complain(text.data);
}

int keep_results(struct run *run, struct buf *why)
{
	const struct outcome *outcome = &run->outcome;
	int err = 0;

	if (run->options->kept.count > 0)
		err = on_host(run) ? keep_changes(run, why) : keep_copies(run, why);
	if (run->options->review) {
		autobuf struct buf later = { 0 };
		const int result = review(run, err < 0 ? &later : why);

		err = err < 0 ? err : result;
	}
	/* A limit has its own closing line. */
	if (tells_of_loss(run) && outcome->command.overlay_bytes && !outcome_limit(outcome))
		tell_of_loss(run);
	return err;
}

void keep_places_free(struct keep_places *places)
{
	free(take_ptr(&places->folder));
	strlist_free(&places->inside);
	strlist_free(&places->outside);
}
