/* Ptys whose master a guest holds, and the settings of the terminal that the command was given. */
#include "fs/pty.h"
#include "sentry/checkpoint/files/descriptor.h"
#include "sentry/checkpoint/files/tty.h"

#include <poll.h>

/* Stored. */
enum pty_end {
	END_MASTER,
	END_SLAVE,
	END_HUNG_UP, /* a slave whose master has closed */
};

enum pty_flag {
	PTY_LOCKED = 1 << 0,
	PTY_PACKETS = 1 << 1,
	PTY_EXCLUSIVE = 1 << 2,
	PTY_SLAVE_OPENED = 1 << 3, /* ever: until then the master sees no hang-up */
	PTY_STOPPED = 1 << 4,
};

struct settings {
	uint32_t flags;
	struct termios2 termios;
	struct winsize size;
	struct attr attr;
};

/* Of a restore. The open files that come next are those of `current`. */
static struct restored_pty {
	uint32_t number, flags;
	int master;
	struct node *slave;
	bool is_set;
} restored[PTY_MAX], *current;
static size_t restored_count;

static bool is_slave(const struct descriptor *descriptor)
{
	return is_pty_slave(descriptor->rdev);
}

static const struct descriptor *find_end(struct group group, bool slave)
{
	for (size_t i = 0; i < group.count; i++) {
		if (is_slave(group.members[i]) == slave)
			return group.members[i];
	}
	return NULL;
}

/* With O_CLOEXEC here, F_GETFL would show that to the guest. The sentry runs no program. */
int pty_open_slave(int master, int flags)
{
	return check(ioctl(master, TIOCGPTPEER, (flags & O_ACCMODE) | O_NOCTTY));
}

static bool is_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, 0) == 1;
}

static bool has_flag(int fd, unsigned long request)
{
	int value = 0;

	return ioctl(fd, request, &value) == 0 && value;
}

static int set_flag(int fd, unsigned long request, bool on)
{
	return check(ioctl(fd, request, &(int){ on }));
}

/* A live pty whose master no guest has is that of a command. */
static int settle(struct saving *saving, struct group group)
{
	struct termios2 termios;

	if (find_end(group, false) || !pty_node((unsigned int)group.members[0]->object))
		return 0;

	autoclose int fd = table_take(&saving->table, group.members[0]);
	autobuf struct buf fields = { 0 };
	const bool is_outer = group.members[0]->rdev == outside_terminal();

	outside_make(group);
	if (fd < 0 || !is_outer || ioctl(fd, TCGETS2, &termios) < 0)
		return MIN(fd, 0);
	tty_put_termios(&fields, &termios);
	return saver_put(saving->saver, PART_OUTER_TERMINAL, &fields);
}

int pty_load_outer(struct loader *loader, struct reader *fields)
{
	const struct termios2 termios = tty_take_termios(fields);

	if (reader_finish(fields) < 0)
		return -EBADMSG;
	return loader->terminal < 0 ? 0 : check(ioctl(loader->terminal, TCSETS2, &termios));
}

/* Copies the unread data, through a slave of the sentry's own, which leaves no trace. */
static int copy_data(int master, uint32_t flags, struct tty_data *data)
{
	if (flags & PTY_LOCKED)
		(void)set_flag(master, TIOCSPTLCK, false);

	autoclose int slave = pty_open_slave(master, O_RDWR);
	int err = slave < 0 ? slave : set_flag(master, TIOCPKT, false);

	if (err == 0)
		err = tty_drain(master, slave, data);
	if (err == 0)
		err = tty_refill(master, slave, data);
	(void)set_flag(master, TIOCPKT, flags & PTY_PACKETS);
	(void)set_flag(master, TIOCSPTLCK, flags & PTY_LOCKED);
	return err;
}

static int read_state(int master, int held_slave, struct settings *settings, struct tty_data *data)
{
	const bool exclusive = has_flag(held_slave, TIOCGEXCL);
	const bool opened = held_slave >= 0 || is_hung_up(master);

	if (ioctl(master, TCGETS2, &settings->termios) < 0 ||
	    ioctl(master, TIOCGWINSZ, &settings->size) < 0)
		return last_error();
	settings->flags = (has_flag(master, TIOCGPTLCK) ? PTY_LOCKED : 0) |
			  (has_flag(master, TIOCGPKT) ? PTY_PACKETS : 0) |
			  (exclusive ? PTY_EXCLUSIVE : 0) | (opened ? PTY_SLAVE_OPENED : 0);
	/* Opening its slave would show the master a hang-up. */
	if (!opened)
		return has_flag(master, FIONREAD) ? -EBUSY : 0;
	if (exclusive)
		(void)ioctl(held_slave, TIOCNXCL);

	const int err = copy_data(master, settings->flags, data);
	if (exclusive)
		(void)ioctl(held_slave, TIOCEXCL);
	settings->flags |= data->stopped ? PTY_STOPPED : 0;
	return err;
}

static int put_pty(struct saver *saver, const struct node *node, const struct settings *settings,
		   const struct tty_data *data)
{
	autobuf struct buf fields = { 0 };

	buf_put_u32(&fields, (uint32_t)parse_index(node->name));
	buf_put_u32(&fields, settings->flags);
	buf_put_u32(&fields, node->attr.mode & ALLPERMS);
	buf_put_u32(&fields, node->attr.uid);
	buf_put_u32(&fields, node->attr.gid);
	tty_put_termios(&fields, &settings->termios);
	buf_append(&fields, &settings->size, sizeof(settings->size));
	put_bytes(&fields, data->lines.data, data->lines.length);
	put_bytes(&fields, data->rest.data, data->rest.length);
	put_bytes(&fields, data->output.data, data->output.length);
	return saver_put(saver, PART_PTY, &fields);
}

/* A slave that has lost its master may have the number of a newer pty. */
static int take_live_slave(struct saving *saving, struct group group)
{
	for (size_t i = 0; i < group.count; i++) {
		if (!is_slave(group.members[i]))
			continue;

		autoclose int fd = table_take(&saving->table, group.members[i]);
		if (fd < 0 || !is_hung_up(fd))
			return take_fd(&fd);
	}
	return -ENOENT;
}

static int save_pty(struct saving *saving, struct group group)
{
	const struct descriptor *holder = find_end(group, false);
	const struct node *node = pty_node((unsigned int)group.members[0]->object);
	struct settings settings = { 0 };
	struct tty_data data = { 0 };

	if (!holder)
		return 0;

	autoclose int master = node ? table_take(&saving->table, holder) : -EBUSY;
	autoclose int slave = master < 0 ? master : take_live_slave(saving, group);
	int err =
		slave < 0 && slave != -ENOENT ? slave : read_state(master, slave, &settings, &data);

	if (err == 0 && node)
		err = put_pty(saving->saver, node, &settings, &data);
	tty_data_free(&data);
	if (err == -EBUSY)
		return descriptor_refuse(
			&saving->saver->why, holder,
			"a pty whose other end cannot be opened now; try again once "
			"it is in use");
	return err;
}

static int save_end(struct saving *saving, const struct descriptor *descriptor, int fd,
		    struct buf *fields)
{
	buf_put_u32(fields, !is_slave(descriptor) ? END_MASTER
			    : is_hung_up(fd)      ? END_HUNG_UP
						  : END_SLAVE);
	return 0;
}

static int new_master(struct loader *loader)
{
	autoclose int master = inode_open_device(loader, "/dev/ptmx", O_RDWR);
	const int err = master < 0 ? master : set_flag(master, TIOCSPTLCK, false);

	return err < 0 ? err : take_fd(&master);
}

static int find_or_make(struct loader *loader, uint32_t number, struct restored_pty **out)
{
	for (*out = restored; *out < restored + restored_count; ++*out) {
		if ((*out)->number == number)
			return 0;
	}
	if (number > INT_MAX || restored_count == PTY_MAX)
		return -EBADMSG;

	autoclose int master = new_master(loader);
	struct node *slave = master < 0 ? NULL : pty_node_of_master(getpid(), master);

	if (!slave)
		return master < 0 ? master : -ENOTTY;
	pty_rename(slave, number);
	restored[restored_count++] = (struct restored_pty){ .number = number,
							    .master = take_fd(&master),
							    .slave = slave };
	return 0;
}

int pty_keep_master(struct loader *loader, uint32_t number)
{
	struct restored_pty *pty;
	const int err = find_or_make(loader, number, &pty);

	return err < 0 ? err : pty->master;
}

/* Two flags come last, since they keep a slave from being opened. */
void pty_finish(void)
{
	for (current = NULL; restored_count > 0; restored_count--) {
		struct restored_pty *pty = &restored[restored_count - 1];
		autoclose int slave =
			pty->flags & PTY_EXCLUSIVE ? pty_open_slave(pty->master, O_RDWR) : -1;

		if (slave >= 0)
			(void)ioctl(slave, TIOCEXCL);
		(void)set_flag(pty->master, TIOCSPTLCK, pty->flags & PTY_LOCKED);
		close_fd(&pty->master);
	}
}

static void take_buf(struct reader *fields, struct buf *out)
{
	const struct iovec bytes = take_bytes(fields);

	buf_append(out, bytes.iov_len ? bytes.iov_base : "", bytes.iov_len);
}

static int apply(struct restored_pty *pty, const struct settings *settings,
		 const struct tty_data *data)
{
	const int master = pty->master;

	if (ioctl(master, TCSETS2, &settings->termios) < 0 ||
	    ioctl(master, TIOCSWINSZ, &settings->size) < 0)
		return last_error();
	node_change_attr(pty->slave, NULL, ATTR_MODE | ATTR_UID | ATTR_GID, &settings->attr);
	if (settings->flags & PTY_SLAVE_OPENED) {
		autoclose int slave = pty_open_slave(master, O_RDWR);
		const int err = slave < 0 ? slave : tty_refill(master, slave, data);

		if (err < 0)
			return err;
	}
	pty->flags = settings->flags;
	pty->is_set = true;
	current = pty;
	return set_flag(master, TIOCPKT, settings->flags & PTY_PACKETS);
}

int pty_load_object(struct loader *loader, struct reader *fields)
{
	const uint32_t number = reader_u32(fields);
	struct settings settings = { .flags = reader_u32(fields) };
	struct tty_data data = { .stopped = settings.flags & PTY_STOPPED };

	settings.attr.mode = reader_u32(fields);
	settings.attr.uid = reader_u32(fields);
	settings.attr.gid = reader_u32(fields);
	settings.termios = tty_take_termios(fields);

	const void *size = reader_bytes(fields, sizeof(settings.size));
	if (size)
		memcpy(&settings.size, size, sizeof(settings.size));
	take_buf(fields, &data.lines);
	take_buf(fields, &data.rest);
	take_buf(fields, &data.output);

	struct restored_pty *pty = NULL;
	int err = reader_finish(fields) < 0 ? -EBADMSG : find_or_make(loader, number, &pty);

	if (err == 0 && pty->is_set)
		err = -EBADMSG;
	if (err == 0)
		err = apply(pty, &settings, &data);
	tty_data_free(&data);
	return err;
}

static int load_end(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint32_t end = reader_u32(fields);

	if (reader_finish(fields) < 0 || end > END_HUNG_UP || (end != END_HUNG_UP && !current))
		return -EBADMSG;
	if (end == END_MASTER)
		return check(fcntl(current->master, F_DUPFD_CLOEXEC, 0));
	if (end == END_SLAVE)
		return pty_open_slave(current->master, file->flags);

	autoclose int master = new_master(loader);
	return master < 0 ? master : pty_open_slave(master, file->flags);
}

const struct file_kind pty_kind = {
	.settle = settle, .save_object = save_pty, .save = save_end, .load = load_end
};
