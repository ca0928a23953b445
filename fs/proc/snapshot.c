#include "fs/proc/snapshot.h"

#include "fs/handle.h"
#include "platform/loop.h"
#include "platform/procfs.h"

#include <fcntl.h>
#include <sys/mman.h>

/*
 * Only guests' descriptors keep a snapshot alive, so small ones are bounded as those are. Large
 * ones share a budget besides, for which the sentry watches them until they are closed.
 */
#define LARGE_SIZE (512u << 10)
#define LARGE_BUDGET (64u << 20)

struct large_snapshot {
	struct list link;
	int witness;
	size_t size;
};

static struct list large_snapshots;
static size_t large_total;

static void sweep(struct timer *timer);
static struct timer sweep_timer = { .fire = sweep };

bool snapshot_in_use(int witness)
{
	/* The host grants a write lease only to a file's sole user. */
	if (fcntl(witness, F_SETLEASE, F_WRLCK) < 0)
		return errno == EAGAIN;
	(void)fcntl(witness, F_SETLEASE, F_UNLCK);
	return false;
}

static void sweep(struct timer *timer)
{
	list_for_each(large, &large_snapshots, struct large_snapshot, link) {
		if (snapshot_in_use(large->witness))
			continue;
		large_total -= large->size;
		close_fd(&large->witness);
		list_remove(&large->link);
		free(large);
	}
	if (large_total)
		timer_start(timer, monotonic_ns() + NS_PER_SEC);
}

static int charge(int memfd, size_t size)
{
	int witness = procfs_reopen(memfd, O_RDONLY);

	if (witness < 0)
		return witness;

	struct large_snapshot *large = xcalloc(1, sizeof(*large));

	large->witness = witness;
	large->size = size;
	list_append(&large_snapshots, &large->link);
	large_total += size;
	timer_start(&sweep_timer, monotonic_ns() + NS_PER_SEC);
	return 0;
}

static bool fits_budget(size_t size)
{
	sweep(&sweep_timer);
	return size <= SNAPSHOT_MAX_SIZE && large_total + size <= LARGE_BUDGET;
}

static int copy_to_memfd(const struct buf *text)
{
	autoclose int memfd = check(memfd_create("snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	if (memfd < 0)
		return memfd;

	int err = write_all(memfd, text->data, text->length);

	return err < 0 ? err : take_fd(&memfd);
}

static int reopen_for_guest(struct node *node, int memfd, int flags)
{
	autoclose int fd = procfs_reopen(memfd, flags & (O_ACCMODE | O_APPEND | O_NONBLOCK));

	if (fd < 0)
		return fd;

	int err = handle_new(node, fd, true);

	return err < 0 ? err : take_fd(&fd);
}

int snapshot_open(struct node *node, const struct buf *text, int flags)
{
	const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
	bool large = text->length >= LARGE_SIZE;

	if (large && !fits_budget(text->length))
		return -ENOMEM;

	autoclose int memfd = copy_to_memfd(text);
	int err = memfd < 0 ? memfd : check(fcntl(memfd, F_ADD_SEALS, seals));

	if (err == 0 && large)
		err = charge(memfd, text->length);
	return err < 0 ? err : reopen_for_guest(node, memfd, O_RDONLY | (flags & O_NONBLOCK));
}

int snapshot_open_shared(struct node *node, const struct buf *text, int flags, int *witness)
{
	autoclose int memfd = copy_to_memfd(text);

	if (memfd < 0)
		return memfd;

	autoclose int reader = procfs_reopen(memfd, O_RDONLY);
	int fd = reader < 0 ? reader : reopen_for_guest(node, memfd, flags);

	if (fd >= 0)
		*witness = take_fd(&reader);
	return fd;
}
