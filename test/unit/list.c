#include "platform/list.h"

#include <criterion/criterion.h>

struct item {
	char letter;
	struct list link;
};

/* Each test is a process of its own, and so finds these fresh. */
static struct item items[] = { { .letter = 'a' }, { .letter = 'b' }, { .letter = 'c' } };
static struct list head;

static const char *letters(void)
{
	static char text[ARRAY_SIZE(items) + 1];
	char *next = text;

	list_for_each(item, &head, struct item, link)
		*next++ = item->letter;
	*next = '\0';
	return text;
}

static void append_all(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(items); i++)
		list_append(&head, &items[i].link);
}

Test(list, zeroed_is_empty)
{
	cr_assert(list_empty(&head) && !list_linked(&items[0].link));
	cr_assert_null(list_first(&head, struct item, link));
	cr_assert_str_eq(letters(), "");
}

Test(list, keeps_order)
{
	append_all();
	cr_assert(!list_empty(&head) && list_linked(&items[0].link));
	cr_assert_str_eq(letters(), "abc");
	cr_assert_eq(list_next(&head, &items[0], struct item, link), &items[1]);
	cr_assert_null(list_next(&head, &items[2], struct item, link));
}

Test(list, inserts_before_a_member)
{
	append_all();
	list_remove(&items[2].link);
	list_append(&items[0].link, &items[2].link);
	cr_assert_str_eq(letters(), "cab");
}

Test(list, removing_twice_is_harmless)
{
	append_all();
	list_remove(&items[1].link);
	list_remove(&items[1].link);
	cr_assert(!list_linked(&items[1].link));
	cr_assert_str_eq(letters(), "ac");
}

Test(list, can_be_emptied_while_walked_and_filled_again)
{
	append_all();
	list_for_each(item, &head, struct item, link)
		list_remove(&item->link);
	cr_assert(list_empty(&head));
	append_all();
	cr_assert_str_eq(letters(), "abc");
}
