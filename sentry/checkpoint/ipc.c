#include "sentry/checkpoint/areas.h"

/* Each listing has a line of headings, and then one an object. */
static bool lists_any(void (*print)(struct buf *out))
{
	autobuf struct buf text = { 0 };

	print(&text);
	return strchr(text.data, '\n')[1];
}

int ipc_save(struct saver *saver)
{
	if (lists_any(shm_print) || lists_any(sem_print) || lists_any(msg_print))
		return state_refuse(&saver->why, "System V objects exist; remove them with ipcrm");
	return 0;
}

int ipc_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	return -EBADMSG;
}

int ipc_finish(struct loader *loader)
{
	return 0;
}

int ipc_segment_of(const struct mapping *mapping)
{
	return -ENOENT;
}

int ipc_open_to_map(int segment, bool writable)
{
	return -EBADMSG;
}
