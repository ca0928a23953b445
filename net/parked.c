#include "net/parked.h"

#include "fs/handle.h"
#include "platform/procfs.h"

#define MAX_PARKED 1024
#define MAX_PARKED_IN_ALL (1 << 20)

static size_t parked_in_all;

static void keep_newest(struct parked *parked, size_t count)
{
	if (count >= parked->count)
		return;

	struct inode_id *old = parked->ids;

	parked->ids = count ? xmemdup(old + parked->count - count, count * sizeof(*old)) : NULL;
	parked_in_all -= parked->count - count;
	parked->count = count;
	free(old);
}

void parked_add(struct parked *parked, const struct inode_id *ids, size_t count)
{
	if (parked->count + count > MAX_PARKED)
		keep_newest(parked, MAX_PARKED / 2);
	if (count == 0 || parked_in_all + count > MAX_PARKED_IN_ALL)
		return;

	parked->ids = xreallocarray(parked->ids, parked->count + count, sizeof(*ids));
	memcpy(parked->ids + parked->count, ids, count * sizeof(*ids));
	parked->count += count;
	parked_in_all += count;
}

void parked_review(struct parked *parked, pid_t tid, int fd)
{
	char name[32], text[512];
	uint64_t in_flight;

	if (parked->count == 0)
		return;
	parked_hold(parked);
	format_into(name, sizeof(name), "fdinfo/%d", fd);
	if (procfs_read(tid, name, text, sizeof(text)) >= 0 &&
	    procfs_field(text, "scm_fds", 10, &in_flight) == 0)
		keep_newest(parked, in_flight);
}

void parked_hold(const struct parked *parked)
{
	for (size_t i = 0; i < parked->count; i++) {
		struct handle *handle = handle_find(parked->ids[i].dev, parked->ids[i].ino);

		if (handle)
			handle_hold(handle);
	}
}

void parked_clear(struct parked *parked)
{
	keep_newest(parked, 0);
}
