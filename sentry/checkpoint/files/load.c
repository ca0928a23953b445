/* Restoring descriptors, whatever their kind. */
#include "platform/channel.h"
#include "sentry/checkpoint/files/descriptor.h"

/* O_ASYNC comes with the owner. */
#define STATUS_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT)

const struct file_kind *const file_kinds[FILE_TYPE_COUNT] = {
	[FILE_INODE] = &inode_kind,     [FILE_DEVICE] = &device_kind,
	[FILE_FOLDER] = &folder_kind,   [FILE_PATH] = &path_kind,
	[FILE_OUTSIDE] = &outside_kind, [FILE_PIPE] = &pipe_kind,
	[FILE_SOCKET] = &socket_kind,   [FILE_EVENTFD] = &eventfd_kind,
	[FILE_TIMERFD] = &timerfd_kind, [FILE_SIGNALFD] = &signalfd_kind,
	[FILE_PIDFD] = &pidfd_kind,     [FILE_EPOLL] = &epoll_kind,
	[FILE_INOTIFY] = &inotify_kind, [FILE_PTY] = &pty_kind,
};

/* The open file whose holders come next. */
static int current = -1;

static int load_socket(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint32_t index = reader_u32(fields);

	return reader_finish(fields) < 0 ? -EBADMSG : sockets_take(loader, index);
}

static int save_socket(struct saving *saving, const struct descriptor *descriptor, int fd,
		       struct buf *fields)
{
	buf_put_u32(fields, saving->sockets++);
	return 0;
}

const struct file_kind socket_kind = { .save = save_socket, .load = load_socket };

struct holder holder_take(struct reader *fields)
{
	const struct process *process = state_find_process(reader_u32(fields));
	const uint32_t number = reader_u32(fields);

	fields->failed |= !process || number >= MAX_FD_NUMBER;
	if (fields->failed)
		return (struct holder){ NULL, -1 };
	return (struct holder){ process_any_task(process), (int)number };
}

int holder_open_file(struct holder holder)
{
	int fd;

	if (holder.number == channel_guest_fd())
		return -EBADMSG;

	const int err = puppet_take_fds(&holder.task->tracee, &holder.number, 1, &fd);
	return err < 0 ? err : fd;
}

static int set_status(int fd, const struct open_file *file)
{
	const int flags = file->flags & STATUS_FLAGS;

	if (fcntl(fd, F_SETFL, flags | (file->flags & O_NOATIME)) < 0 &&
	    fcntl(fd, F_SETFL, flags) < 0 && fcntl(fd, F_SETFL, flags & ~O_DIRECT) < 0)
		return last_error();
	/* As a guest's own would, this fails for a file of /proc that has become shorter. */
	if (file->position)
		(void)lseek(fd, file->position, SEEK_SET);
	return 0;
}

static int load_open_file(struct loader *loader, struct reader *fields)
{
	const uint32_t type = reader_u32(fields);
	struct open_file file = { .flags = (int)reader_u32(fields) };

	file.position = (int64_t)reader_u64(fields);
	if (fields->failed || type >= FILE_TYPE_COUNT)
		return -EBADMSG;
	current = file_kinds[type]->load(loader, &file, fields);
	if (current < 0)
		return take_fd(&current);
	return type == FILE_OUTSIDE ? 0 : set_status(current, &file);
}

static int give(struct loader *loader, struct holder holder, bool close_on_exec)
{
	const struct process *process = holder.task->process;

	if (holder.number == channel_guest_fd())
		return state_refuse_process(&loader->why, process,
					    "holds descriptor %d, which the ptrace platform needs; "
					    "restore with --platform notify",
					    holder.number);

	const int err = puppet_give_fd(&holder.task->tracee, current, holder.number,
				       close_on_exec ? O_CLOEXEC : 0);
	if (err == -EBADF || err == -EMFILE)
		return state_refuse_process(&loader->why, process,
					    "holds descriptor %d; restore under a higher ulimit -n",
					    holder.number);
	return MIN(err, 0);
}

static int load_holders(struct loader *loader, struct reader *fields)
{
	int err = current < 0 ? -EBADMSG : 0;

	while (err == 0 && fields->left) {
		const struct holder holder = holder_take(fields);
		const bool close_on_exec = reader_u32(fields);

		err = fields->failed || !holder.task ? -EBADMSG
						     : give(loader, holder, close_on_exec);
	}
	return err;
}

int descriptors_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	if (kind == PART_HOLDERS)
		return load_holders(loader, payload);
	close_fd(&current);
	/* An end that only the sentry held would hide a hang-up from an epoll. */
	if (kind != PART_OPEN_FILE)
		pipe_finish();
	switch (kind) {
	case PART_OPEN_FILE:
		return load_open_file(loader, payload);
	case PART_PIPE:
		return pipe_load_object(loader, payload);
	case PART_PTY:
		return pty_load_object(loader, payload);
	case PART_FOREGROUND:
		return session_load_foreground(loader, payload);
	case PART_OUTER_TERMINAL:
		return pty_load_outer(loader, payload);
	case PART_INTERESTS:
		return epoll_load_interests(loader, payload);
	case PART_WATCHES:
		return inotify_load_watches(loader, payload);
	case PART_EVENTS:
		return inotify_load_events(payload);
	case PART_OWNER:
		return owner_load(payload);
	case PART_LOCKS:
		return locks_load(loader, payload);
	default:
		return -EBADMSG;
	}
}

int descriptors_finish(struct loader *loader)
{
	close_fd(&current);
	pipe_finish();
	pty_finish();
	session_finish();

	const int err = outside_adopt(loader);
	outside_finish();
	return err;
}
