#include "tools/runsbx/strlist.h"

void strlist_add(struct strlist *list, char *item)
{
	if (list->count == list->capacity) {
		list->capacity = MAX(list->capacity * 2, 16);
		list->items = xreallocarray(list->items, list->capacity, sizeof(*list->items));
	}
	list->items[list->count++] = item;
}

void strlist_free(struct strlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strlist){ 0 };
}
