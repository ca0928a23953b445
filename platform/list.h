/* Intrusive doubly linked lists. A zeroed head is an empty list, and a zeroed link is on none. */
#pragma once

#include "platform/util.h"

struct list {
	struct list *next, *prev;
};

static inline bool list_empty(const struct list *head)
{
	return !head->next || head->next == head;
}

static inline bool list_linked(const struct list *link)
{
	return link->next != NULL;
}

/* Puts `link` last in the list. Given a member instead of the head, puts it before that member. */
static inline void list_append(struct list *head, struct list *link)
{
	if (!head->prev)
		head->next = head->prev = head;
	link->next = head;
	link->prev = head->prev;
	head->prev->next = link;
	head->prev = link;
}

/* Does nothing to a link that is on no list. */
static inline void list_remove(struct list *link)
{
	if (!link->next)
		return;
	link->next->prev = link->prev;
	link->prev->next = link->next;
	link->next = link->prev = NULL;
}

static inline void *list_item(const struct list *head, struct list *link, size_t offset)
{
	return !link || link == head ? NULL : (char *)link - offset;
}

/* The first item, or the one after `item`; NULL at the end. */
#define list_first(head, type, member) \
	((type *)list_item(head, (head)->next, offsetof(type, member)))
#define list_next(head, item, type, member) \
	((type *)list_item(head, (item)->member.next, offsetof(type, member)))

/* Declares `item` and visits each one. The body may remove `item`, but no other. */
#define list_for_each(item, head, type, member)                                   \
	for (type *item = list_first(head, type, member), *item##_next = NULL;    \
	     (item) && (item##_next = list_next(head, item, type, member), true); \
	     (item) = item##_next)
