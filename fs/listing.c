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

struct search {
	struct lister lister;
	uint64_t ino;
	char *name;
};

static bool match_inode(struct lister *lister, const char *name, uint64_t ino, unsigned char type,
			uint64_t next)
{
	struct search *search = container_of(lister, struct search, lister);

	if (ino == search->ino)
		format_into(search->name, NAME_MAX + 1, "%s", name);
	return ino != search->ino;
}

bool listing_find_name(struct node *dir, const struct actor *actor, uint64_t ino,
		       char name[NAME_MAX + 1])
{
	struct search search = { { match_inode }, ino, name };

	name[0] = '\0';
	return dir->ops->list && dir->ops->list(dir, actor, 0, &search.lister) >= 0 && name[0];
}
