#include "tools/agent/files.h"

#include <limits.h>
#include <sys/stat.h>

#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

/* The years 1 to 9999, which every client can read. */
#define EARLIEST_SECOND (-62135596800LL)
#define LATEST_SECOND 253402300799LL

int agent_decode_entry(struct reader body, struct agent_entry *entry)
{
	entry->path = reader_string(&body);
	entry->mode = reader_u32(&body);
	entry->size = reader_u64(&body);

	const int64_t seconds = (int64_t)reader_u64(&body);
	entry->modified.tv_sec = MIN(MAX(seconds, EARLIEST_SECOND), LATEST_SECOND);
	entry->modified.tv_nsec = reader_u32(&body);
	entry->owner = reader_string(&body);
	entry->group = reader_string(&body);
	entry->target = reader_string(&body);
	entry->target_mode = reader_u32(&body);
	entry->metadata = body;
	body.failed |= body.left > WIRE_MAX_METADATA;
	while (body.left > 0 && !body.failed)
		body.failed = !strchr(reader_string(&body), '=');
	if (body.failed || entry->path[0] != '/' || entry->size > INT64_MAX ||
	    entry->modified.tv_nsec >= NS_PER_SEC)
		return -EBADMSG;
	entry->name = entry->path[1] ? strrchr(entry->path, '/') + 1 : entry->path;
	return 0;
}

int agent_decode_change(struct reader body, struct agent_change *change)
{
	const uint32_t kind = reader_u32(&body);

	change->name = reader_string(&body);
	if (body.failed || kind < CHANGE_CREATED || kind > CHANGE_ATTRIBUTES)
		return -EBADMSG;
	change->kind = kind;
	change->has_entry = body.left > 0;
	return change->has_entry ? agent_decode_entry(body, &change->entry) : 0;
}

static int check_path(const char *path, struct buf *why)
{
	if (strlen(path) < PATH_MAX)
		return 0;
	return explain(why, -ENAMETOOLONG, "the path %.60s... is longer than %d bytes", path,
		       PATH_MAX - 1);
}

/* Starts an operation on a path, with up to two more arguments. */
static int begin(struct agent_channel *channel, const struct agent_call *call,
		 const char *operation, const char *path, const char *second, const char *third,
		 struct buf *why)
{
	const int err = check_path(path, why);

	if (err < 0)
		return err;
	return channel_open(channel, call, (const char *[]){ operation, path, second, third, NULL },
			    NULL, why);
}

static int receive_entry(struct agent_channel *channel, struct agent_entry *entry, struct buf *why)
{
	struct wire_frame frame;
	const int err =
		channel_expect(channel, WIRE_ENTRY, &frame, agent_deadline(channel->call), why);

	if (err < 0)
		return err;
	return agent_decode_entry(frame.body, entry) < 0 ? agent_explain(why, -EBADMSG) : 0;
}

static int receive_done(struct agent_channel *channel, struct buf *why)
{
	struct wire_frame frame;

	return channel_expect(channel, WIRE_DONE, &frame, agent_deadline(channel->call), why);
}

static int ask_for_entry(const struct agent_call *call, const char *operation, const char *path,
			 const char *second, struct agent_visitor visitor, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	struct agent_entry entry = { .path = "" };
	int err = begin(&channel, call, operation, path, second, NULL, why);

	if (err == 0)
		err = receive_entry(&channel, &entry, why);
	if (err != 0)
		return err;
	channel_finish(&channel);
	return visitor.visit ? visitor.visit(visitor.context, &entry) : 0;
}

int agent_stat(const struct agent_call *call, const char *path, struct agent_visitor visitor,
	       struct buf *why)
{
	return ask_for_entry(call, "stat", path, NULL, visitor, why);
}

static int note_folder(void *path, const struct agent_entry *entry)
{
	buf_printf(path, "%s", entry->path);
	return S_ISDIR(entry->target_mode ?: entry->mode) ? 0 : -ENOTDIR;
}

int agent_find_folder(const struct agent_call *call, const char *path, struct buf *found,
		      struct buf *why)
{
	const int err = agent_stat(call, path, (struct agent_visitor){ note_folder, found }, why);

	return err < 0 && found->length ? explain(why, err, "%s is not a folder", found->data)
					: err;
}

int agent_make_folder(const struct agent_call *call, const char *path, struct agent_visitor visitor,
		      struct buf *why)
{
	return ask_for_entry(call, "mkdir", path, NULL, visitor, why);
}

int agent_move(const struct agent_call *call, const char *from, const char *to,
	       struct agent_visitor visitor, struct buf *why)
{
	return check_path(to, why) ?: ask_for_entry(call, "move", from, to, visitor, why);
}

int agent_remove(const struct agent_call *call, const char *path, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	int err = begin(&channel, call, "remove", path, NULL, NULL, why);

	if (err == 0)
		err = receive_done(&channel, why);
	if (err == 0)
		channel_finish(&channel);
	return err;
}

int agent_list(const struct agent_call *call, const char *path, uint32_t depth,
	       struct agent_visitor visitor, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int64_t deadline = agent_deadline(call);
	char number[HELPER_NUMBER_SIZE];
	struct wire_frame frame;
	struct agent_entry entry;
	int err = begin(&channel, call, "list", path, helper_number(number, depth), NULL, why);

	while (err >= 0 && (err = channel_item(&channel, WIRE_ENTRY, &frame, deadline, why)) > 0) {
		if (agent_decode_entry(frame.body, &entry) < 0)
			return agent_explain(why, -EBADMSG);
		err = visitor.visit(visitor.context, &entry);
	}
	return err;
}

int agent_download_open(struct agent_channel *channel, const struct agent_call *call,
			const char *path, struct agent_entry *entry, struct buf *why)
{
	return begin(channel, call, "read", path, NULL, NULL, why)
		       ?: receive_entry(channel, entry, why);
}

ssize_t agent_download_next(struct agent_channel *channel, const void **data, struct buf *why)
{
	struct wire_frame frame;
	const int err = channel_receive(channel, &frame, agent_deadline(channel->call), why);

	if (err < 0)
		return err;
	if (frame.type == WIRE_DONE) {
		channel_finish(channel);
		return 0;
	}
	if (frame.type != WIRE_DATA || frame.body.left == 0)
		return agent_explain(why, -EBADMSG);
	*data = frame.body.next;
	return (ssize_t)frame.body.left;
}

int agent_read_file(const struct agent_call *call, const char *path, size_t limit,
		    struct buf *content, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int64_t deadline = agent_deadline(call);
	struct agent_entry entry;
	const void *data = NULL;
	ssize_t size = agent_download_open(&channel, call, path, &entry, why);

	for (size_t left = limit; size >= 0; left -= (size_t)size) {
		if (monotonic_ns() > deadline)
			return agent_explain(why, -ETIMEDOUT);
		size = agent_download_next(&channel, &data, why);
		if (size <= 0)
			break;
		buf_append(content, data, MIN((size_t)size, left));
		if ((size_t)size > left)
			return explain(why, -EFBIG, "%s is longer than %zu bytes", path, limit);
	}
	return (int)size;
}

int agent_upload_open(struct agent_channel *channel, const struct agent_call *call,
		      const char *const *metadata, struct buf *why)
{
	size_t count = 0;

	while (metadata && metadata[count])
		count++;

	autofree const char **words = xcalloc(count + 2, sizeof(*words));
	words[0] = "write";
	if (metadata)
		memcpy(words + 1, metadata, count * sizeof(*words));
	/* Its work goes on in the background, where no hang-up cuts a file short. */
	return channel_open(channel, call, words, NULL, why) ?: channel_release(channel, why);
}

int agent_upload_begin(struct agent_channel *channel, const char *path, struct buf *why)
{
	return check_path(path, why)
		       ?: channel_send(channel, WIRE_FILE, path, strlen(path) + 1,
				       agent_deadline(channel->call), why);
}

int agent_upload_add(struct agent_channel *channel, const void *data, size_t size, struct buf *why)
{
	const int64_t deadline = agent_deadline(channel->call);
	int err = 0;

	for (size_t done = 0; done < size && err == 0; done += WIRE_CHUNK)
		err = channel_send(channel, WIRE_DATA, (const char *)data + done,
				   MIN(size - done, WIRE_CHUNK), deadline, why);
	return err;
}

int agent_upload_commit(struct agent_channel *channel, struct agent_entry *entry, struct buf *why)
{
	return channel_send(channel, WIRE_DONE, NULL, 0, agent_deadline(channel->call), why)
		       ?: receive_entry(channel, entry, why);
}

int agent_write_file(const struct agent_call *call, const char *path, const void *data, size_t size,
		     struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	struct agent_entry entry;
	int err = agent_upload_open(&channel, call, NULL, why);

	if (err == 0)
		err = agent_upload_begin(&channel, path, why);
	if (err == 0)
		err = agent_upload_add(&channel, data, size, why);
	return err < 0 ? err : agent_upload_commit(&channel, &entry, why);
}

static int begin_watch(struct agent_channel *channel, const struct agent_call *call,
		       const char *path, uint32_t flags, const char *id, struct buf *why)
{
	char number[HELPER_NUMBER_SIZE];

	return begin(channel, call, "watch", path, helper_number(number, flags), id, why)
		       ?: receive_done(channel, why);
}

int agent_watch_open(struct agent_channel *channel, const struct agent_call *call, const char *path,
		     uint32_t flags, struct buf *why)
{
	return begin_watch(channel, call, path, flags, NULL, why);
}

static int accept_change(const struct wire_frame *frame, struct agent_change *change,
			 struct buf *why)
{
	return agent_decode_change(frame->body, change) < 0 ? agent_explain(why, -EBADMSG) : 1;
}

int agent_watch_next(struct agent_channel *channel, struct agent_change *change, int64_t deadline,
		     struct buf *why)
{
	struct wire_frame frame;

	return channel_expect(channel, WIRE_EVENT, &frame, deadline, why)
		       ?: accept_change(&frame, change, why);
}

int agent_watcher_create(const struct agent_call *call, const char *path, uint32_t flags,
			 const char *id, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;

	return begin_watch(&channel, call, path, flags, id, why) ?: channel_release(&channel, why);
}

static int ask_watcher(struct agent_channel *channel, const struct agent_call *call, const char *id,
		       enum wire_type request, struct buf *why)
{
	return channel_call(channel, call, WIRE_WATCHER_SOCKET, id, why)
		       ?: channel_send(channel, request, NULL, 0, agent_deadline(call), why);
}

int agent_watcher_remove(const struct agent_call *call, const char *id, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int err =
		ask_watcher(&channel, call, id, WIRE_STOP, why) ?: receive_done(&channel, why);

	if (err == 0)
		channel_finish(&channel);
	return err;
}

int agent_watcher_fetch(struct agent_channel *channel, const struct agent_call *call,
			const char *id, struct buf *why)
{
	return ask_watcher(channel, call, id, WIRE_FETCH, why);
}

int agent_watcher_next(struct agent_channel *channel, struct agent_change *change, int64_t deadline,
		       struct buf *why)
{
	struct wire_frame frame;
	const int found = channel_item(channel, WIRE_EVENT, &frame, deadline, why);

	return found <= 0 ? found : accept_change(&frame, change, why);
}
