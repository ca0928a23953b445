/*
 * sockets-v1.parts holds the sockets and System V objects of a checkpoint in version 1, which must
 * load for ever. Its sockets are, in this order, those of `enum sample`.
 */
#include <criterion/criterion.h>

#include "fs/overlay.h"
#include "fs/quota.h"
#include "net/name.h"
#include "net/stand_ins.h"
#include "net/stream.h"
#include "net/unread.h"
#include "platform/procfs.h"
#include "sentry/checkpoint/sockets/record.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"

enum sample {
	LISTENER, /* on port 8000, with a backlog of 0 */
	QUEUED_CLIENT,
	WAITING_CLIENT,
	PACKET_SENDER,
	PACKET_RECEIVER,
	LOGGER, /* at /socket */
	LOG_CLIENT,
	UDP,
	NETLINK,
	IDLE,
	SAMPLE_COUNT,
};

static struct buf sample;
static struct actor actor;
static struct loader loader = { .socket = -1, .actor = &actor };

static void set_up(void)
{
	autoclose int file = open("test/unit/sockets-v1.parts", O_RDONLY);
	struct node *root = memory_fs_new("tmpfs", 0755)->root;
	struct guest_path path;

	cr_assert_eq(buf_read_all(&sample, file, 1 << 20), 0,
		     "run from the top of the source tree");
	cr_assert_eq(procfs_init(), 0);
	quota_start(1 << 20, NULL);
	actor = (struct actor){ .cred = cred_new(0, 0), .fs = fs_context_new(root, root, 0) };
	cr_assert_eq(guest_path_set(&path, "/socket"), 0);
	cr_assert_eq(vfs_create(&actor, &path, (struct node_spec){ .mode = S_IFSOCK }, NULL), 0);
}

TestSuite(checkpoint_sockets, .init = set_up);

/* Loads the sample, with the record of one socket changed by `edit` unless that is NULL. */
static int load(enum sample edited, void (*edit)(struct socket_record *record))
{
	autofree char *bytes = xmemdup(sample.data, sample.length);
	struct reader input = reader_of(bytes, sample.length);
	enum sample next = 0;
	int err = 0;

	while (err == 0 && input.left > 0) {
		const uint32_t kind = reader_u32(&input), size = reader_u32(&input);
		char *fields = (char *)reader_bytes(&input, size);
		struct reader payload = reader_of(fields, size);
		struct socket_record record;

		if (kind == PART_SOCKET && next++ == edited && edit) {
			memcpy(&record, fields, sizeof(record));
			edit(&record);
			memcpy(fields, &record, sizeof(record));
		}
		err = PART_AREA(kind) == PART_IPC ? ipc_load(&loader, kind, &payload)
						  : sockets_load(&loader, kind, &payload);
	}
	return err;
}

static void assert_reads(int fd, const char *text)
{
	char got[16] = "";

	cr_assert_geq(read(fd, got, sizeof(got) - 1), 0);
	cr_assert_str_eq(got, text);
}

static int read_queued(int fd, void *count)
{
	assert_reads(fd, "queued");
	++*(int *)count;
	return close(fd);
}

Test(checkpoint_sockets, version_1_sockets_load)
{
	struct socket *sockets[SAMPLE_COUNT];
	int fds[SAMPLE_COUNT], queued = 0;
	struct stat st;

	cr_assert_eq(load(0, NULL), 0);
	for (int i = 0; i < SAMPLE_COUNT; i++) {
		fds[i] = sockets_take(&loader, i);
		cr_assert_eq(fstat(fds[i], &st), 0);
		sockets[i] = socket_of_inode(&st);
	}
	cr_assert_eq(sockets_take(&loader, LISTENER), -EBADMSG);
	cr_assert_eq(sockets_take(&loader, SAMPLE_COUNT), -EBADMSG, "it has not been accepted");
	cr_assert_eq(sockets_finish(&loader), 0);

	const struct flow flow = { .to = endpoint_of(&sockets[QUEUED_CLIENT]->peer) };

	cr_assert_eq(flow.to.port, 8000);
	cr_assert_eq(port_find(SOCK_STREAM, &flow), sockets[LISTENER]);
	cr_assert(sockets[LISTENER]->options.value[OPTION_REUSEADDR]);
	cr_assert(unread_connections(fds[LISTENER], read_queued, &queued) == 0 && queued == 1);
	cr_assert_eq(sockets[WAITING_CLIENT]->state, SOCKET_CONNECTING);
	assert_reads(fds[PACKET_RECEIVER], "one");
	assert_reads(fds[PACKET_RECEIVER], "two");
	assert_reads(fds[PACKET_RECEIVER], "");
	assert_reads(fds[LOGGER], "log");
	cr_assert_eq(sockets[LOG_CLIENT]->mailbox.target, sockets[LOGGER]);
	assert_reads(fds[UDP], "echo");
	cr_assert_eq(sockets[NETLINK]->local.nl.nl_pid, 77);
	cr_assert(sockets[IDLE]->family == AF_INET6 && sockets[IDLE]->state == SOCKET_IDLE);
}

static int check_stand_in(const struct buf *fields, void *count)
{
	struct reader reader = reader_of(fields->data, fields->length);

	cr_assert_eq(reader_u32(&reader), 5);
	cr_assert_str_eq(reader_string(&reader), "a.test");
	return ++*(int *)count;
}

Test(checkpoint_sockets, version_1_objects_and_names_load)
{
	int names = 0;

	cr_assert_eq(load(0, NULL), 0);
	cr_assert_eq(ipc_finish(&loader), 0);
	assert_reads(ipc_open_to_map(0, false), "shared");
	cr_assert_eq(set_of(ipc_object_at(&sem_table, 0))->semaphores[1].value, 7);
	cr_assert_eq(queue_of(ipc_object_at(&msg_table, 0))->bytes, strlen("note"));
	cr_assert(stand_ins_visit(check_stand_in, &names) == 0 && names == 1);
}

Test(checkpoint_sockets, segments_count_against_the_disk_limit)
{
	quota_start(1, NULL);
	cr_assert_eq(load(0, NULL), -ECANCELED);
	cr_assert_not_null(strstr(loader.why.data, "--disk"));
}

#define REFUSES(name, edited, change)                       \
	static void name(struct socket_record *record)      \
	{                                                   \
		change;                                     \
	}                                                   \
	Test(checkpoint_sockets, refuses_##name)            \
	{                                                   \
		cr_assert_eq(load(edited, name), -EBADMSG); \
	}

REFUSES(a_raw_socket, UDP, record->type = SOCK_RAW)
REFUSES(a_listening_datagram_socket, UDP, record->role = ROLE_LISTENING)
REFUSES(an_error_that_is_no_errno, IDLE, record->error = ESLEEP)
REFUSES(a_partner_of_another, PACKET_RECEIVER, record->partner = QUEUED_CLIENT + 1)
REFUSES(a_target_that_is_a_stream, LOG_CLIENT, record->target = LISTENER + 1)
REFUSES(a_queue_without_a_listener, LISTENER, record->role = ROLE_IDLE)
