/* A growing list of strings that it owns. Zeroed, it is empty. */
#pragma once

#include "platform/util.h"

struct strlist {
	char **items;
	size_t count, capacity;
};

/* Takes over `item`, which came from malloc(). */
void strlist_add(struct strlist *list, char *item);

void strlist_free(struct strlist *list);
#define autolist __attribute__((cleanup(strlist_free)))
