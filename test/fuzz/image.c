/* The index of an unpacked image, however damaged, is read within its bounds. */
#include "fs/image.h"
#include "fs/xattr.h"
#include "test/fuzz/fuzz.h"

static void restore(const struct image_record *record)
{
	struct node node = { .attr.mode = S_IFREG };

	image_restore_attr(record, &node.attr);
	REQUIRE(!S_ISDIR(node.attr.mode) && !S_ISLNK(node.attr.mode));
	image_restore_xattrs(record, &node);
	xattr_clear(&node);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "", "a", "b", "etc" };

	if (image_load(data, size) < 0)
		return 0;

	const struct image_record *first = image_root();
	const struct image_record *end =
		first + ((const struct image_header *)(const void *)data)->record_count;
	REQUIRE((const uint8_t *)end < data + size);
	for (const struct image_record *record = first; record < end; record++) {
		restore(record);
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			const struct image_record *found = image_find(record, names[i]);

			REQUIRE(!found ||
				(found >= first && found < end && found->parent == record - first));
		}
	}
	return 0;
}
