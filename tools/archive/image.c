/*
 * image SOURCE-FD NAME TAG CACHE-FD LINK ROOM FLAG WHY-FD: unpacks an image into the cache
 * (tools/runsbx/cache.h), unless that has it, and points LINK at it. It may take ROOM bytes, which
 * FLAG raises.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "fs/image_format.h"
#include "tools/archive/commands.h"
#include "tools/archive/image_tree.h"
#include "tools/archive/oci.h"
#include "tools/archive/unpack.h"
#include "tools/runsbx/dest.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

/* What a member is taken to cost besides its contents, so that empty ones are bounded too. */
#define MEMBER_BYTES 1024
/* These are held in memory. */
#define MAX_XATTR_BYTES (256u << 20)
/* Where a tar that proves to hold layers is moved, to make way for them. */
#define LAYOUT_NAME "layout"

struct job {
	const char *name, *tag, *room_flag;
	int source, cache, part;
	struct stat status; /* of the source, before it was read */
	uint64_t room, used, xattr_bytes;
	struct image_tree *tree;
	struct image_settings settings;
};

static void job_free(struct job *job)
{
	close_fd(&job->part);
	image_tree_free(&job->tree);
	image_settings_free(&job->settings);
}

static bool is_folder(const struct job *job)
{
	return S_ISDIR(job->status.st_mode);
}

static int charge(struct job *job, uint64_t bytes, struct buf *why)
{
	job->used += bytes;
	if (job->used > job->room)
		return explain(why, -EDQUOT, "it unpacks to more than %s allows; raise that",
			       job->room_flag);
	if (job->xattr_bytes > MAX_XATTR_BYTES)
		return explain(why, -E2BIG, "it has more than %u MiB of extended attributes",
			       MAX_XATTR_BYTES >> 20);
	return 0;
}

static int fill(struct job *job, struct change_source *source, int fd, uint64_t size,
		struct buf *why)
{
	struct stretch stretch = { 0 };
	uint64_t end = 0;
	int err;

	while ((err = source->read(source, &stretch, why)) > 0) {
		err = charge(job, stretch.cost, why);
		if (err == 0)
			err = stretch_write(fd, &stretch);
		if (err < 0)
			return err;
		end = stretch.offset + stretch.length;
	}
	return err < 0 || end == size ? err : check(ftruncate(fd, (off_t)size));
}

/* As on the host's own root, security labels and ACLs are left out. */
static void keep_xattrs(struct buf *kept, struct reader xattrs)
{
	struct change_xattr xattr;

	while (change_next_xattr(&xattrs, &xattr)) {
		if (skip_prefix(xattr.name, "user.") || streq(xattr.name, "security.capability"))
			change_add_xattr(kept, &xattr);
	}
}

static int put(struct job *job, struct change_source *source, const struct change *change,
	       struct buf *why)
{
	struct image_attr attr = { change->mode, change->uid,   change->gid,
				   change->rdev, change->mtime, { 0 } };

	keep_xattrs(&attr.xattrs, change->xattrs);
	job->xattr_bytes += attr.xattrs.length;

	const int result = image_tree_add(job->tree, change->path, &attr, change->target);
	buf_free(&attr.xattrs);
	if (result < 0 || !S_ISREG(change->mode))
		return result;

	autoclose int fd = result;
	return fill(job, source, fd, change->size, why);
}

static int add_change(struct job *job, struct change_source *source, const struct change *change,
		      struct buf *why)
{
	const size_t implied = image_tree_implied_count(job->tree);
	int err = charge(job, MEMBER_BYTES + strlen(change->path), why);

	if (err < 0)
		return err;
	if (change->kind == CHANGE_PUT)
		err = put(job, source, change, why);
	else if (change->kind == CHANGE_LINK)
		err = image_tree_link(job->tree, change->path, change->target);
	else
		err = image_tree_white_out(job->tree, change->path, change->kind == CHANGE_OPAQUE);
	if (err >= 0)
		err = charge(job, (image_tree_implied_count(job->tree) - implied) * MEMBER_BYTES,
			     why);
	if (err >= 0 || why->length)
		return err;
	return explain(why, err, "cannot unpack '%.300s': %s; %s", change->path, strerror(-err),
		       err == -ENOSPC || err == -EDQUOT || err == -EFBIG
			       ? "run runsbx prune, or point RUNSBX_CACHE_DIR at a larger disk"
			       : "the archive must hold what its links lead to");
}

static int add_layer(struct job *job, int fd, const char *name, struct buf *why)
{
	autosource struct change_source *source = changes_from_archive(fd, name);
	struct change change;
	int err;

	source->progress = progress_start(STDERR_FILENO, "unpacking the image");
	image_tree_next_layer(job->tree);
	while ((err = source->next(source, &change, why)) > 0 &&
	       (err = add_change(job, source, &change, why)) == 0)
		continue;
	return err;
}

static int open_folder(int dir, const char *name)
{
	return check(openat(dir, name, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static int start_tree(struct job *job)
{
	int root = mkdirat(job->part, IMAGE_TREE, S_IRWXU) < 0 ? last_error()
							       : open_folder(job->part, IMAGE_TREE);

	image_tree_free(&job->tree);
	job->used = 0;
	if (root >= 0)
		job->tree = image_tree_new(root);
	return MIN(root, 0);
}

static int add_layers(struct job *job, int layout, struct buf *why)
{
	__attribute__((cleanup(oci_image_free))) struct oci_image image = { 0 };
	int err = oci_choose(layout, job->tag, &image, &job->settings, why);

	if (err == 0)
		err = start_tree(job);
	for (size_t i = 0; i < image.paths.count && err == 0; i++) {
		autoclose int fd =
			oci_open(layout, image.paths.items[i], image.digests.items[i], why);

		err = fd < 0 ? fd : add_layer(job, fd, image.paths.items[i], why);
	}
	if (err < 0 || !job->settings.workdir)
		return err;

	autofree char *workdir = path_normalise(job->settings.workdir);
	err = image_tree_ensure_folder(job->tree, workdir + 1);
	if (err < 0)
		return explain(why, err, "cannot make its WorkingDir %.300s: %s; build it again",
			       workdir, strerror(-err));
	return 0;
}

/* Only the whole of a tar tells whether it is a root or holds an image's layers. */
static int add_tar(struct job *job, struct buf *why)
{
	int err = start_tree(job);

	if (err == 0)
		err = add_layer(job, job->source, job->name, why);

	autoclose int folder = err < 0 ? err : open_folder(job->part, IMAGE_TREE);
	if (folder < 0)
		return folder;
	if (!oci_is_layout(folder))
		return job->tag[0] ? explain(why, -EINVAL, "it has no named images; leave out :%s",
					     job->tag)
				   : 0;
	if (renameat(job->part, IMAGE_TREE, job->part, LAYOUT_NAME) < 0)
		return last_error();
	err = add_layers(job, folder, why);
	return err < 0 ? err : dest_remove_tree(job->part, LAYOUT_NAME);
}

/* Or it would stand in the cache under the digest of other contents. */
static int check_unchanged(const struct job *job, struct buf *why)
{
	struct stat now;

	if (fstat(job->source, &now) < 0)
		return last_error();
	if (time_compare(now.st_ctim, job->status.st_ctim) != 0)
		return explain(why, -EBUSY, "it changed while it was read; try again");
	return 0;
}

static int fill_part(struct job *job, struct buf *why)
{
	autolist struct strlist remains = { 0 };
	int err = dest_list(job->part, &remains);

	for (size_t i = 0; i < remains.count && err == 0; i++)
		err = dest_remove_tree(job->part, remains.items[i]);
	if (err == 0)
		err = is_folder(job) ? add_layers(job, job->source, why) : add_tar(job, why);
	if (err == 0)
		err = check_unchanged(job, why);
	if (err < 0)
		return err;

	autoclose int fd = check(openat(job->part, IMAGE_ATTRIBUTES, O_WRONLY | O_CREAT | O_CLOEXEC,
					S_IRUSR | S_IWUSR));
	err = fd < 0 ? fd : image_tree_finish(job->tree, fd, &job->settings.bytes);
	if (err == 0)
		err = image_settings_write(job->part, &job->settings);
	/* Or a power cut could leave empty files under the name of a whole image. */
	return err < 0 ? err : check(syncfs(job->part));
}

/* Its name in the cache. A layout's index holds the digests of all the rest. */
static int identify(const struct job *job, struct buf *digest, struct buf *why)
{
	autoclose int index = is_folder(job) ? oci_open(job->source, "index.json", NULL, why) : -1;

	if (is_folder(job) && index < 0)
		return index;
	return oci_digest(is_folder(job) ? index : job->source, "sha256", job->tag, digest);
}

static bool is_cached(const struct job *job, const char *digest)
{
	return faccessat(job->cache, digest, F_OK, 0) == 0;
}

static int unpack_once(struct job *job, const char *digest, struct buf *why)
{
	autofree char *name = xasprintf("%s" CACHE_PART, digest);

	/* Whoever holds the lock either renames the folder or removes it. */
	for (job->part = -ENOENT; job->part == -ENOENT;) {
		if (is_cached(job, digest))
			return 0;
		if (mkdirat(job->cache, name, S_IRWXU) < 0 && errno != EEXIST)
			return last_error();
		job->part = cache_lock(job->cache, name, LOCK_EX);
	}
	if (job->part < 0)
		return job->part;
	if (is_cached(job, digest))
		return dest_remove_tree(job->cache, name);

	int err = fill_part(job, why);
	if (err == 0)
		err = check(renameat(job->cache, name, job->cache, digest));
	if (err < 0)
		(void)dest_remove_tree(job->cache, name);
	return err;
}

static int run(struct job *job, const char *link, struct buf *why)
{
	autobuf struct buf digest = { 0 };
	int err = check(fstat(job->source, &job->status));

	if (err == 0)
		err = identify(job, &digest, why);
	if (err == 0)
		err = unpack_once(job, digest.data, why);
	if (err < 0)
		return err;
	return dest_put(job->cache, link,
			&(struct dest_entry){ .mode = S_IFLNK,
					      .mtime.tv_nsec = UTIME_OMIT,
					      .target = digest.data });
}

int command_image(char *const *args, struct buf *why)
{
	__attribute__((cleanup(job_free))) struct job job = {
		.source = parse_index(args[0]),
		.name = args[1],
		.tag = args[2],
		.cache = parse_index(args[3]),
		.room = strtoull(args[5], NULL, 10),
		.room_flag = args[6],
		.part = -1,
	};
	autobuf struct buf cause = { 0 };

	/* The tree must be the caller's to read, whatever its modes in the image. */
	umask(S_IRWXG | S_IRWXO);

	int err = run(&job, args[4], &cause);
	if (err < 0 && cause.length)
		explain(why, err, "--rootfs %s: %s", job.name, cause.data);
	else if (err < 0)
		explain(why, err, "cannot unpack %s: %s; run runsbx prune, or set RUNSBX_CACHE_DIR",
			job.name, strerror(-err));
	return helper_conclude(args[7], err, why);
}
