/* A survey of the guests' descriptors, through /proc. */
#include "fs/inotify.h"
#include "fs/layer.h"
#include "fs/view.h"
#include "net/socket.h"
#include "platform/channel.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <dirent.h>

#define PTMX_DEVICE makedev(TTYAUX_MAJOR, 2)

/* An epoll with a million registrations. */
#define MAX_INFO_SIZE (128u << 20)

int descriptor_refuse(struct buf *why, const struct descriptor *descriptor, const char *reason)
{
	return state_refuse_process(why, descriptor->task->process, "holds descriptor %d, %s",
				    descriptor->number, reason);
}

struct handle *descriptor_handle(const struct descriptor *descriptor)
{
	return handle_find(descriptor->dev, descriptor->ino);
}

int descriptor_read_info(const struct descriptor *descriptor, struct buf *text)
{
	autofree char *path =
		xasprintf("%d/fdinfo/%d", descriptor->task->tracee.tid, descriptor->number);
	autoclose int fd = check(openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC));

	buf_append(text, "", 0);
	return fd < 0 ? fd : buf_read_all(text, fd, MAX_INFO_SIZE);
}

/* Fills `numbers` with ints, which /proc lists in rising order. */
static int list_numbers(const struct task *task, struct buf *numbers)
{
	_Alignas(struct dirent64) char entries[8192];
	autofree char *path = xasprintf("%d/fd", task->tracee.tid);
	autoclose int dir = check(openat(procfs_fd(), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

	if (dir < 0)
		return dir == -EMFILE || dir == -ENFILE || dir == -ENOMEM ? dir : 0;
	for (ssize_t length; (length = getdents64(dir, entries, sizeof(entries))) > 0;) {
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			const int number = parse_index(entry->d_name);

			if (number >= 0)
				buf_put_u32(numbers, (uint32_t)number);
			at += entry->d_reclen;
		}
	}
	return 0;
}

/* What the kernel makes without a path is known by the text of its link. */
static int type_by_link(const struct descriptor *descriptor)
{
	static const struct {
		const char *start;
		enum file_type type;
	} types[] = {
		{ "pipe:[", FILE_PIPE },
		{ "anon_inode:[eventfd]", FILE_EVENTFD },
		{ "anon_inode:[timerfd]", FILE_TIMERFD },
		{ "anon_inode:[signalfd]", FILE_SIGNALFD },
		{ "anon_inode:[eventpoll]", FILE_EPOLL },
		{ "anon_inode:[pidfd]", FILE_PIDFD },
		{ "pidfd:[", FILE_PIDFD },
	};
	char path[48], text[32] = "";

	format_into(path, sizeof(path), "%d/fd/%d", descriptor->task->tracee.tid,
		    descriptor->number);
	if (readlinkat(procfs_fd(), path, text, sizeof(text) - 1) < 0)
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (skip_prefix(text, types[i].start))
			return (int)types[i].type;
	}
	return -ENOENT;
}

static int type_of_device(struct descriptor *descriptor, const char *info)
{
	if (major(descriptor->rdev) == MEM_MAJOR)
		return FILE_DEVICE;
	if (is_pty_slave(descriptor->rdev)) {
		descriptor->object = minor(descriptor->rdev);
		return FILE_PTY;
	}
	if (descriptor->rdev == PTMX_DEVICE &&
	    procfs_field(info, "tty-index", 10, &descriptor->object) == 0)
		return FILE_PTY;
	return -ENOENT;
}

static int type_inside(struct descriptor *descriptor, mode_t mode, const char *info)
{
	const struct handle *handle = descriptor_handle(descriptor);
	struct node *node = handle ? handle->node : NULL;
	autosocket struct socket *socket = NULL;

	descriptor->object = descriptor->ino;
	if (handle && handle->kind != HANDLE_DATA)
		return handle->kind == HANDLE_DIRECTORY ? FILE_FOLDER : FILE_PATH;
	if (S_ISCHR(mode))
		return type_of_device(descriptor, info);
	if (node && inotify_of_node(node))
		return FILE_INOTIFY;
	if (node && S_ISSOCK(mode) &&
	    socket_of_fd(&descriptor->task->actor, descriptor->number, &socket) == 0)
		return FILE_SOCKET;
	if (node && (!node->mount->anonymous || layer_owns(node)))
		return S_ISFIFO(mode) ? FILE_PIPE : S_ISREG(mode) ? FILE_INODE : -ENOENT;
	return type_by_link(descriptor);
}

static int classify(struct descriptor *descriptor, mode_t mode, const char *info)
{
	const int type = type_inside(descriptor, mode, info);
	const int stream = outside_stream(descriptor);

	/* A guest may have opened the same file by itself. For a pty, its master tells. */
	if (stream >= 0 && type != FILE_PTY &&
	    (stream == descriptor->number || (type != FILE_INODE && type != FILE_DEVICE))) {
		descriptor->object = (uint64_t)stream;
		return FILE_OUTSIDE;
	}
	if (type >= 0 || !outside_was_given(descriptor))
		return type;
	descriptor->object = OUTSIDE_NOWHERE;
	return FILE_OUTSIDE;
}

/* For the moment that it takes to map it. A fork() in that moment leaves a copy that nobody knows.
 */
static bool is_lent(const struct stat *st)
{
	return view_has_inode(st->st_dev, st->st_ino) ||
	       ipc_segment_of(st->st_dev, st->st_ino) >= 0;
}

/* Returns 1, or 0 for one that has gone or is not the guest's. */
static int inspect(struct descriptor *descriptor, struct buf *why)
{
	const pid_t tid = descriptor->task->tracee.tid;
	char name[32], info[512];
	uint64_t position, flags;
	struct stat st, again;

	format_into(name, sizeof(name), "fdinfo/%d", descriptor->number);
	if (procfs_stat_fd(tid, descriptor->number, &st) < 0 || channel_is(&st))
		return 0;

	const ssize_t length = procfs_read(tid, name, info, sizeof(info));
	if (length == -EMFILE || length == -ENFILE || length == -ENOMEM)
		return (int)length;
	if (length < 0 || procfs_field(info, "pos", 10, &position) < 0 ||
	    procfs_field(info, "flags", 8, &flags) < 0)
		return 0;
	descriptor->close_on_exec = flags & O_CLOEXEC;
	descriptor->has_locks = strstr(info, "\nlock:");
	descriptor->flags = (int)flags & ~O_CLOEXEC;
	descriptor->position = (int64_t)position;
	descriptor->dev = st.st_dev;
	descriptor->ino = st.st_ino;
	descriptor->rdev = st.st_rdev;

	const int type = classify(descriptor, st.st_mode, info);
	if (type >= 0)
		descriptor->type = (enum file_type)type;
	if (descriptor->number >= MAX_FD_NUMBER)
		return descriptor_refuse(why, descriptor,
					 "whose number is too high; use a lower one");
	if (type >= 0)
		return 1;
	if (is_lent(&st))
		return 0;
	/* A guest that runs may have closed it meanwhile. */
	if (procfs_stat_fd(tid, descriptor->number, &again) < 0 || again.st_ino != st.st_ino ||
	    type_by_link(descriptor) >= 0)
		return 0;
	return descriptor_refuse(why, descriptor,
				 "which is of a kind that cannot be saved; close it");
}

static int survey_process(struct task *task, struct buf *found, struct buf *why)
{
	autobuf struct buf numbers = { 0 };
	int err = list_numbers(task, &numbers);

	for (struct reader list = reader_of(numbers.data, numbers.length); err >= 0 && list.left;) {
		struct descriptor descriptor = { .task = task, .number = (int)reader_u32(&list) };

		err = inspect(&descriptor, why);
		if (err > 0)
			buf_append(found, &descriptor, sizeof(descriptor));
		if (found->length / sizeof(descriptor) > MAX_DESCRIPTORS)
			return state_refuse(why, "more than %u descriptors are open; close some",
					    MAX_DESCRIPTORS);
	}
	return MIN(err, 0);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_looks(const struct descriptor *a, const struct descriptor *b)
{
	const int orders[] = {
		ORDER(a->type, b->type),   ORDER(a->object, b->object),
		ORDER(a->dev, b->dev),     ORDER(a->ino, b->ino),
		ORDER(a->flags, b->flags), ORDER(a->position, b->position),
	};

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
		if (orders[i])
			return orders[i];
	}
	return 0;
}

bool descriptors_look_alike(const struct descriptor *a, const struct descriptor *b)
{
	return compare_looks(a, b) == 0;
}

static int compare_fully(const void *left, const void *right)
{
	const struct descriptor *a = *(struct descriptor *const *)left;
	const struct descriptor *b = *(struct descriptor *const *)right;
	const int order = compare_looks(a, b);

	return order ? order : a->file != b->file ? ORDER(a->file, b->file) : ORDER(a, b);
}

void table_sort(struct table *table)
{
	qsort(table->sorted, table->count, sizeof(struct descriptor *), compare_fully);
	for (size_t i = 0; i < table->count; i++)
		table->sorted[i]->place = i;
}

static int compare_holders(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;

	return a->task != b->task ? ORDER(a->task->tracee.tid, b->task->tracee.tid)
				  : ORDER(a->number, b->number);
}

int table_survey(struct table *table, struct buf *why)
{
	struct buf found = { 0 };
	int err = 0;

	buf_append(&found, "", 0);
	list_for_each(process, process_list(), struct process, sibling) {
		if (err == 0 && process_any_task(process))
			err = survey_process(process_any_task(process), &found, why);
	}
	*table = (struct table){ .all = (void *)found.data,
				 .count = found.length / sizeof(struct descriptor) };
	qsort(table->all, table->count, sizeof(*table->all), compare_holders);
	table->sorted = xcalloc(table->count + 1, sizeof(struct descriptor *));
	for (size_t i = 0; i < table->count; i++)
		table->sorted[i] = table->all[i].file = &table->all[i];
	table_sort(table);
	return err;
}

struct descriptor *table_find(const struct table *table, const struct task *task, int number)
{
	const struct descriptor key = { .task = (struct task *)task, .number = number };

	return bsearch(&key, table->all, table->count, sizeof(key), compare_holders);
}

static void drop_taken(struct table *table)
{
	while (table->taken.count)
		close_fd(&table->taken.fds[--table->taken.count]);
}

void table_free(struct table *table)
{
	drop_taken(table);
	free(take_ptr(&table->all));
	free(take_ptr(&table->sorted));
}

/* They are mostly asked for in order, so those that follow come along. */
static int take_from(struct table *table, const struct descriptor *first)
{
	const size_t end = MIN(table->count, first->place + 8 * (size_t)TAKEN_AT_ONCE);
	int numbers[TAKEN_AT_ONCE];
	size_t count = 0;

	drop_taken(table);
	for (size_t i = first->place; i < end && count < TAKEN_AT_ONCE; i++) {
		const struct descriptor *next = table->sorted[i];

		if (next->task == first->task && next->file == next) {
			table->taken.of[count] = next;
			numbers[count++] = next->number;
		}
	}

	const int err = puppet_take_fds(&first->task->tracee, numbers, count, table->taken.fds);
	table->taken.count = err < 0 ? 0 : count;
	return err;
}

int table_take(struct table *table, const struct descriptor *descriptor)
{
	size_t i = 0;

	while (i < table->taken.count && table->taken.of[i] != descriptor->file)
		i++;
	if (i == table->taken.count) {
		const int err = take_from(table, descriptor->file);

		if (err < 0)
			return err;
		i = 0;
	}
	return check(fcntl(table->taken.fds[i], F_DUPFD_CLOEXEC, 0));
}

static int compare_with_inode(const void *key, const void *member)
{
	const struct descriptor *other = *(struct descriptor *const *)member;
	struct descriptor wanted = *(const struct descriptor *)key;

	wanted.flags = other->flags;
	wanted.position = other->position;
	return compare_looks(&wanted, other);
}

int table_open_inode(const struct table *table, dev_t dev, ino_t ino)
{
	const struct descriptor key = { .type = FILE_INODE, .object = ino, .dev = dev, .ino = ino };
	struct descriptor *const *found = bsearch(&key, table->sorted, table->count,
						  sizeof(struct descriptor *), compare_with_inode);

	if (!found)
		return -ENODATA;

	autoclose int pin = procfs_pin_fd((*found)->task->tracee.tid, (*found)->number,
					  &(struct stat){ .st_dev = dev, .st_ino = ino });
	return pin < 0 ? pin : procfs_reopen(pin, O_RDONLY | O_NONBLOCK);
}
