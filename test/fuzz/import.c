/*
 * A packet of a transfer, imported as a layer and as a copy into a folder that nothing may leave.
 * What was imported is exported again, which the receiver's checks must accept.
 */
#include "fs/import.h"

#include "fs/export.h"
#include "fs/handle.h"
#include "fs/layer.h"
#include "fs/overlay.h"
#include "fs/quota.h"
#include "platform/procfs.h"
#include "test/fuzz/fuzz.h"

#include <sys/mman.h>

#define FILES 4
#define CENSUSES_TO_LET_GO 3
#define DISK_BYTES (1u << 20)

static void send_input(int socket, const uint8_t *data, size_t size)
{
	int fds[FILES];

	for (size_t i = 0; i < FILES; i++) {
		fds[i] = memfd_create("contents", MFD_CLOEXEC);
		REQUIRE(write_all(fds[i], "x", 1) == 0);
	}
	REQUIRE(packet_send(socket, (struct iovec){ (void *)data, size }, fds, FILES) == 0);
	for (size_t i = 0; i < FILES; i++)
		close(fds[i]);
	close(socket);
}

static void export_again(struct node *root)
{
	int ends[2], err;

	REQUIRE(transfer_pair(ends) == 0);

	struct export *export = export_changes(ends[0], root, true);
	struct transfer receiver = { .socket = ends[1] };
	struct record record = { .type = RECORD_CHANGE };

	while (record.type != RECORD_END) {
		err = transfer_next(&receiver, &record);
		if (err == -EAGAIN)
			export_step(export);
		else
			close_fd(&record.fd);
		REQUIRE((err == 0 || err == -EAGAIN) && record.type != RECORD_FAILED);
	}
	export_free(export);
	transfer_free(&receiver);
}

static void try(struct node *top, const uint8_t *data, size_t size, bool as_layer)
{
	autocred struct cred *cred = cred_new(0, 0);
	autonode struct node *root = NULL;
	int ends[2], err;

	REQUIRE(top->ops->create(top, "root", &(struct node_spec){ .mode = S_IFDIR | 0755 },
				 &root) == 0);
	REQUIRE(transfer_pair(ends) == 0);
	send_input(ends[0], data, size);

	const struct actor actor = { .cred = cred, .fs = fs_context_new(root, root, 0) };
	struct import *import = as_layer ? import_layer(ends[1], &actor)
					 : import_tree(ends[1], &actor, "/", "copy");
	while ((err = import_step(import)) == -EINPROGRESS)
		continue;
	REQUIRE(err == 0 || import_failure(import));
	import_free(import);
	export_again(root);
	fs_context_put(actor.fs);
	REQUIRE(layer_remove(top, "root", root) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct node *top;

	if (!top) {
		REQUIRE(procfs_init() == 0);
		top = memory_fs_new("tmpfs", 0755)->root;
		quota_start(DISK_BYTES, NULL);
	}
	try(top, data, size, true);
	try(top, data, size, false);
	overlay_reclaim();
	for (int i = 0; i < CENSUSES_TO_LET_GO; i++)
		handle_census_end();
	/* Nothing was made outside the root, and every node was freed. */
	REQUIRE(quota_used() == 0);
	return 0;
}
