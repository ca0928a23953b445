/* inotify instances, with their watches and unread events. */
#include "fs/inotify.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/inotify.h>
#include <sys/socket.h>

#define WATCH_BITS (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK)
#define MAX_EVENT_SIZE (2 * sizeof(struct inotify_event) + NAME_MAX)

struct visit {
	struct saver *saver; /* NULL for a check */
	const struct descriptor *descriptor;
	struct buf *why;
	struct buf fields;
	size_t head_size;
};

static struct inotify *instance_of(const struct descriptor *descriptor)
{
	const struct handle *handle = descriptor_handle(descriptor);

	return handle ? inotify_of_node(handle->node) : NULL;
}

static int put_watch(int number, uint32_t mask, struct node *node, void *context)
{
	struct visit *visit = context;
	inode_id id = NO_INODE;
	const int err =
		inode_save_node(visit->saver, visit->descriptor->task, node, &id, visit->why);

	if (err < 0 || !visit->saver)
		return err;
	buf_put_u32(&visit->fields, (uint32_t)number);
	buf_put_u32(&visit->fields, mask);
	buf_put_u32(&visit->fields, id);
	return put_list(visit->saver, PART_WATCHES, &visit->fields, visit->head_size, false);
}

static int check_instance(const struct descriptor *descriptor, struct buf *why)
{
	struct visit visit = { .descriptor = descriptor, .why = why };
	struct inotify *inotify = instance_of(descriptor);

	return inotify ? inotify_visit(inotify, put_watch, &visit) : 0;
}

/* Adds the packets in the guests' end, and leaves them there. */
static int peek_events(int fd, struct buf *events)
{
	const int start = 0, off = -1;
	char packet[MAX_EVENT_SIZE];
	ssize_t size;

	if (setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &start, sizeof(start)) < 0)
		return last_error();
	while ((size = recv(fd, packet, sizeof(packet), MSG_PEEK | MSG_DONTWAIT)) > 0)
		buf_append(events, packet, (size_t)size);
	return check(setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &off, sizeof(off)));
}

static int put_events(struct saving *saving, const struct descriptor *descriptor,
		      struct inotify *inotify)
{
	autobuf struct buf events = { 0 };
	autobuf struct buf fields = { 0 };
	autoclose int fd = table_take(&saving->table, descriptor);
	int err = fd < 0 ? fd : peek_events(fd, &events);

	inotify_copy_backlog(inotify, &events);
	holder_put(&fields, descriptor);
	buf_put_u32(&fields, (uint32_t)inotify_last_number(inotify));

	const size_t head_size = fields.length;
	for (size_t at = 0; err == 0 && at < events.length;) {
		const struct inotify_event *event = (const void *)(events.data + at);

		buf_put_u32(&fields, (uint32_t)event->wd);
		buf_put_u32(&fields, event->mask);
		buf_put_u32(&fields, event->cookie);
		buf_put_string(&fields, event->len ? event->name : "");
		at += sizeof(*event) + event->len;
		err = put_list(saving->saver, PART_EVENTS, &fields, head_size, false);
	}
	return err < 0 ? err : saver_put(saving->saver, PART_EVENTS, &fields);
}

int inotify_save_state(struct saving *saving, const struct descriptor *descriptor)
{
	struct visit visit = { saving->saver, descriptor, &saving->saver->why, { 0 }, 0 };
	struct inotify *inotify = instance_of(descriptor);

	if (!inotify)
		return -ESTALE;
	holder_put(&visit.fields, descriptor);
	visit.head_size = visit.fields.length;

	int err = inotify_visit(inotify, put_watch, &visit);
	if (err == 0)
		err = put_list(saving->saver, PART_WATCHES, &visit.fields, visit.head_size, true);
	buf_free(&visit.fields);
	return err < 0 ? err : put_events(saving, descriptor, inotify);
}

static int load_instance(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const int fd =
		reader_finish(fields) < 0 ? -EBADMSG : inotify_open(loader->actor->cred, false);

	if (fd != -EMFILE)
		return fd;
	return state_refuse(&loader->why, "the checkpoint has more inotify instances than there is "
					  "room for; restore under a higher ulimit -n");
}

const struct file_kind inotify_kind = { .check = check_instance, .load = load_instance };

static struct inotify *take_instance(struct reader *fields)
{
	const struct holder holder = holder_take(fields);
	struct inotify *inotify;

	if (fields->failed || inotify_of_fd(&holder.task->actor, holder.number, &inotify) < 0)
		return NULL;
	return inotify;
}

static int load_watch(struct loader *loader, struct inotify *inotify, struct reader *fields)
{
	const int number = (int)reader_u32(fields);
	const uint32_t mask = reader_u32(fields) & WATCH_BITS;
	struct node *node = inodes_node(reader_u32(fields));

	if (!node || number <= inotify_last_number(inotify))
		return -EBADMSG;

	int err = inode_permit(loader, node, R_OK);
	if (err < 0)
		return err;
	inotify_skip_numbers(inotify, number - 1);
	err = inotify_watch(inotify, node, mask);
	if (err == -ENOSPC)
		return state_refuse(&loader->why, "the host refuses more inotify watches; raise "
						  "sysctl fs.inotify.max_user_watches");
	return MIN(err, 0);
}

int inotify_load_watches(struct loader *loader, struct reader *fields)
{
	struct inotify *inotify = take_instance(fields);
	int err = inotify ? 0 : -EBADMSG;

	while (err == 0 && fields->left)
		err = load_watch(loader, inotify, fields);
	return err;
}

int inotify_load_events(struct reader *fields)
{
	struct inotify *inotify = take_instance(fields);

	if (!inotify)
		return -EBADMSG;
	inotify_skip_numbers(inotify, (int)reader_u32(fields));
	while (fields->left && !fields->failed) {
		const int number = (int)reader_u32(fields);
		const uint32_t mask = reader_u32(fields), cookie = reader_u32(fields);
		const char *name = reader_string(fields);

		fields->failed |= strlen(name) > NAME_MAX;
		if (!fields->failed)
			inotify_post(inotify, number, mask, cookie, name[0] ? name : NULL);
	}
	return reader_finish(fields);
}
