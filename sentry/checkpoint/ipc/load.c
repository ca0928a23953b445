/*
 * Restoring System V objects. They are made at once, so that memory can be mapped from them. What
 * belongs to threads waits until ipc_finish(), when those exist.
 */
#include "sentry/checkpoint/ipc/parts.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"

/* Over a million attachments, or 400,000 undo lists. */
#define MAX_WAITING_BYTES (16 << 20)

/* PART_ATTACHMENTS or PART_UNDO_LIST. */
struct waiting_part {
	struct list link;
	struct undo_list *undo_list; /* with a reference; NULL for attachments */
	size_t size;
	char bytes[];
};

static struct list waiting_parts;
static size_t waiting_bytes;
/* The one that PART_UNDO adds to. */
static struct undo_list *last_undo_list;

static pid_t read_pid(struct reader *fields)
{
	const uint32_t pid = reader_u32(fields);

	fields->failed |= pid >= GUEST_PID_LIMIT;
	return fields->failed ? 0 : (pid_t)pid;
}

static int load_sequences(struct reader *fields)
{
	shm_table.sequence = (uint16_t)reader_u32(fields);
	sem_table.sequence = (uint16_t)reader_u32(fields);
	msg_table.sequence = (uint16_t)reader_u32(fields);
	return reader_finish(fields);
}

static int load_segment(struct loader *loader, struct reader *fields)
{
	struct ipc_object *object;
	const int err = ipc_read_object(fields, &shm_table, &object);

	if (err == -ENOSPC)
		return state_refuse(&loader->why, "the shared memory segments do not fit in the "
						  "space for files; raise --disk");
	if (err < 0)
		return err;

	struct segment *segment = segment_of(object);

	/* Until ipc_finish(), so that one which was removed stays for its attachments. */
	segment->attachments = 1;
	segment->creator = read_pid(fields);
	segment->last_user = read_pid(fields);
	segment->atime = (time_t)reader_u64(fields);
	segment->dtime = (time_t)reader_u64(fields);
	return reader_finish(fields);
}

int ipc_open_to_map(int segment, bool writable)
{
	const struct ipc_object *object = ipc_object_at(&shm_table, (uint32_t)segment);

	if (!object)
		return -EBADMSG;
	return content_open(segment_of(object)->content, writable ? O_RDWR : O_RDONLY);
}

static int load_segment_data(struct reader *fields)
{
	const struct ipc_object *object = ipc_object_at(&shm_table, reader_u32(fields));
	const uint64_t offset = reader_u64(fields);
	const uint64_t span = object ? segment_span(segment_of(object)) : 0;

	if (fields->failed || offset >= span || fields->left > span - offset)
		return -EBADMSG;

	autoclose int file = ipc_open_to_map(object->id, true);

	if (file < 0)
		return file;
	if (lseek(file, (off_t)offset, SEEK_SET) < 0)
		return last_error();
	return write_all(file, fields->next, fields->left);
}

static int load_set(struct reader *fields)
{
	struct ipc_object *object;
	const int err = ipc_read_object(fields, &sem_table, &object);

	if (err < 0)
		return -EBADMSG;

	struct sem_set *set = set_of(object);

	set->otime = (time_t)reader_u64(fields);
	for (int i = 0; i < set->count; i++) {
		const uint32_t value = reader_u32(fields);

		if (value > SEM_MAX_VALUE)
			return -EBADMSG;
		set->semaphores[i] = (struct semaphore){ (int)value, read_pid(fields) };
	}
	return reader_finish(fields);
}

static int load_undo(struct reader *fields)
{
	const struct ipc_object *object = ipc_object_at(&sem_table, reader_u32(fields));

	if (fields->failed || !object || !last_undo_list ||
	    fields->left != (size_t)set_of(object)->count * sizeof(int16_t))
		return -EBADMSG;

	struct undo *undo = sem_undo_new(last_undo_list, set_of(object));

	if (!undo)
		return -EBADMSG;
	memcpy(undo->adjustments, fields->next, fields->left);
	return 0;
}

static int load_queue(struct reader *fields)
{
	struct ipc_object *object;
	const int err = ipc_read_object(fields, &msg_table, &object);

	if (err < 0)
		return err;

	struct queue *queue = queue_of(object);

	queue->capacity = reader_u64(fields);
	queue->last_sender = read_pid(fields);
	queue->last_receiver = read_pid(fields);
	queue->stime = (time_t)reader_u64(fields);
	queue->rtime = (time_t)reader_u64(fields);
	return reader_finish(fields);
}

static int load_message(struct reader *fields)
{
	const struct ipc_object *object = ipc_object_at(&msg_table, reader_u32(fields));
	const long type = (long)reader_u64(fields);

	if (fields->failed || !object ||
	    msg_restore(queue_of(object), type, fields->next, fields->left) < 0)
		return -EBADMSG;
	return 0;
}

static int put_off(uint32_t kind, const struct reader *fields)
{
	const size_t cost = sizeof(struct waiting_part) + fields->left;

	if (fields->left == 0 || cost > MAX_WAITING_BYTES - waiting_bytes)
		return -EBADMSG;

	struct waiting_part *part = xcalloc(1, cost);

	waiting_bytes += cost;
	part->size = fields->left;
	memcpy(part->bytes, fields->next, fields->left);
	list_append(&waiting_parts, &part->link);
	if (kind == PART_UNDO_LIST) {
		last_undo_list = part->undo_list = xcalloc(1, sizeof(struct undo_list));
		last_undo_list->refs = 1;
	}
	return 0;
}

int ipc_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	switch (kind) {
	case PART_IPC_SEQUENCES:
		return load_sequences(payload);
	case PART_SEGMENT:
		return load_segment(loader, payload);
	case PART_SEGMENT_DATA:
		return load_segment_data(payload);
	case PART_SEMAPHORES:
		return load_set(payload);
	case PART_UNDO:
		return load_undo(payload);
	case PART_QUEUE:
		return load_queue(payload);
	case PART_MESSAGE:
		return load_message(payload);
	case PART_ATTACHMENTS:
	case PART_UNDO_LIST:
		return put_off(kind, payload);
	default:
		return -EBADMSG;
	}
}

/* Threads that share their memory have shared this record since they were cloned. */
static int give_attachments(struct reader *fields)
{
	const struct process *process = state_find_process(reader_u32(fields));
	int err = process ? 0 : -EBADMSG;

	while (err == 0 && fields->left > 0) {
		const struct ipc_object *object = ipc_object_at(&shm_table, reader_u32(fields));
		const guest_addr address = reader_u64(fields);

		if (!object || fields->failed)
			return -EBADMSG;
		err = shm_restore_attachment(process_any_task(process), segment_of(object),
					     address);
	}
	return err;
}

static int give_undo_list(struct reader *fields, struct undo_list *list)
{
	while (fields->left > 0) {
		struct task *task = task_find(pid_to_host(read_pid(fields)));

		if (fields->failed || !task || task->ipc.undo)
			return -EBADMSG;
		task->ipc.undo = list;
		list->refs++;
	}
	return 0;
}

int ipc_finish(struct loader *loader)
{
	int err = 0;

	/* The lists that the restore's own clones have made are empty. */
	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling)
			sem_leave(task);
	}
	list_for_each(part, &waiting_parts, struct waiting_part, link) {
		struct reader fields = reader_of(part->bytes, part->size);

		if (err == 0)
			err = part->undo_list ? give_undo_list(&fields, part->undo_list)
					      : give_attachments(&fields);
		sem_put_undo_list(part->undo_list, 0);
		list_remove(&part->link);
		free(part);
	}
	waiting_bytes = 0;
	last_undo_list = NULL;
	for (int i = 0; i < shm_table.end; i++) {
		if (shm_table.slots[i])
			segment_put(segment_of(shm_table.slots[i]));
	}
	return err;
}
