/*
 * The view: what the sentry has already told some guest about names and files, in memory that
 * guests can only read. The sentry fills it (fs/view.h), and the stub answers calls from it.
 *
 * Whatever is in it is true, and anything may be absent. Records are only ever added, until the
 * view is full and starts afresh under a new epoch. A reader trusts what it has read only if
 * `sequence` was even before, and is the same afterwards.
 */
#pragma once

#include "platform/x86_64/syscall_nr.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The offset of a record. Readers mask it, so that even a torn one stays within the mapping. */
typedef uint32_t view_ref;

#define VIEW_SIZE (32U << 20)
#define VIEW_MAX_TEXT (32U << 10)
#define VIEW_MAPPING_SIZE (VIEW_SIZE + 2 * VIEW_MAX_TEXT)

#define VIEW_UNKNOWN 0U
#define VIEW_MISSING 1U /* in place of a node: the folder has no such name */

/* Guests can choose names that collide, so a longer chain takes no more. */
#define VIEW_MAX_CHAIN 16

/*
 * With this as an unused argument, fstat() and fcntl(F_GETFL) reach the host. That is how the stub
 * learns which inode is behind a descriptor. Programs never get the host's answer to fstat().
 */
#define VIEW_IDENTIFY 0x72736278766965ULL

/* The calls that the stub may answer. */
/* clang-format off */
#define VIEW_CALLS(X) \
	X(stat) X(lstat) X(fstat) X(newfstatat) X(statx) \
	X(access) X(faccessat) X(faccessat2) X(readlink) X(readlinkat) \
	X(open) X(openat) X(getdents64) X(getcwd) X(fcntl) \
	X(getuid) X(geteuid) X(getgid) X(getegid) X(getresuid) X(getresgid)
/* clang-format on */

static inline bool view_may_answer(long nr)
{
#define VIEW_CASE(name) case __NR_##name:
	switch (nr) {
		VIEW_CALLS(VIEW_CASE)
		return true;
	default:
		return false;
	}
#undef VIEW_CASE
}

/* At offset 0. */
struct view_header {
	_Atomic uint32_t sequence;
	uint32_t epoch;
	view_ref buckets; /* `bucket_mask` + 1 heads of chains of keys */
	uint32_t bucket_mask;
};

/* Never changed. A NUL follows the bytes. */
struct view_text {
	uint64_t length;
	char bytes[];
};

enum view_node_flag {
	VIEW_VALID = 1 << 0,
	/* A guest may have it open, so its size and times are known only through a descriptor. */
	VIEW_IN_USE = 1 << 1,
	VIEW_READ_ONLY = 1 << 2,
	VIEW_MOUNT_ROOT = 1 << 3,
};

/* What stat() tells. */
struct view_status {
	uint32_t mode, uid, gid, nlink;
	uint64_t dev, ino, rdev;
	int64_t size, blocks;
	struct timespec atime, mtime, ctime;
};

struct view_node {
	uint32_t flags;
	view_ref parent, name; /* of a folder */
	/* A symlink's target, or a folder's whole listing as getdents64() gives it. */
	view_ref text;
	struct view_status status;
	struct timespec content_ctime; /* see view_content_ctime() */
};

enum view_descriptor {
	VIEW_HOST_FILE,
	VIEW_CONTENT, /* the memfd of a changed file */
	VIEW_FOLDER,
	VIEW_PATH,
};

/* The key of a descriptor's inode, which is filed under folder 0. */
struct view_inode {
	uint64_t dev, ino;
};

/* A name in a folder, or a struct view_inode. */
struct view_key {
	view_ref next;
	uint32_t hash;
	view_ref folder, node;
	/* Of an inode: for a stand-in, what F_GETFL gives; and an enum view_descriptor. */
	int32_t status_flags;
	uint8_t descriptor;
	uint8_t length;
	char bytes[];
};

enum view_context_flag {
	VIEW_OVERRIDES = 1 << 0,  /* CAP_DAC_OVERRIDE */
	VIEW_HAS_GROUPS = 1 << 1, /* beside `gid.fs` */
	VIEW_REAL_IS_FS = 1 << 2, /* access() checks as any other call does */
	VIEW_AUDITED = 1 << 3,    /* the sentry is to see every open, even one that finds nothing */
};

struct view_ids {
	uint32_t real, effective, saved, fs;
};

/*
 * What all threads of an address space have in common, kept in that space. The sentry rewrites it
 * as it would the view. It counts only while `epoch` is the view's, which 0 never is.
 */
struct view_context {
	uint64_t address; /* of the view */
	uint32_t epoch, flags;
	view_ref root, cwd;
	struct view_ids uid, gid;
};

static inline uint32_t view_hash(view_ref folder, const char *bytes, uint32_t length)
{
	uint32_t hash = folder * 0x9e3779b1U;

	for (uint32_t i = 0; i < length; i++) {
		/* The analyser cannot follow a struct view_inode byte by byte. */
		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
		hash = (hash ^ (uint8_t)bytes[i]) * 0x01000193U;
	}
	return hash ^ hash >> 15;
}

static inline bool view_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static inline bool view_is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec > b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec > b.tv_nsec);
}

/*
 * The ctime of a file whose memfd has the status `st`. The other three are from the last look: the
 * file's times, and the memfd's ctime. The memfd's counts only if a guest has written since.
 */
static inline struct timespec view_content_ctime(const struct stat *st, struct timespec ctime,
						 struct timespec mtime,
						 struct timespec content_ctime)
{
	bool modified =
		!view_same_time(st->st_ctim, content_ctime) || !view_same_time(st->st_mtim, mtime);

	return modified && view_is_later(st->st_ctim, ctime) ? st->st_ctim : ctime;
}

/* The sentry and the stub answer through these two, so that they cannot differ. */

#define VIEW_BLOCK_BYTES 4096

static inline struct stat view_stat(const struct view_status *status)
{
	return (struct stat){
		.st_dev = status->dev,
		.st_ino = status->ino,
		.st_nlink = status->nlink,
		.st_mode = status->mode,
		.st_uid = status->uid,
		.st_gid = status->gid,
		.st_rdev = status->rdev,
		.st_size = status->size,
		.st_blksize = VIEW_BLOCK_BYTES,
		.st_blocks = status->blocks,
		.st_atim = status->atime,
		.st_mtim = status->mtime,
		.st_ctim = status->ctime,
	};
}

static inline struct statx_timestamp view_timestamp(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec };
}

/* libc's major() and minor() may be functions, and the stub has no libc. Linux's numbers fit. */
static inline uint32_t view_major(uint64_t dev)
{
	return (uint32_t)(dev >> 8) & 0xfff;
}

static inline uint32_t view_minor(uint64_t dev)
{
	return (uint32_t)((dev & 0xff) | (dev >> 12 & 0xfff00));
}

static inline struct statx view_statx(const struct view_status *status, bool mount_root)
{
	return (struct statx){
		.stx_mask = STATX_BASIC_STATS,
		.stx_blksize = VIEW_BLOCK_BYTES,
		.stx_attributes = mount_root ? STATX_ATTR_MOUNT_ROOT : 0,
		.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
		.stx_nlink = status->nlink,
		.stx_uid = status->uid,
		.stx_gid = status->gid,
		.stx_mode = (uint16_t)status->mode,
		.stx_ino = status->ino,
		.stx_size = (uint64_t)status->size,
		.stx_blocks = (uint64_t)status->blocks,
		.stx_atime = view_timestamp(status->atime),
		.stx_ctime = view_timestamp(status->ctime),
		.stx_mtime = view_timestamp(status->mtime),
		.stx_rdev_major = view_major(status->rdev),
		.stx_rdev_minor = view_minor(status->rdev),
		.stx_dev_major = view_major(status->dev),
		.stx_dev_minor = view_minor(status->dev),
	};
}
