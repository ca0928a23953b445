#include "net/stand_ins.h"

static char **names;
static uint32_t oldest;

void buf_put_stand_in(struct buf *buf, uint32_t index, const char *name)
{
	buf_put_u32(buf, index);
	buf_put_string(buf, name);
}

int reader_stand_in(struct reader *reader, struct stand_in *stand_in)
{
	stand_in->index = reader_u32(reader);

	const char *name = reader_string(reader);

	if (stand_in->index >= MAX_STAND_INS || host_name_set(stand_in->name, name, strlen(name)) < 0)
		return -EBADMSG;
	return 0;
}

int stand_ins_note(struct reader *fields)
{
	struct stand_in stand_in;

	if (reader_stand_in(fields, &stand_in) < 0 || reader_finish(fields) < 0)
		return -EBADMSG;
	if (!names)
		names = xcalloc(MAX_STAND_INS, sizeof(*names));
	free(names[stand_in.index]);
	names[stand_in.index] = xstrdup(stand_in.name);
	oldest = (stand_in.index + 1) % MAX_STAND_INS;
	return 0;
}

void stand_ins_write(uint32_t rank, struct buf *out)
{
	const uint32_t index = (oldest + rank) % MAX_STAND_INS;

	if (names && names[index])
		buf_put_stand_in(out, index, names[index]);
}
