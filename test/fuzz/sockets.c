/*
 * The parts of a checkpoint that hold sockets and System V objects. What loads is used and saved
 * again, and in the end nothing may be left of it.
 */
#include "fs/overlay.h"
#include "fs/quota.h"
#include "net/stream.h"
#include "net/wire.h"
#include "platform/procfs.h"
#include "sentry/checkpoint/areas.h"
#include "sentry/handlers.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"
#include "test/fuzz/fuzz.h"

#include <signal.h>

#define CENSUSES_TO_LET_GO 3
#define DISK_BYTES (1u << 20)
#define MAX_HELD 64

static struct task task;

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
		err = PART_AREA(kind) == PART_IPC ? ipc_load(loader, kind, &payload)
						  : sockets_load(loader, kind, &payload);
	}
	return err;
}

static size_t take_all(struct loader *loader, struct held_socket *held)
{
	size_t count = 0;
	struct stat st;

	for (uint32_t i = 0; i < MAX_HELD; i++) {
		const int fd = sockets_take(loader, i);

		if (fd < 0)
			continue;
		REQUIRE(fstat(fd, &st) == 0 && socket_of_inode(&st));
		held[count++] = (struct held_socket){ socket_get(socket_of_inode(&st)), fd };
	}
	return count;
}

static void save_again(const struct held_socket *held, size_t count)
{
	/* Only a save that outgrows the saver's queue needs somewhere to go. */
	struct saver saver = { .socket = -1 };
	const int err = sockets_save(&saver, held, count);

	REQUIRE(err == 0 || err == -ECANCELED || err == -EBADF);
	saver_free(&saver);
}

static void use_and_close(struct held_socket *held, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct socket *socket = held[i].socket;

		if (socket->state == SOCKET_LISTENING)
			stream_accepted(socket, NULL, &task.actor, false);
		else if (socket->state == SOCKET_CONNECTING)
			stream_shutdown(socket, SHUT_RDWR);
		close(held[i].fd);
		wire_settle();
		socket_put(socket);
	}
}

static void remove_objects(const struct ipc_table *table,
			   long (*control)(struct task *, const struct syscall *))
{
	while (table->end > 0) {
		const uint64_t id = (uint64_t)table->slots[table->end - 1]->id;
		const struct syscall call = { .arg = { id, IPC_RMID, IPC_RMID } };
		const int count = table->count;

		REQUIRE(control(&task, &call) == 0 && table->count == count - 1);
	}
}

static void set_up(void)
{
	struct node *root = memory_fs_new("tmpfs", 0755)->root;
	struct guest_path path;

	(void)signal(SIGPIPE, SIG_IGN);
	REQUIRE(procfs_init() == 0);
	quota_start(DISK_BYTES, NULL);
	task.actor = (struct actor){ .cred = cred_new(0, 0), .fs = fs_context_new(root, root, 0) };
	REQUIRE(guest_path_set(&path, "/socket") == 0);
	REQUIRE(vfs_create(&task.actor, &path, (struct node_spec){ .mode = S_IFSOCK }, NULL) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct loader loader = { .socket = -1, .actor = &task.actor };
	struct held_socket held[MAX_HELD];

	if (!task.actor.cred)
		set_up();

	const uint64_t used = quota_used();
	const bool loaded = load(&loader, reader_of(data, size)) == 0;
	const size_t count = loaded ? take_all(&loader, held) : 0;

	(void)sockets_finish(&loader);
	(void)ipc_finish(&loader);
	loader_free(&loader);
	save_again(held, count);
	use_and_close(held, count);
	remove_objects(&shm_table, sys_shmctl);
	remove_objects(&sem_table, sys_semctl);
	remove_objects(&msg_table, sys_msgctl);
	/* A listener's end lets go of its connections, which then need censuses of their own. */
	for (int i = 0; i < 2 * CENSUSES_TO_LET_GO; i++) {
		wire_settle();
		handle_census_end();
	}
	REQUIRE(list_empty(socket_list()) && quota_used() == used);
	return 0;
}
