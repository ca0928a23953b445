/* Saving descriptors, whatever their kind. */
#include "fs/inotify_tap.h"
#include "net/socket.h"
#include "sentry/checkpoint/files/descriptor.h"
#include "sentry/lock.h"

int descriptors_check(struct buf *why)
{
	autotable struct table table = { 0 };
	int err = table_survey(&table, why);

	for (size_t i = 0; err == 0 && i < table.count; i++) {
		const struct descriptor *descriptor = table.sorted[i];
		const struct file_kind *kind = file_kinds[descriptor->type];

		if (kind->check)
			err = kind->check(descriptor, why);
	}
	return err;
}

void holder_put(struct buf *fields, const struct descriptor *descriptor)
{
	buf_put_u32(fields, (uint32_t)pid_to_guest(descriptor->task->process->pid));
	buf_put_u32(fields, (uint32_t)descriptor->number);
}

static bool same_object(const struct descriptor *a, const struct descriptor *b)
{
	return a->type == b->type && a->object == b->object;
}

static bool same_file(const struct descriptor *a, const struct descriptor *b)
{
	return a->file == b->file;
}

/* Takes the first members of `rest` that belong together. At its end the result is empty. */
static struct group next_group(struct group *rest,
			       bool (*same)(const struct descriptor *a, const struct descriptor *b))
{
	struct group group = { rest->members, 0 };

	while (group.count < rest->count && same(group.members[0], group.members[group.count]))
		group.count++;
	rest->members += group.count;
	rest->count -= group.count;
	return group;
}

#define for_each_group(name, whole, same) \
	for (struct group rest_ = (whole), name; ((name) = next_group(&rest_, same)).count;)

static struct group everything(const struct saving *saving)
{
	return (struct group){ saving->table.sorted, saving->table.count };
}

/* /proc shows O_CLOEXEC for as long as a pty's slave is open, if it came with that from its master.
 */
static int confirm_close_on_exec(struct table *table)
{
	for (struct descriptor *each = table->all; each < table->all + table->count; each++) {
		if (!each->close_on_exec || !is_pty_slave(each->rdev))
			continue;

		const long flags = puppet_call(&each->task->tracee,
					       SYSCALL(fcntl, (uint64_t)each->number, F_GETFD));
		if (flags < 0)
			return (int)flags;
		each->close_on_exec = flags & FD_CLOEXEC;
	}
	return 0;
}

static int settle_types(struct saving *saving)
{
	for_each_group(group, everything(saving), same_object) {
		const struct file_kind *kind = file_kinds[group.members[0]->type];
		const int err = kind->settle ? kind->settle(saving, group) : 0;

		if (err < 0)
			return err;
	}
	table_sort(&saving->table);
	return 0;
}

static int put_holders(struct saver *saver, struct group holders)
{
	autobuf struct buf fields = { 0 };
	int err = 0;

	for (size_t i = 0; err == 0 && i < holders.count; i++) {
		holder_put(&fields, holders.members[i]);
		buf_put_u32(&fields, holders.members[i]->close_on_exec);
		err = put_list(saver, PART_HOLDERS, &fields, 0, i + 1 == holders.count);
	}
	return err;
}

static int put_open_file(struct saving *saving, struct group holders, struct buf *owners)
{
	const struct descriptor *file = holders.members[0]->file;
	const struct file_kind *kind = file_kinds[file->type];
	autobuf struct buf fields = { 0 };
	autoclose int fd = table_take(&saving->table, file);

	if (fd < 0)
		return fd;
	buf_put_u32(&fields, file->type);
	buf_put_u32(&fields, (uint32_t)file->flags);
	buf_put_u64(&fields, (uint64_t)file->position);
	owner_put(owners, file, fd);

	int err = kind->save ? kind->save(saving, file, fd, &fields) : 0;
	if (err == 0)
		err = saver_put(saving->saver, PART_OPEN_FILE, &fields);
	return err < 0 ? err : put_holders(saving->saver, holders);
}

static int put_object(struct saving *saving, struct group object, struct buf *owners)
{
	const struct file_kind *kind = file_kinds[object.members[0]->type];
	int err = kind->save_object ? kind->save_object(saving, object) : 0;

	for_each_group(holders, object, same_file) {
		if (err == 0)
			err = put_open_file(saving, holders, owners);
	}
	return err;
}

static int put_sockets(struct saving *saving)
{
	struct held_socket *held = xcalloc(saving->table.count + 1, sizeof(*held));
	size_t count = 0;
	int err = 0;

	for_each_group(holders, everything(saving), same_file) {
		const struct descriptor *file = holders.members[0]->file;

		if (err < 0 || file->type != FILE_SOCKET)
			continue;
		err = socket_of_fd(&file->task->actor, file->number, &held[count].socket);
		if (err == 0)
			err = held[count++].fd = table_take(&saving->table, file);
	}
	if (err >= 0)
		err = sockets_save(saving->saver, held, count);
	for (size_t i = 0; i < count; i++) {
		socket_put(held[i].socket);
		close_fd(&held[i].fd);
	}
	free(held);
	return err;
}

/* What names descriptors that must all be there. */
static int put_ties(struct saving *saving)
{
	int err = session_save_foregrounds(saving);

	for_each_group(holders, everything(saving), same_file) {
		const struct descriptor *file = holders.members[0]->file;

		if (err == 0 && file->type == FILE_EPOLL)
			err = epoll_save_interests(saving, holders);
		if (err == 0 && file->type == FILE_INOTIFY)
			err = inotify_save_state(saving, file);
	}
	return err;
}

static int put_all(struct saving *saving)
{
	autobuf struct buf owners = { 0 };
	int err = put_sockets(saving);

	for_each_group(object, everything(saving), same_object) {
		if (err == 0)
			err = put_object(saving, object, &owners);
	}
	if (err == 0)
		err = put_ties(saving);
	if (err == 0)
		err = owner_save(saving->saver, &owners);
	/* Last, since closing any descriptor of a file would drop a process's locks on it. */
	return err < 0 ? err : locks_save(saving);
}

/* A lock that a child took for its parent is the sentry's until then: see sentry/lock.h. */
static int swap_for_locks(void)
{
	list_for_each(process, process_list(), struct process, sibling) {
		struct task *task = process_any_task(process);
		int number, flags;
		autoclose int fd = task ? lock_take_swap(task, &number, &flags) : -1;
		const int err = fd < 0 ? 0 : puppet_give_fd(&task->tracee, fd, number, flags);

		if (err < 0)
			return err;
	}
	return 0;
}

int descriptors_save(struct saver *saver)
{
	struct saving saving = { .saver = saver };

	tap_drain();

	int err = swap_for_locks();
	if (err == 0)
		err = table_survey(&saving.table, &saver->why);
	if (err == 0)
		err = confirm_close_on_exec(&saving.table);
	if (err == 0)
		err = settle_types(&saving);
	if (err == 0)
		err = sharing_find(&saving.table);
	if (err == 0)
		err = sharing_check_tables(&saving.table, &saver->why);
	if (err == 0)
		err = put_all(&saving);
	table_free(&saving.table);
	if (err == -EMFILE)
		return state_refuse(&saver->why,
				    "a process, or the sandbox, has no descriptor to spare; close "
				    "some, or start it under a higher ulimit -n");
	return err;
}
