/*
 * Changes to a tree of files, as they cross the sentry's boundary: a public header.
 *
 * A sequence from the sentry starts with its top, and has each folder before what is in it. One
 * from an archive may have any order, lack parents and repeat a path, where the last one counts.
 */
#pragma once

#include "platform/buf.h"

#include <sys/stat.h>

#define CHANGE_MAX_PATH 16384
#define CHANGE_MAX_SIZE (16ULL << 40)
/* Of one file's extended attributes together, as change_add_xattr() packs them. */
#define CHANGE_MAX_XATTR_BYTES (512u << 10)

enum change_kind {
	CHANGE_PUT,    /* `path` is this file, folder, symlink, FIFO, socket or device */
	CHANGE_LINK,   /* `path` is another name for `target`, which an earlier change put */
	CHANGE_REMOVE, /* `path` is gone, with all below it */
	CHANGE_OPAQUE, /* the folder `path` holds nothing but what this sequence puts there */
};

enum base_kind {
	BASE_UNKNOWN, /* in an archive that another program made, and in a copy */
	BASE_ABSENT,
	BASE_PRESENT,
	BASE_COVERED, /* below an opaque folder, whose base speaks for all that it held */
};

/* What the image had at a path when the sandbox first looked there. */
struct change_base {
	enum base_kind kind;
	/* These describe the host's file, if BASE_PRESENT. */
	mode_t mode;
	uint64_t size;
	struct timespec mtime, ctime;
	/* When that was. Whatever the sandbox saw below a folder, it saw later. */
	struct timespec seen;
	/* A folder that was removed or moved, and may hold what the sandbox was not shown. */
	bool veiled;
};

#define CHANGE_MAX_NEXT_INO (1ULL << 53)

/* What running programs may remember of a file. Only the changes of a checkpoint have it. */
struct change_identity {
	bool known;
	uint64_t ino;
	struct timespec atime, ctime;
	bool inert; /* a device or socket of the host's */
	bool tied;  /* the image has it under this name and others, which are to stay joined */
	/*
	 * For the top of a mount, whose `path` is "": where that is mounted, such as "/dev/shm".
	 * The paths of the changes that follow are from there. Else "".
	 */
	const char *mount;
	dev_t dev;
	uint64_t next_ino; /* no new file has had this number, or a higher one */
};

struct change {
	enum change_kind kind;
	/* From the top, such as "tmp/x", and "" for the top itself: see change_path_is_valid(). */
	const char *path;
	const char *target; /* a symlink's text, or the path of a CHANGE_LINK; else "" */
	struct change_base base;

	/* The rest describes what a CHANGE_PUT or CHANGE_LINK puts. */
	mode_t mode; /* with the type */
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	uint64_t size; /* of a regular file, holes included */
	struct timespec mtime;
	/* A folder that is as in the image, and is here only since it leads to a change. */
	bool passage;
	/* From a sentry: a later change may be a CHANGE_LINK to this one. */
	bool has_links;
	struct change_identity identity;
	/* To be taken apart by change_next_xattr(). */
	struct reader xattrs;
};

struct change_xattr {
	const char *name;
	const void *value;
	uint32_t size;
};

/* Whether every component is a name that a file can have: neither empty, "." nor "..". */
bool change_path_is_valid(const char *path);

/* NULL if every field is in range, else what is wrong, as in "has a name that is too long". */
const char *change_fault(const struct change *change);

void change_add_xattr(struct buf *xattrs, const struct change_xattr *xattr);

/* Takes one attribute off a copy of a change's `xattrs`. Returns false at the end. */
bool change_next_xattr(struct reader *xattrs, struct change_xattr *xattr);

/*
 * A change without its `identity` and `xattrs`, and an identity. Checkpoints store these bytes, so
 * they never change. What is decoded points into the reader's data, and must pass change_fault().
 */
void change_encode(struct buf *out, const struct change *change);
void change_decode(struct reader *in, struct change *change);
void change_encode_identity(struct buf *out, const struct change_identity *identity);
void change_decode_identity(struct reader *in, struct change_identity *identity);

/* Whether it puts a regular file that is not empty. */
bool change_has_contents(const struct change *change);

/* Finds the first stretch of data in `fd` from *start on. Returns its length, or 0 at `size`. */
uint64_t change_find_data(int fd, uint64_t *start, uint64_t size);
