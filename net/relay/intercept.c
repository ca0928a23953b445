#include "net/relay/intercept.h"

int intercept_set(enum setting kind, const char *text, struct buf *why)
{
	return 0;
}

int intercept_prepare(struct buf *ready, struct buf *why)
{
	return 0;
}

bool intercept(struct passage *passage)
{
	return false;
}
