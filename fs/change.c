#include "fs/change.h"

#include <limits.h>
#include <linux/limits.h>

/* Twice what a file can have, since some archives give each attribute in two forms. */
#define MAX_XATTRS 2048

bool change_path_is_valid(const char *path)
{
	if (!*path)
		return true;
	for (;; path++) {
		const size_t length = strcspn(path, "/");

		if (length > NAME_MAX || (length <= 2 && strspn(path, ".") == length))
			return false;
		path += length;
		if (!*path)
			return true;
	}
}

void change_add_xattr(struct buf *xattrs, const struct change_xattr *xattr)
{
	buf_put_string(xattrs, xattr->name);
	buf_put_u32(xattrs, xattr->size);
	if (xattr->size)
		buf_append(xattrs, xattr->value, xattr->size);
}

bool change_next_xattr(struct reader *xattrs, struct change_xattr *xattr)
{
	if (!xattrs->left)
		return false;
	xattr->name = reader_string(xattrs);
	xattr->size = reader_u32(xattrs);
	xattr->value = reader_bytes(xattrs, xattr->size);
	return !xattrs->failed;
}

static bool xattrs_are_valid(struct reader xattrs)
{
	struct change_xattr xattr;

	if (xattrs.left > CHANGE_MAX_XATTR_BYTES)
		return false;
	for (size_t count = 0; change_next_xattr(&xattrs, &xattr); count++) {
		if (count == MAX_XATTRS || !*xattr.name || strlen(xattr.name) > XATTR_NAME_MAX ||
		    xattr.size > XATTR_SIZE_MAX)
			return false;
	}
	return !xattrs.failed;
}

static bool time_is_valid(struct timespec time)
{
	return time.tv_nsec >= 0 && time.tv_nsec < NS_PER_SEC;
}

static bool mode_is_valid(mode_t mode)
{
	return !(mode & ~(mode_t)(S_IFMT | ALLPERMS)) &&
	       (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
		S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode));
}

static bool base_is_valid(const struct change_base *base)
{
	return base->kind <= BASE_COVERED && time_is_valid(base->mtime) &&
	       time_is_valid(base->ctime) && time_is_valid(base->seen) &&
	       (base->kind != BASE_PRESENT || mode_is_valid(base->mode));
}

static bool identity_is_valid(const struct change *change)
{
	const struct change_identity *identity = &change->identity;

	if (!identity->known)
		return true;
	if (*identity->mount && (change->kind != CHANGE_PUT || *change->path))
		return false;
	return time_is_valid(identity->atime) && time_is_valid(identity->ctime) &&
	       strlen(identity->mount) < PATH_MAX && identity->next_ino <= CHANGE_MAX_NEXT_INO;
}

static const char *put_fault(const struct change *change)
{
	if (!mode_is_valid(change->mode))
		return "is of an unknown type";
	if (S_ISLNK(change->mode) && (!*change->target || strlen(change->target) >= PATH_MAX))
		return "is a symlink whose text is empty or too long";
	if (change->size > CHANGE_MAX_SIZE)
		return "is larger than 16 TiB";
	if (change->uid == (uid_t)-1 || change->gid == (gid_t)-1)
		return "has an impossible owner";
	if (!xattrs_are_valid(change->xattrs))
		return "has extended attributes that are malformed, or larger than 512 KiB";
	return change->passage && !S_ISDIR(change->mode) ? "is marked as a folder" : NULL;
}

const char *change_fault(const struct change *change)
{
	if (strlen(change->path) >= CHANGE_MAX_PATH || strlen(change->target) >= CHANGE_MAX_PATH)
		return "has a name longer than 16 KiB";
	if (!change_path_is_valid(change->path))
		return "has '..' in its name, or a part longer than 255 bytes";
	if (!base_is_valid(&change->base) || !time_is_valid(change->mtime) ||
	    !identity_is_valid(change))
		return "has impossible attributes";

	switch (change->kind) {
	case CHANGE_PUT:
		return put_fault(change);
	case CHANGE_LINK:
		return *change->path && *change->target && change_path_is_valid(change->target)
			       ? NULL
			       : "is a hard link to an impossible name";
	case CHANGE_REMOVE:
		return *change->path ? NULL : "removes the top folder";
	case CHANGE_OPAQUE:
		return NULL;
	}
	return "is of an unknown kind";
}

static void put_time(struct buf *out, struct timespec time)
{
	buf_put_u64(out, (uint64_t)time.tv_sec);
	buf_put_u32(out, (uint32_t)time.tv_nsec);
}

static struct timespec read_time(struct reader *in)
{
	const time_t seconds = (time_t)reader_u64(in);

	return (struct timespec){ seconds, reader_u32(in) };
}

void change_encode(struct buf *out, const struct change *change)
{
	buf_put_u32(out, change->kind);
	buf_put_string(out, change->path);
	buf_put_string(out, change->target);
	buf_put_u32(out, change->base.kind);
	buf_put_u32(out, change->base.mode);
	buf_put_u64(out, change->base.size);
	put_time(out, change->base.mtime);
	put_time(out, change->base.ctime);
	put_time(out, change->base.seen);
	buf_put_u32(out, change->base.veiled);
	buf_put_u32(out, change->mode);
	buf_put_u32(out, change->uid);
	buf_put_u32(out, change->gid);
	buf_put_u64(out, change->rdev);
	buf_put_u64(out, change->size);
	put_time(out, change->mtime);
	buf_put_u32(out, change->passage);
	buf_put_u32(out, change->has_links);
}

void change_decode(struct reader *in, struct change *change)
{
	change->kind = (enum change_kind)reader_u32(in);
	change->path = reader_string(in);
	change->target = reader_string(in);
	change->base.kind = (enum base_kind)reader_u32(in);
	change->base.mode = reader_u32(in);
	change->base.size = reader_u64(in);
	change->base.mtime = read_time(in);
	change->base.ctime = read_time(in);
	change->base.seen = read_time(in);
	change->base.veiled = reader_u32(in);
	change->mode = reader_u32(in);
	change->uid = reader_u32(in);
	change->gid = reader_u32(in);
	change->rdev = reader_u64(in);
	change->size = reader_u64(in);
	change->mtime = read_time(in);
	change->passage = reader_u32(in);
	change->has_links = reader_u32(in);
}

void change_encode_identity(struct buf *out, const struct change_identity *identity)
{
	buf_put_u64(out, identity->ino);
	put_time(out, identity->atime);
	put_time(out, identity->ctime);
	buf_put_u32(out, identity->inert);
	buf_put_u32(out, identity->tied);
	buf_put_string(out, identity->mount ?: "");
	buf_put_u64(out, identity->dev);
	buf_put_u64(out, identity->next_ino);
}

void change_decode_identity(struct reader *in, struct change_identity *identity)
{
	identity->known = true;
	identity->ino = reader_u64(in);
	identity->atime = read_time(in);
	identity->ctime = read_time(in);
	identity->inert = reader_u32(in);
	identity->tied = reader_u32(in);
	identity->mount = reader_string(in);
	identity->dev = reader_u64(in);
	identity->next_ino = reader_u64(in);
}

bool change_has_contents(const struct change *change)
{
	return change->kind == CHANGE_PUT && S_ISREG(change->mode) && change->size;
}

uint64_t change_find_data(int fd, uint64_t *start, uint64_t size)
{
	off_t data = *start < size ? lseek(fd, (off_t)*start, SEEK_DATA) : 0;

	if (*start >= size || (data < 0 && errno == ENXIO))
		return 0;
	/* A file system that cannot tell has no holes. */
	off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
	*start = MIN(MAX((uint64_t)MAX(data, 0), *start), size);
	return (hole <= data ? size : MIN((uint64_t)hole, size)) - *start;
}
