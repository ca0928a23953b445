#include "tools/results/survey.h"

#include <fcntl.h>

#include "tools/runsbx/dest.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

const char *conflict_text(enum conflict conflict)
{
	static const char *const texts[] = {
		[CONFLICT_CHANGED] = "has changed on the host",
		[CONFLICT_REMOVED] = "is no longer on the host",
		[CONFLICT_UNSEEN] = "is on the host, where the sandbox did not see it",
		[CONFLICT_HIDDEN] = "may hold files that were hidden from the sandbox",
		[CONFLICT_UNREADABLE] = "cannot be read, so the sandbox has no copy of it",
		[CONFLICT_UNRECORDED] =
			"is on the host, and the archive does not say what it replaced",
	};

	return texts[conflict];
}

static bool has_same_bytes(const struct result_set *set, const struct result *result)
{
	const uint64_t size = result->contents.size;

	if (size != (uint64_t)result->host.st_size || !size || result->contents.fd < 0)
		return !size && !result->host.st_size;

	autoclose int fd = set_open_host(set, result);
	return contents_equal(&result->contents, &(struct contents){ .fd = fd, .size = size });
}

static bool has_same_target(const struct result_set *set, const struct result *result)
{
	autobuf struct buf target = { 0 };

	return set_read_host_link(set, result, &target) == 0 && streq(target.data, result->target);
}

/* Whether applying it would leave the host as it is. */
static bool is_identical(const struct result_set *set, const struct result *result)
{
	const mode_t mode = result->mode, host = result->host.st_mode;

	if ((mode ^ host) & S_IFMT)
		return false;
	if (S_ISLNK(mode))
		return has_same_target(set, result);
	/* A folder that both sides have made is the host's. */
	if (S_ISDIR(mode) && result->base.kind == BASE_ABSENT)
		return true;
	return dest_permissions(mode) == dest_permissions(host) &&
	       (!S_ISREG(mode) || has_same_bytes(set, result));
}

/* The mode is left out, which is the image's own for an unpacked one. A chmod changes the ctime. */
static bool is_as_seen(const struct result *result)
{
	const struct change_base *base = &result->base;
	const struct stat *host = &result->host;

	return host->st_mode && !((host->st_mode ^ base->mode) & S_IFMT) &&
	       (S_ISDIR(host->st_mode) || (uint64_t)host->st_size == base->size) &&
	       time_compare(host->st_mtim, base->mtime) == 0 &&
	       time_compare(host->st_ctim, base->ctime) == 0;
}

/* Whether the host has a folder here whose contents are to go. */
static bool clears_folder(const struct result *result)
{
	return S_ISDIR(result->host.st_mode) &&
	       (result->opaque || result->cover || !S_ISDIR(result->mode));
}

static enum conflict own_conflict(const struct result *result)
{
	if (!result->host.st_mode)
		return CONFLICT_REMOVED;
	/* Its times tell of what is in it, which is no concern of a chmod. */
	if (S_ISDIR(result->host.st_mode) && !clears_folder(result))
		return result->host.st_mode == result->base.mode ? CONFLICT_NONE : CONFLICT_CHANGED;
	if (!is_as_seen(result))
		return CONFLICT_CHANGED;
	return result->base.veiled ? CONFLICT_HIDDEN : CONFLICT_NONE;
}

static enum conflict find_conflict(const struct result *result)
{
	const bool inherits = result->cover && result->base.kind != BASE_PRESENT;
	const struct change_base *base = inherits ? &result->cover->base : &result->base;

	if (base->kind == BASE_PRESENT && !inherits)
		return own_conflict(result);
	if (!result->host.st_mode)
		return CONFLICT_NONE;
	if (base->kind != BASE_PRESENT)
		return base->kind == BASE_ABSENT ? CONFLICT_UNSEEN : CONFLICT_UNRECORDED;
	if (base->veiled)
		return CONFLICT_UNSEEN;
	if (result->parent && result->parent->stale)
		return CONFLICT_CHANGED;
	return time_compare(result->host.st_ctim, base->seen) > 0 ? CONFLICT_CHANGED
								  : CONFLICT_NONE;
}

/* A file that was moved without being readable comes as a deletion alone. */
static bool is_unreadable(const struct result_set *set, const struct result *result)
{
	if (!S_ISREG(result->host.st_mode) || !result->host.st_size)
		return false;

	autoclose int fd = set_open_host(set, result);
	return fd == -EACCES;
}

/* Opening a file for writing, or making a file in a folder, changes nothing by itself. */
static bool is_unchanged(const struct result *result)
{
	const struct change_base *base = &result->base;

	if (result->passage || result->capable)
		return result->passage;
	if (base->kind == BASE_PRESENT && S_ISDIR(result->mode))
		return result->mode == base->mode;
	if (base->kind == BASE_PRESENT)
		return result->identical && result->mode == base->mode && is_as_seen(result);
	return base->kind != BASE_ABSENT && result->identical &&
	       result->mode == result->host.st_mode;
}

/* By its status, which a guest can forge: enough to spare the host's later edit, not to hide it. */
static bool is_left_alone(const struct result *result)
{
	const struct change_base *base = &result->base;

	return base->kind == BASE_PRESENT && S_ISREG(result->mode) && result->mode == base->mode &&
	       result->contents.size == base->size && time_compare(result->mtime, base->mtime) == 0;
}

static enum result_kind find_kind(const struct result *result)
{
	const enum base_kind base = result->base.kind;

	if (!result->mode)
		return RESULT_DELETED;
	if (is_unchanged(result))
		return RESULT_NONE;
	return base == BASE_PRESENT || (base != BASE_ABSENT && result->host.st_mode)
		       ? RESULT_MODIFIED
		       : RESULT_ADDED;
}

/* Adds a deletion for each name in the host's folder that the sandbox lacks. */
static int add_deletions(struct result_set *set, struct result *folder, struct buf *why)
{
	autolist struct strlist names = { 0 };
	autoclose int dir = set_open_folder(set, folder);
	int err = dir < 0 ? dir : dest_list(dir, &names);

	if (err < 0)
		return explain(why, err, "cannot list %s on the host: %s; leave it out with --only",
			       folder->path, strerror(-err));
	for (size_t i = 0; i < names.count; i++) {
		autofree char *path = path_join(folder->path, names.items[i]);

		if (!set_find(set, path))
			set_add(set, folder, path);
	}
	return 0;
}

/* Whether a changed folder stays as it is, so that each name in it can answer for itself. */
static bool can_be_stale(const struct result *result)
{
	return S_ISDIR(result->mode) && result->identical && !result->base.veiled;
}

static int survey(struct result_set *set, struct result *result, struct buf *why)
{
	const struct result *parent = result->parent;
	const bool in_scope = set_has_in_scope(set, result->path);

	if (parent)
		result->cover = parent->cover || !clears_folder(parent) ? parent->cover : parent;
	if (!in_scope && !set_leads_to_scope(set, result->path))
		return 0;
	/* What cannot be looked at counts as missing, and then cannot be written either. */
	if (!parent || S_ISDIR(parent->host.st_mode))
		(void)set_stat_host(set, result->path, &result->host);
	result->identical = is_identical(set, result);
	result->settled = result->identical || (is_left_alone(result) && !is_as_seen(result));

	enum conflict conflict = find_conflict(result);
	const bool clears = clears_folder(result) && set->request->action != RESULTS_KEEP;
	result->stale = clears && conflict == CONFLICT_CHANGED && can_be_stale(result);
	if (result->stale)
		conflict = CONFLICT_NONE;
	if (in_scope)
		result->kind = find_kind(result);
	/* Its contents cannot be listed, so the folder must stand for them. */
	if (clears && conflict && !set->request->force) {
		result->kind = result->mode ? RESULT_MODIFIED : RESULT_DELETED;
		result->settled = false;
	}
	if (result->kind && !result->settled && parent) {
		result->conflict =
			!conflict && is_unreadable(set, result) ? CONFLICT_UNREADABLE : conflict;
		result->chosen = true;
	}
	return clears && (!conflict || set->request->force) ? add_deletions(set, result, why) : 0;
}

/* By name, with what is in a folder right after it. */
static int compare_paths(const void *left, const void *right)
{
	const unsigned char *a = (const void *)(*(struct result *const *)left)->path;
	const unsigned char *b = (const void *)(*(struct result *const *)right)->path;

	while (*a && *a == *b)
		a++, b++;
	return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

int survey_set(struct result_set *set, struct buf *why)
{
	for (size_t i = 0; i < set->count; i++) {
		int err = survey(set, set->items[i], why);

		if (err < 0)
			return err;
	}
	qsort(set->items, set->count, sizeof(*set->items), compare_paths);
	return 0;
}
