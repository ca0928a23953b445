/* Saving System V objects. Their process ids are already those that guests see. */
#include "sentry/checkpoint/ipc/parts.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"

#define PIECE_SIZE (1 << 20)

int ipc_segment_of(dev_t dev, ino_t ino)
{
	for (int i = 0; i < shm_table.end; i++) {
		const struct ipc_object *object = shm_table.slots[i];

		if (object && segment_of(object)->ino == ino && segment_of(object)->dev == dev)
			return object->id;
	}
	return -ENOENT;
}

static int put_stretch(struct saver *saver, int id, int file, off_t start, off_t end)
{
	autofree char *data = xreallocarray(NULL, (size_t)MIN(end - start, PIECE_SIZE), 1);
	int err = 0;

	while (err == 0 && start < end) {
		const ssize_t size = pread(file, data, (size_t)MIN(end - start, PIECE_SIZE), start);
		autobuf struct buf head = { 0 };

		if (size <= 0)
			return size < 0 ? last_error() : -EIO;
		buf_put_u32(&head, (uint32_t)id);
		buf_put_u64(&head, (uint64_t)start);
		err = saver_put_data(saver, PART_SEGMENT_DATA, &head, data, (size_t)size);
		start += size;
	}
	return err;
}

/* Leaves out the pages that were never touched. */
static int put_contents(struct saver *saver, const struct segment *segment)
{
	autoclose int file = content_open(segment->content, O_RDONLY);
	int err = MIN(file, 0);

	for (off_t end = 0; err == 0;) {
		const off_t start = lseek(file, end, SEEK_DATA);

		if (start < 0)
			return errno == ENXIO ? 0 : last_error();
		end = lseek(file, start, SEEK_HOLE);
		err = end < 0 ? last_error()
			      : put_stretch(saver, segment->object.id, file, start, end);
	}
	return err;
}

static int put_segment(struct saver *saver, const struct ipc_object *object, struct buf *payload)
{
	const struct segment *segment = segment_of(object);

	buf_put_u32(payload, (uint32_t)segment->creator);
	buf_put_u32(payload, (uint32_t)segment->last_user);
	buf_put_u64(payload, (uint64_t)segment->atime);
	buf_put_u64(payload, (uint64_t)segment->dtime);

	const int err = saver_put(saver, PART_SEGMENT, payload);
	return err < 0 ? err : put_contents(saver, segment);
}

static int put_set(struct saver *saver, const struct ipc_object *object, struct buf *payload)
{
	const struct sem_set *set = set_of(object);

	buf_put_u64(payload, (uint64_t)set->otime);
	for (int i = 0; i < set->count; i++) {
		buf_put_u32(payload, (uint32_t)set->semaphores[i].value);
		buf_put_u32(payload, (uint32_t)set->semaphores[i].last_user);
	}
	return saver_put(saver, PART_SEMAPHORES, payload);
}

static int put_message(struct saver *saver, int id, const struct message *message)
{
	autobuf struct buf head = { 0 };

	buf_put_u32(&head, (uint32_t)id);
	buf_put_u64(&head, (uint64_t)message->type);
	return saver_put_data(saver, PART_MESSAGE, &head, message->text, message->size);
}

static int put_queue(struct saver *saver, const struct ipc_object *object, struct buf *payload)
{
	const struct queue *queue = queue_of(object);

	buf_put_u64(payload, queue->capacity);
	buf_put_u32(payload, (uint32_t)queue->last_sender);
	buf_put_u32(payload, (uint32_t)queue->last_receiver);
	buf_put_u64(payload, (uint64_t)queue->stime);
	buf_put_u64(payload, (uint64_t)queue->rtime);

	int err = saver_put(saver, PART_QUEUE, payload);

	list_for_each(message, &queue->messages, struct message, link)
		err = err < 0 ? err : put_message(saver, object->id, message);
	return err;
}

/* `put` adds its kind's own fields to those of every object. */
static int put_table(struct saver *saver, const struct ipc_table *table,
		     int (*put)(struct saver *, const struct ipc_object *, struct buf *))
{
	int err = 0;

	for (int i = 0; err == 0 && i < table->end; i++) {
		autobuf struct buf payload = { 0 };

		if (!table->slots[i])
			continue;
		ipc_write_object(&payload, table, table->slots[i]);
		err = put(saver, table->slots[i], &payload);
	}
	return err;
}

static int put_sequences(struct saver *saver)
{
	autobuf struct buf payload = { 0 };

	buf_put_u32(&payload, shm_table.sequence);
	buf_put_u32(&payload, sem_table.sequence);
	buf_put_u32(&payload, msg_table.sequence);
	return saver_put(saver, PART_IPC_SEQUENCES, &payload);
}

/* A thread, and an address space or undo list that it may share with others. */
struct holder {
	const void *held;
	const struct task *task;
};

static int by_held(const void *first, const void *second)
{
	const uintptr_t a = (uintptr_t)((const struct holder *)first)->held;
	const uintptr_t b = (uintptr_t)((const struct holder *)second)->held;

	return (a > b) - (a < b);
}

/* Calls `put` once for each thing that `held_by` finds, with all the threads that have it. */
static int put_shared(struct saver *saver, const void *(*held_by)(const struct task *),
		      int (*put)(struct saver *, const struct holder *, size_t count))
{
	autofree struct holder *holders = xcalloc(task_total() + 1, sizeof(*holders));
	size_t count = 0;
	int err = 0;

	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling) {
			holders[count] = (struct holder){ held_by(task), task };
			count += holders[count].held != NULL;
		}
	}
	qsort(holders, count, sizeof(*holders), by_held);
	for (size_t first = 0, next = 0; err == 0 && first < count; first = next) {
		while (next < count && holders[next].held == holders[first].held)
			next++;
		err = put(saver, &holders[first], next - first);
	}
	return err;
}

static const void *space_held_by(const struct task *task)
{
	return task->ipc.space && task->ipc.space->count > 0 ? task->ipc.space : NULL;
}

static int put_attachments(struct saver *saver, const struct holder *holders, size_t count)
{
	const struct shm_space *space = holders->held;
	autobuf struct buf payload = { 0 };

	buf_put_u32(&payload, (uint32_t)ipc_pid(holders->task));
	for (size_t i = 0; i < space->count; i++) {
		buf_put_u32(&payload, (uint32_t)space->attachments[i].segment->object.id);
		buf_put_u64(&payload, space->attachments[i].address);
	}
	return saver_put(saver, PART_ATTACHMENTS, &payload);
}

static const void *undo_list_held_by(const struct task *task)
{
	return task->ipc.undo;
}

static int put_undo(struct saver *saver, const struct undo *undo)
{
	autobuf struct buf head = { 0 };

	buf_put_u32(&head, (uint32_t)undo->set->object.id);
	return saver_put_data(saver, PART_UNDO, &head, undo->adjustments,
			      (size_t)undo->set->count * sizeof(*undo->adjustments));
}

static int put_undo_list(struct saver *saver, const struct holder *holders, size_t count)
{
	const struct undo_list *list = holders->held;
	autobuf struct buf payload = { 0 };

	for (size_t i = 0; i < count; i++)
		buf_put_u32(&payload, (uint32_t)pid_to_guest(holders[i].task->tracee.tid));

	int err = saver_put(saver, PART_UNDO_LIST, &payload);

	list_for_each(undo, &list->undos, struct undo, list_link)
		err = err < 0 ? err : put_undo(saver, undo);
	return err;
}

int ipc_save(struct saver *saver)
{
	int err = put_sequences(saver);

	if (err == 0)
		err = put_table(saver, &shm_table, put_segment);
	if (err == 0)
		err = put_table(saver, &sem_table, put_set);
	if (err == 0)
		err = put_table(saver, &msg_table, put_queue);
	if (err == 0)
		err = put_shared(saver, space_held_by, put_attachments);
	return err < 0 ? err : put_shared(saver, undo_list_held_by, put_undo_list);
}
