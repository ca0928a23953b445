#include "tools/runsbx/rootfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fs/image_format.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

/* The caller's own PATH describes the host. */
#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Another run that makes room may take an image between its unpacking and its lock. */
#define MAX_UNPACKS 3

struct source {
	const char *typed;
	char *path;
	const char *tag; /* "" for none */
	int fd;
};

static void source_free(struct source *source)
{
	free(source->path);
	close_fd(&source->fd);
}

/* A file may have a colon in its name, and so may a tag. */
static void split_tag(struct source *source)
{
	source->tag = "";
	if (access(source->path, F_OK) == 0)
		return;
	for (char *colon = source->path; (colon = strchr(colon + 1, ':')); *colon = ':') {
		*colon = '\0';
		if (access(source->path, F_OK) == 0) {
			source->tag = colon + 1;
			return;
		}
	}
}

/* The name of the cache's link for the source as it is now. */
static int stamp_source(const struct source *source, bool is_folder, struct buf *link)
{
	autobuf struct buf key = { 0 };
	struct stat st;

	if (fstatat(source->fd, is_folder ? "index.json" : "", &st, AT_EMPTY_PATH) < 0)
		return last_error();
	buf_printf(&key, "%lu %lu %ld %ld.%ld %ld.%ld %s", st.st_dev, st.st_ino, st.st_size,
		   st.st_mtim.tv_sec, st.st_mtim.tv_nsec, st.st_ctim.tv_sec, st.st_ctim.tv_nsec,
		   source->tag);

	const XXH128_hash_t hash = XXH3_128bits(key.data, key.length);
	buf_printf(link, "%016lx%016lx" CACHE_LINK, hash.high64, hash.low64);
	return 0;
}

static int use_cached(struct rootfs *rootfs, int cache, const char *cache_path, const char *link)
{
	char name[NAME_MAX + 1] = "";
	autoclose int image = readlinkat(cache, link, name, NAME_MAX) < 0
				      ? last_error()
				      : cache_lock(cache, name, LOCK_SH);
	int err = image < 0 ? image : image_settings_read(image, &rootfs->settings);

	if (err < 0)
		return image < 0 ? image : -EBADMSG;
	/* A cache that cannot be written still serves. */
	(void)futimens(image, NULL);
	rootfs->path = path_join(cache_path, name);
	rootfs->spec = (struct rootfs_spec){ ROOTFS_UNPACKED, rootfs->path };
	rootfs->lock = take_fd(&image);
	return 0;
}

static int unpack(const struct source *source, int cache, const char *link, uint64_t cache_bytes,
		  uint64_t disk_bytes, struct buf *why)
{
	const bool by_disk = disk_bytes && disk_bytes < cache_bytes;
	autolist struct strlist words = { 0 };

	strlist_add(&words, xstrdup("image"));
	strlist_add(&words, xasprintf("%d", source->fd));
	strlist_add(&words, xstrdup(source->typed));
	strlist_add(&words, xstrdup(source->tag));
	strlist_add(&words, xasprintf("%d", cache));
	strlist_add(&words, xstrdup(link));
	strlist_add(&words, xasprintf("%lu", by_disk ? disk_bytes : cache_bytes));
	strlist_add(&words, xstrdup(by_disk ? "--disk" : "RUNSBX_CACHE_SIZE"));
	return helper_run(ARCHIVE_HELPER, &words, (int[]){ source->fd, cache }, 2, why);
}

static int use_image(struct rootfs *rootfs, const struct source *source, bool is_folder,
		     uint64_t disk_bytes, struct buf *why)
{
	autobuf struct buf link = { 0 };
	autofree char *cache_path = NULL;
	uint64_t limit;
	int err = stamp_source(source, is_folder, &link);

	if (err < 0)
		return explain(why, err, "--rootfs %s lacks its index.json; copy the whole layout",
			       source->typed);
	err = cache_limit(&limit, why);

	autoclose int cache = err < 0 ? err : cache_open(&cache_path, why);
	if (cache < 0)
		return cache;

	int unpacks = 0;
	while ((err = use_cached(rootfs, cache, cache_path, link.data)) == -ENOENT &&
	       unpacks++ < MAX_UNPACKS) {
		err = unpack(source, cache, link.data, limit, disk_bytes, why);
		if (err < 0)
			return err;
	}
	if (err < 0)
		return explain(why, err, "cannot use the unpacked %s: %s; run runsbx prune",
			       source->typed, strerror(-err));
	/* The run does not depend on the room that this makes. */
	if (unpacks > 0)
		(void)cache_trim(cache, limit, &(struct cache_tally){ 0 });
	return 0;
}

static int use_source(struct rootfs *rootfs, struct source *source, uint64_t disk_bytes,
		      struct buf *why)
{
	struct stat st;

	split_tag(source);
	if (stat(source->path, &st) < 0)
		return explain(
			why, last_error(),
			"--rootfs %s: %m; name a folder, a tar or an OCI layout on this host",
			source->typed);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return explain(why, -EINVAL,
			       "--rootfs %s is a pipe, a socket or a device; save it to a file",
			       source->typed);

	const bool is_folder = S_ISDIR(st.st_mode);
	source->fd = check(open(source->path, (is_folder ? O_PATH : O_RDONLY) | O_CLOEXEC));
	if (source->fd < 0)
		return explain(why, source->fd, "--rootfs %s: %s; make it readable", source->typed,
			       strerror(-source->fd));
	if (!is_folder || faccessat(source->fd, "oci-layout", F_OK, 0) == 0)
		return use_image(rootfs, source, is_folder, disk_bytes, why);
	if (source->tag[0])
		return explain(why, -EINVAL, "--rootfs %s: that is no OCI layout; leave out :%s",
			       source->typed, source->tag);
	rootfs->path = path_resolve(source->path);
	if (!streq(rootfs->path, "/"))
		rootfs->spec = (struct rootfs_spec){ ROOTFS_FOLDER, rootfs->path };
	return 0;
}

/* Programs are mapped from their files, which a noexec mount refuses. */
static int check_executable(const struct rootfs *rootfs, struct buf *why)
{
	struct statvfs fs;

	if (statvfs(rootfs->path, &fs) < 0 || !(fs.f_flag & ST_NOEXEC))
		return 0;
	return explain(why, -EACCES, "%s is mounted noexec; %s", rootfs->path,
		       rootfs->spec.kind == ROOTFS_FOLDER ? "move it, or give --rootfs a tar of it"
							  : "point RUNSBX_CACHE_DIR elsewhere");
}

int rootfs_prepare(struct rootfs *rootfs, const struct options *options, struct buf *why)
{
	__attribute__((cleanup(source_free))) struct source source = { options->rootfs, .fd = -1 };

	if (!options->rootfs)
		return 0;

	int err = path_make_absolute(options->rootfs, "--rootfs", &source.path, why);
	if (err < 0 || streq(source.path, "/"))
		return err;
	if (options->config.project_view)
		return explain(why, -EINVAL,
			       "--view project narrows the host's root, which --rootfs replaces; "
			       "leave it out, and --mount what the command needs");
	strlist_add(&rootfs->settings.env, xstrdup(DEFAULT_PATH));
	err = use_source(rootfs, &source, options->config.limits.disk_bytes, why);
	if (err == 0 && rootfs->spec.kind != ROOTFS_HOST)
		return check_executable(rootfs, why);
	image_settings_free(&rootfs->settings);
	return err;
}

char *rootfs_tree(const struct rootfs *rootfs)
{
	if (rootfs->spec.kind == ROOTFS_HOST)
		return xstrdup("/");
	return path_join(rootfs->path, rootfs->spec.kind == ROOTFS_UNPACKED ? IMAGE_TREE : "");
}

const char *rootfs_workdir(const struct rootfs *rootfs, const char *callers)
{
	if (rootfs->settings.workdir)
		return rootfs->settings.workdir;

	autofree char *path = rootfs_tree(rootfs);
	autoclose int tree = check(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	autoclose int same = path_open_confined(tree, callers, O_DIRECTORY, RESOLVE_IN_ROOT);
	return same < 0 ? "/" : callers;
}

void rootfs_free(struct rootfs *rootfs)
{
	if (rootfs->spec.kind == ROOTFS_UNPACKED)
		close_fd(&rootfs->lock);
	image_settings_free(&rootfs->settings);
	free(take_ptr(&rootfs->path));
}
