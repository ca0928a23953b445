#include "sentry/checkpoint/areas.h"

int sockets_check(struct buf *why)
{
	return 0;
}

int sockets_save(struct saver *saver, const struct held_socket *held, size_t count)
{
	return count ? state_refuse(&saver->why, "a process holds a socket; close it first") : 0;
}

int sockets_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	return -EBADMSG;
}

int sockets_take(struct loader *loader, uint32_t index)
{
	return -EBADMSG;
}

int sockets_finish(struct loader *loader)
{
	return 0;
}
