/* Taking apart and putting together the lines of /proc. */
#include "fs/proc/task.h"

char *proc_next_line(char **cursor)
{
	return *cursor && **cursor ? strsep(cursor, "\n") : NULL;
}

void proc_append_escaped(struct buf *out, const char *text, const char *special)
{
	for (;;) {
		size_t plain = strcspn(text, special);

		buf_append(out, text, plain);
		if (!text[plain])
			return;
		buf_printf(out, "\\%03o", (unsigned char)text[plain]);
		text += plain + 1;
	}
}
