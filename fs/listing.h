/* A folder's entries, laid out as getdents64() or getdents() gives them. */
#pragma once

#include "fs/node.h"
#include "platform/buf.h"

struct listing {
	struct lister lister;
	struct buf records; /* the caller frees it */
	size_t room;
	uint64_t position; /* after the last record */
	bool old_layout;   /* getdents(): the name, and the type in the record's last byte */
	bool full;
};

struct listing listing_new(size_t room, bool old_layout);

/* Fills in a name that the inode has in `dir`, if it has one. */
bool listing_find_name(struct node *dir, const struct actor *actor, uint64_t ino,
		       char name[NAME_MAX + 1]);
