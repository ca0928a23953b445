/*
 * An unpacked image on the host. A public header: runsbx-archive writes these, and the sentry reads
 * them.
 *
 * Its tree holds only folders, symlinks and regular files, all private to the caller. What each
 * of them is in the image stands in a file beside it: a header, the records, and then the strings.
 */
#pragma once

#include <stdint.h>

#define IMAGE_TREE "root"
#define IMAGE_ATTRIBUTES "attributes"
#define IMAGE_MAGIC "runsbx1"

struct image_header {
	char magic[sizeof(IMAGE_MAGIC)];
	uint64_t record_count;
};

/* Sorted by parent, and then by name. The root is the first, its own parent, and has no name. */
struct image_record {
	uint32_t parent; /* the number of a record */
	uint32_t name;   /* an offset into the strings, which end with a NUL */
	uint32_t mode, uid, gid, major, minor;
	uint32_t xattrs, xattrs_size; /* among the strings, as change_add_xattr() packs them */
};
