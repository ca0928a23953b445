/*
 * Lists in pages, by the query's `limit`, `order` and `nextToken`. A token names the last item of a
 * page, so none is missed or repeated when others come and go.
 */
#pragma once

#include "tools/serve/record.h"

#define PAGE_LIMIT 100

struct page_item {
	int64_t time_ms;
	const char *id;
	const void *data;
};

struct listing {
	struct page_item *items;
	size_t count;
	size_t default_limit;
	json_t *(*describe)(const void *data);
};

/* Sorts the items, newest first unless the query says otherwise, and replies with one page. */
int page_reply(struct request *request, const struct listing *listing);
