#include "net/stand_ins.h"

#include "platform/list.h"

struct noted {
	struct list link;
	uint32_t index;
	char name[];
};

static struct noted *by_index[MAX_STAND_INS];
static struct list by_age;

void buf_put_stand_in(struct buf *buf, uint32_t index, const char *name)
{
	buf_put_u32(buf, index);
	buf_put_string(buf, name);
}

int reader_stand_in(struct reader *reader, struct stand_in *stand_in)
{
	stand_in->index = reader_u32(reader);

	const char *name = reader_string(reader);

	if (stand_in->index >= MAX_STAND_INS ||
	    host_name_set(stand_in->name, name, strlen(name)) < 0)
		return -EBADMSG;
	return 0;
}

int stand_ins_note(struct reader *fields)
{
	struct stand_in stand_in;

	if (reader_stand_in(fields, &stand_in) < 0 || reader_finish(fields) < 0)
		return -EBADMSG;

	const size_t size = strlen(stand_in.name) + 1;
	struct noted *noted = xcalloc(1, sizeof(*noted) + size);
	autofree struct noted *replaced = by_index[stand_in.index];

	if (replaced)
		list_remove(&replaced->link);
	noted->index = stand_in.index;
	memcpy(noted->name, stand_in.name, size);
	by_index[noted->index] = noted;
	list_append(&by_age, &noted->link);
	return 0;
}

int stand_ins_visit(int (*visit)(const struct buf *fields, void *context), void *context)
{
	autobuf struct buf fields = { 0 };

	list_for_each(noted, &by_age, struct noted, link) {
		buf_truncate(&fields, 0);
		buf_put_stand_in(&fields, noted->index, noted->name);

		const int err = visit(&fields, context);
		if (err < 0)
			return err;
	}
	return 0;
}
