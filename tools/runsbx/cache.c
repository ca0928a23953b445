#include "tools/runsbx/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "tools/runsbx/dest.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/values.h"

/* The number is the version of all that the folder holds. */
#define CACHE_NAME "images-1"
#define SETTINGS_NAME "settings"
#define MAX_SETTINGS_BYTES (8 << 20)
#define DEFAULT_LIMIT "20G"

int image_settings_write(int image, const struct image_settings *settings)
{
	autobuf struct buf data = { 0 };
	autoclose int fd = check(openat(
		image, SETTINGS_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));

	buf_put_u64(&data, settings->bytes);
	buf_put_string(&data, settings->workdir ? settings->workdir : "");
	for (size_t i = 0; i < settings->env.count; i++)
		buf_put_string(&data, settings->env.items[i]);
	return fd < 0 ? fd : write_all(fd, data.data, data.length);
}

int image_settings_read(int image, struct image_settings *settings)
{
	autobuf struct buf data = { 0 };
	autoclose int fd = check(openat(image, SETTINGS_NAME, O_RDONLY | O_CLOEXEC));
	int err = fd < 0 ? fd : buf_read_all(&data, fd, MAX_SETTINGS_BYTES);

	if (err < 0)
		return err;

	struct reader reader = reader_of(data.data, data.length);
	settings->bytes = reader_u64(&reader);

	const char *workdir = reader_string(&reader);
	settings->workdir = workdir[0] == '/' ? xstrdup(workdir) : NULL;
	while (reader.left > 0 && !reader.failed) {
		const char *entry = reader_string(&reader);

		/* A bare name would pass the caller's own value, as it does for --env. */
		if (entry[0] != '=' && strchr(entry, '='))
			strlist_add(&settings->env, xstrdup(entry));
	}
	return reader_finish(&reader);
}

void image_settings_free(struct image_settings *settings)
{
	free(take_ptr(&settings->workdir));
	strlist_free(&settings->env);
}

/* Others must not be able to change what is in it, which is run as the image. */
static int open_private(const char *path)
{
	struct stat st;

	path_make_parents(path, S_IRWXU);
	if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
		return last_error();

	autoclose int fd = check(open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0 || st.st_uid != geteuid() || st.st_mode & (S_IWGRP | S_IWOTH))
		return -EPERM;
	return take_fd(&fd);
}

static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);

	return value && value[0] == '/' ? value : NULL;
}

/* Under sudo, $HOME may be another user's. */
static bool has_own_home(void)
{
	const char *home = home_folder();
	struct stat st;

	return home && stat(home, &st) == 0 && st.st_uid == geteuid() && access(home, W_OK) == 0;
}

static int find_parent(char **parent, struct buf *why)
{
	const char *given = getenv("RUNSBX_CACHE_DIR"),
		   *caches = absolute_variable("XDG_CACHE_HOME");

	if (given && given[0])
		return path_make_absolute(given, "RUNSBX_CACHE_DIR", parent, why);
	if (caches || has_own_home()) {
		*parent = caches ? path_join(caches, "runsbx")
				 : path_join(home_folder(), ".cache/runsbx");
		return 0;
	}

	const char *temporary = absolute_variable("TMPDIR");
	autofree char *state = xasprintf("%s/runsbx-%u", temporary ? temporary : "/tmp", geteuid());
	autoclose int fd = open_private(state);
	if (fd < 0)
		return explain(why, fd, "cannot keep images in %s: %s; set RUNSBX_CACHE_DIR", state,
			       strerror(-fd));
	*parent = path_join(state, ".cache");
	return 0;
}

int cache_open(char **path, struct buf *why)
{
	autofree char *parent = NULL;
	int err = find_parent(&parent, why);

	if (err < 0)
		return err;

	autofree char *real = path_resolve(parent);
	*path = path_join(real, CACHE_NAME);

	int fd = open_private(*path);
	if (fd < 0)
		return explain(
			why, fd,
			"cannot keep images in %s: %s; set RUNSBX_CACHE_DIR to a folder that "
			"only you can write",
			*path, strerror(-fd));
	return fd;
}

int cache_limit(uint64_t *bytes, struct buf *why)
{
	const char *given = getenv("RUNSBX_CACHE_SIZE");

	if (parse_size(given && given[0] ? given : DEFAULT_LIMIT, bytes) < 0)
		return explain(why, -EINVAL, "RUNSBX_CACHE_SIZE takes a size such as 5G, not '%s'",
			       given);
	return 0;
}

int cache_lock(int cache, const char *name, int operation)
{
	autoclose int fd =
		check(openat(cache, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	struct stat locked, named;

	if (fd < 0)
		return fd;
	if (flock(fd, operation) < 0 || fstat(fd, &locked) < 0 ||
	    fstatat(cache, name, &named, AT_SYMLINK_NOFOLLOW) < 0)
		return last_error();
	return locked.st_ino == named.st_ino ? take_fd(&fd) : -ENOENT;
}

struct resident {
	const char *name;
	struct timespec used;
	uint64_t bytes;
};

static int compare_use(const void *left, const void *right)
{
	return time_compare(((const struct resident *)left)->used,
			    ((const struct resident *)right)->used);
}

static struct resident describe(int cache, const char *name)
{
	__attribute__((cleanup(image_settings_free))) struct image_settings settings = { 0 };
	autoclose int image = check(openat(cache, name, O_PATH | O_DIRECTORY | O_CLOEXEC));
	struct stat st = { 0 };

	/* One that is damaged counts as the oldest. */
	if (image >= 0 && image_settings_read(image, &settings) == 0)
		(void)fstat(image, &st);
	return (struct resident){ name, st.st_mtim, MAX(settings.bytes, 1) };
}

/* Returns -EWOULDBLOCK if the folder is in use. */
static int evict(int cache, const char *name)
{
	autoclose int fd = cache_lock(cache, name, LOCK_EX | LOCK_NB);
	char part[32];
	struct stat st;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (fstat(fd, &st) < 0)
		return last_error();
	format_into(part, sizeof(part), "%lu" CACHE_PART, st.st_ino);
	return renameat(cache, name, cache, part) < 0 ? last_error()
						      : dest_remove_tree(cache, part);
}

static int trim_images(int cache, struct resident *images, size_t count, uint64_t limit,
		       struct cache_tally *tally)
{
	*tally = (struct cache_tally){ .kept = count };
	for (size_t i = 0; i < count; i++)
		tally->kept_bytes += images[i].bytes;
	qsort(images, count, sizeof(*images), compare_use);
	for (size_t i = 0; i < count && tally->kept_bytes > limit; i++) {
		int err = evict(cache, images[i].name);

		if (err == -EWOULDBLOCK)
			continue;
		if (err < 0)
			return err;
		tally->removed++;
		tally->kept--;
		tally->removed_bytes += images[i].bytes;
		tally->kept_bytes -= images[i].bytes;
	}
	return 0;
}

int cache_trim(int cache, uint64_t limit, struct cache_tally *tally)
{
	autolist struct strlist names = { 0 };
	int err = dest_list(cache, &names);
	autofree struct resident *images = xcalloc(names.count + 1, sizeof(*images));
	size_t count = 0;

	for (size_t i = 0; i < names.count && (err == 0 || err == -EWOULDBLOCK); i++) {
		const char *suffix = strchrnul(names.items[i], '.');

		if (streq(suffix, CACHE_PART))
			err = evict(cache, names.items[i]);
		else if (!*suffix)
			images[count++] = describe(cache, names.items[i]);
	}
	if (err == 0 || err == -EWOULDBLOCK)
		err = trim_images(cache, images, count, limit, tally);
	for (size_t i = 0; i < names.count; i++) {
		if (streq(strchrnul(names.items[i], '.'), CACHE_LINK) &&
		    faccessat(cache, names.items[i], F_OK, 0) < 0)
			unlinkat(cache, names.items[i], 0);
	}
	return err;
}
