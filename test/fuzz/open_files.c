/*
 * The parts of a checkpoint that hold inodes and open files. There is no process to give them to,
 * so in the end nothing may be left of them.
 */
#include "fs/device.h"
#include "fs/overlay.h"
#include "fs/pty.h"
#include "fs/quota.h"
#include "platform/loop.h"
#include "platform/procfs.h"
#include "sentry/checkpoint/areas.h"
#include "test/fuzz/fuzz.h"

#include <signal.h>

#define CENSUSES_TO_LET_GO 3
#define DISK_BYTES (1u << 20)

static struct waiter waiter;
static struct actor actor = { .waiter = &waiter };

static int load(struct loader *loader, struct reader input)
{
	int err = 0;

	while (err == 0 && input.left > 0) {
		const uint32_t kind = reader_u32(&input), size = reader_u32(&input);
		const void *bytes = reader_bytes(&input, size);
		/* A copy, so that a read past its end shows. */
		autofree void *copy = bytes && size ? xmemdup(bytes, size) : NULL;
		struct reader payload = reader_of(copy ? copy : "", size);

		if (!bytes)
			return -EBADMSG;
		err = PART_AREA(kind) == PART_INODES ? inodes_load(loader, kind, &payload)
						     : descriptors_load(loader, kind, &payload);
	}
	return err;
}

static void make(const char *text, mode_t mode)
{
	struct guest_path path;

	REQUIRE(guest_path_set(&path, text) == 0);
	REQUIRE(vfs_create(&actor, &path, (struct node_spec){ .mode = mode }, NULL) == 0);
}

static void set_up(void)
{
	struct mount *top = memory_fs_new("tmpfs", 0755), *dev = dev_fs_new();

	(void)signal(SIGPIPE, SIG_IGN);
	REQUIRE(procfs_init() == 0);
	actor.cred = cred_new(0, 0);
	actor.fs = fs_context_new(top->root, top->root, 0);
	mount_attach(top, NULL, "");
	mount_attach(dev, top->root, "dev");
	pty_mount(dev);
	make("/dir", S_IFDIR | 0755);
	make("/dir/file", S_IFREG | 0644);
	make("/dir/fifo", S_IFIFO | 0644);
	quota_start(DISK_BYTES, NULL);
}

static void do_nothing(struct timer *timer)
{
}

/* Lets the sentry notice what was closed. */
static void tidy(void)
{
	static struct timer at_once = { .fire = do_nothing };

	for (int i = 0; i < 2 * CENSUSES_TO_LET_GO; i++) {
		timer_start(&at_once, 0);
		loop_turn();
		overlay_reclaim();
		handle_census_end();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct loader loader = {
		.socket = -1, .actor = &actor, .streams = { -1, -1, -1 }, .terminal = -1
	};

	if (!actor.cred)
		set_up();
	REQUIRE(load(&loader, reader_of(data, size)) <= 0);
	REQUIRE(descriptors_finish(&loader) == 0);
	(void)inodes_finish(&loader);
	loader_free(&loader);
	tidy();
	REQUIRE(quota_used() == 0 && pty_count() == 0);
	return 0;
}
