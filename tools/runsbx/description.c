#include "tools/runsbx/description.h"

#include "tools/runsbx/run.h"

/* A reader skips the kinds that it does not know. */
enum item_kind {
	ITEM_COMMAND_WORD = 1,
	ITEM_PLACEHOLDER = 2,
};

static bool put_item(struct buf *out, enum item_kind kind, const char *text, size_t limit)
{
	const size_t before = out->length;

	buf_put_u32(out, kind);
	buf_put_string(out, text);
	if (out->length <= limit)
		return true;
	buf_truncate(out, before);
	return false;
}

void description_encode(struct buf *out, const struct run *run)
{
	const struct strlist *placeholders = &run->plan.environment.placeholders;

	/* The first word names a file, so it fits. */
	for (char *const *word = run->command;
	     *word && put_item(out, ITEM_COMMAND_WORD, *word, CONTROL_MAX_TEXT); word++)
		continue;
	for (size_t i = 0; i < placeholders->count; i++)
		put_item(out, ITEM_PLACEHOLDER, placeholders->items[i], DESCRIPTION_MAX_SIZE);
}

int description_decode(const struct buf *bytes, struct description *description)
{
	struct reader reader = reader_of(bytes->data, bytes->length);

	while (reader.left && !reader.failed) {
		const uint32_t kind = reader_u32(&reader);
		const char *text = reader_string(&reader);

		if (kind == ITEM_COMMAND_WORD)
			strlist_add(&description->command, xstrdup(text));
		else if (kind == ITEM_PLACEHOLDER)
			strlist_add(&description->placeholders, xstrdup(text));
	}
	/* As a command is. */
	strlist_add(&description->command, NULL);
	description->command.count--;
	return reader_finish(&reader);
}

void description_free(struct description *description)
{
	strlist_free(&description->command);
	strlist_free(&description->placeholders);
}
