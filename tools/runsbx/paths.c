#include "tools/runsbx/paths.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tools/runsbx/message.h"

/* As many as Linux follows. */
#define MAX_SYMLINKS 40
#define MAX_CONFINED_TRIES 1000

char *path_join(const char *folder, const char *name)
{
	const size_t length = strlen(folder);
	char *path = xreallocarray(NULL, length + strlen(name) + 2, 1);
	char *end = mempcpy(path, folder, length);

	if (name[0] && (length == 0 || folder[length - 1] != '/'))
		*end++ = '/';
	memcpy(end, name, strlen(name) + 1);
	return path;
}

/* Moves `walked`, which is empty for the root, by the first component of `rest`. */
static const char *step(struct buf *walked, const char *rest)
{
	const size_t length = strcspn(rest, "/");

	if (length == 2 && skip_prefix(rest, "..")) {
		if (walked->length > 0)
			buf_truncate(walked, (size_t)(strrchr(walked->data, '/') - walked->data));
	} else if (length > 1 || (length == 1 && rest[0] != '.')) {
		buf_append(walked, "/", 1);
		buf_append(walked, rest, length);
	}
	return rest + length + strspn(rest + length, "/");
}

static const char *text_of(const struct buf *walked)
{
	return walked->length > 0 ? walked->data : "/";
}

char *path_normalise(const char *path)
{
	autobuf struct buf walked = { 0 };

	while (*path)
		path = step(&walked, path);
	return xstrdup(text_of(&walked));
}

bool path_is_within(const char *path, const char *folder)
{
	const char *rest = skip_prefix(path, folder);

	return rest && (!*rest || *rest == '/' || streq(folder, "/"));
}

const char *home_folder(void)
{
	const char *home = getenv("HOME");

	return home && home[0] == '/' ? home : NULL;
}

int path_find_start(const char **typed, const char *what, char **start, struct buf *why)
{
	const char *path = *typed;

	if (path[0] == '/') {
		*start = xstrdup("/");
	} else if (path[0] == '~' && (!path[1] || path[1] == '/')) {
		const char *home = home_folder();

		if (!home)
			return explain(why, -ENOENT,
				       "%s %s: HOME names no folder; give an absolute path", what,
				       path);
		*start = xstrdup(home);
		path++;
	} else {
		*start = getcwd(NULL, 0);
		if (!*start)
			return explain(
				why, last_error(),
				"cannot find the current folder: %m; give %s an absolute path",
				what);
	}
	*typed = path + strspn(path, "/");
	return 0;
}

int path_make_absolute(const char *typed, const char *what, char **absolute, struct buf *why)
{
	autofree char *start = NULL;
	int err = path_find_start(&typed, what, &start, why);

	*absolute = start ? path_join(start, typed) : NULL;
	return err;
}

static bool climbs(const char *path)
{
	autofree char *enclosed = xasprintf("/%s/", path);

	return strstr(enclosed, "/../");
}

const char *path_spellings(const char *path, struct strlist *spellings)
{
	autobuf struct buf walked = { 0 };
	autofree char *expanded = NULL;
	char target[PATH_MAX];

	for (int links = 0; *path && links < MAX_SYMLINKS;) {
		path = step(&walked, path);

		ssize_t length =
			walked.length ? readlink(walked.data, target, sizeof(target) - 1) : -1;
		if (length <= 0)
			continue;
		target[length] = '\0';
		links++;
		/* After a symlink, ".." does not undo the component before it. */
		if (!climbs(path)) {
			autofree char *spelled = path_join(walked.data, path);

			strlist_add(spellings, path_normalise(spelled));
		}
		if (target[0] == '/')
			buf_truncate(&walked, 0);
		else
			step(&walked, "..");

		char *next = path_join(target, path);
		free(expanded);
		path = expanded = next;
	}
	while (*path)
		path = step(&walked, path);
	strlist_add(spellings, xstrdup(text_of(&walked)));
	return spellings->items[spellings->count - 1];
}

char *path_resolve(const char *path)
{
	autolist struct strlist spellings = { 0 };

	return xstrdup(path_spellings(path, &spellings));
}

void path_make_parents(const char *path, mode_t mode)
{
	autofree char *copy = xstrdup(path);

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		(void)mkdir(copy, mode);
	}
}

int path_open_confined(int folder, const char *path, int flags, uint64_t resolve)
{
	const struct open_how how = { .flags = (uint64_t)(O_PATH | O_CLOEXEC | flags),
				      .resolve = resolve | RESOLVE_NO_MAGICLINKS };
	int fd = -EAGAIN;

	/* A rename anywhere on the host fails a walk that meets "..". */
	for (int tries = 0; fd == -EAGAIN && tries < MAX_CONFINED_TRIES; tries++)
		fd = (int)check_long(syscall(SYS_openat2, folder, path, &how, sizeof(how)));
	return fd;
}

bool path_may_have_symlink(int folder, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	autoclose int fd = (int)check_long(syscall(SYS_openat2, folder, path, &how, sizeof(how)));

	return fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -EACCES;
}

bool path_names_descriptor(const char *path)
{
	static const char *const patterns[] = { "/dev/fd/*", "/dev/std*", "/proc/*/fd/*" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
			return true;
	}
	return false;
}

int path_open_output(const char *path, int flags, mode_t mode)
{
	if (!path_names_descriptor(path))
		flags |= O_NOFOLLOW;
	return check(open(path, flags | O_CREAT | O_NOCTTY | O_CLOEXEC, mode));
}

bool path_would_overwrite(const char *output, const char *kept)
{
	autobuf struct buf ignored = { 0 };
	autofree char *first = NULL;
	autofree char *second = NULL;
	struct stat a, b;

	if (!output || !kept)
		return false;
	if (stat(output, &a) == 0 && stat(kept, &b) == 0)
		return !S_ISCHR(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
	(void)path_make_absolute(output, "", &first, &ignored);
	(void)path_make_absolute(kept, "", &second, &ignored);
	if (!first || !second)
		return false;

	autofree char *real_output = path_resolve(first);
	autofree char *real_kept = path_resolve(second);
	return streq(real_output, real_kept);
}
