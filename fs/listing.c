#include "fs/listing.h"

/* How both layouts start. After it, getdents64() has the type and the name. */
struct __attribute__((packed)) record_head {
	uint64_t ino, next;
	uint16_t length;
};

static bool add_record(struct lister *lister, const char *name, uint64_t ino, unsigned char type,
		       uint64_t next)
{
	struct listing *listing = container_of(lister, struct listing, lister);
	size_t name_size = strlen(name) + 1;
	const struct record_head head = { ino, next,
					  (uint16_t)ALIGN_UP(sizeof(head) + 1 + name_size, 8) };

	listing->full = head.length > listing->room - listing->records.length;
	if (listing->full)
		return false;

	char *record = memset(buf_extend(&listing->records, head.length), 0, head.length);
	memcpy(record, &head, sizeof(head));
	memcpy(record + sizeof(head) + !listing->old_layout, name, name_size);
	record[listing->old_layout ? head.length - 1U : sizeof(head)] = (char)type;
	listing->position = next;
	return true;
}

struct listing listing_new(size_t room, bool old_layout)
{
	return (struct listing){ .lister.emit = add_record,
				 .room = room,
				 .old_layout = old_layout };
}
