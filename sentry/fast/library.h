/*
 * The call sites of guests' libraries and programs. Finding them means parsing and decoding what a
 * guest may have written, so runsbx has a confined program do it, once for each file's contents.
 */
#pragma once

#include "fs/node.h"
#include "platform/x86_64/site.h"

struct library {
	size_t count;
	struct site sites[SITES_MAX];
};

/*
 * The file's sites, of which there may be none, valid until the next call. NULL if they are not
 * known. With `may_search` they are then being worked out: ask again once library_waiters() is
 * woken.
 */
const struct library *library_of(const struct actor *actor, struct node *file, bool may_search);

struct waitq *library_waiters(void);
