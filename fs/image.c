#include "fs/image.h"

#include "fs/change.h"
#include "fs/xattr.h"

#include <sys/sysmacros.h>

/* Offsets are checked as they are used, so that a start reads only the pages that it needs. */
static struct {
	const struct image_record *records;
	size_t count;
	const char *strings;
	size_t strings_size;
} image;

int image_load(const void *data, size_t size)
{
	struct reader reader = reader_of(data, size);
	const struct image_header *header = reader_bytes(&reader, sizeof(*header));

	if (!header || memcmp(header->magic, IMAGE_MAGIC, sizeof(header->magic)) != 0 ||
	    header->record_count == 0 || header->record_count > UINT32_MAX)
		return -EBADMSG;

	const struct image_record *records =
		reader_bytes(&reader, header->record_count * sizeof(*records));
	if (!records || reader.left == 0 || reader.next[reader.left - 1] != '\0')
		return -EBADMSG;
	image.records = records;
	image.count = header->record_count;
	image.strings = reader.next;
	image.strings_size = reader.left;
	return 0;
}

const struct image_record *image_root(void)
{
	return image.records;
}

struct key {
	uint32_t parent;
	const char *name;
};

static int compare(const void *wanted, const void *item)
{
	const struct key *key = wanted;
	const struct image_record *record = item;

	if (key->parent != record->parent)
		return key->parent < record->parent ? -1 : 1;
	return strcmp(key->name, image.strings + MIN(record->name, image.strings_size - 1));
}

const struct image_record *image_find(const struct image_record *dir, const char *name)
{
	if (!dir)
		return NULL;
	return bsearch(&(struct key){ (uint32_t)(dir - image.records), name }, image.records,
		       image.count, sizeof(*dir), compare);
}

/* A regular file stands for a device or a FIFO. Every other type is the host's own. */
static mode_t type_of(const struct image_record *record, mode_t host_mode)
{
	const bool special =
		S_ISCHR(record->mode) || S_ISBLK(record->mode) || S_ISFIFO(record->mode);

	return (special && S_ISREG(host_mode) ? record->mode : host_mode) & S_IFMT;
}

void image_restore_attr(const struct image_record *record, struct attr *attr)
{
	attr->mode = type_of(record, attr->mode) | (record->mode & ALLPERMS);
	attr->uid = record->uid;
	attr->gid = record->gid;
	attr->rdev = makedev(record->major, record->minor);
}

void image_restore_xattrs(const struct image_record *record, struct node *node)
{
	if ((uint64_t)record->xattrs + record->xattrs_size > image.strings_size)
		return;

	struct reader reader = reader_of(image.strings + record->xattrs, record->xattrs_size);
	for (struct change_xattr xattr; change_next_xattr(&reader, &xattr);)
		xattr_add(node, xattr.name, xattr.value, xattr.size);
}
