#include "fs/pty.h"

#include "fs/device.h"
#include "fs/handle.h"
#include "platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#define TTY_MINOR 0
#define PTMX_MINOR 2
#define LAST_SLAVE_MINOR ((1u << 20) - 1)
#define TTY_GROUP 5

/* Inode numbers as on Linux. */
#define ROOT_INO 1
#define PTMX_INO 2
#define FIRST_SLAVE_INO 3

struct pty {
	struct node node;
	struct list link;
	struct handle handle;
	/* An O_PATH descriptor of the slave, until the master is seen closed. */
	int pin;
};

static struct mount devpts = { .type = "devpts", .source = "devpts", .magic = DEVPTS_SUPER_MAGIC };
static struct node *multiplexer;

/*
 * By number, each with a reference. A pty stays after its master has closed, until the host gives
 * its number out again: an open slave holds the number, and a guest can hide one in a socket.
 */
static struct list ptys;

static unsigned int number_of(const struct pty *pty)
{
	return minor(pty->node.attr.rdev);
}

static bool is_slave(const struct stat *st)
{
	return S_ISCHR(st->st_mode) && major(st->st_rdev) == UNIX98_PTY_SLAVE_MAJOR;
}

static void *new_node(size_t size, const struct node_ops *ops, mode_t mode, uint64_t ino)
{
	struct node *node = node_new(size, ops, &devpts, mode);

	node->attr.ino = ino;
	node->attr.atime = node->attr.mtime = node->attr.ctime = wall_clock();
	return node;
}

static const struct node_ops slave_ops = { .change = node_change_attr };

static void retire(struct pty *pty)
{
	close_fd(&pty->pin);
	pty->node.unlinked = true;
	pty->node.attr.nlink = 0;
}

static void forget(struct pty *pty)
{
	retire(pty);
	list_remove(&pty->link);
	handle_unregister(&pty->handle);
	node_put(&pty->node);
}

/* The host unlinks a slave when its master closes. */
static bool has_master(struct pty *pty)
{
	struct stat st;

	if (pty->pin >= 0 && fstat(pty->pin, &st) == 0 && st.st_nlink > 0)
		return true;
	retire(pty);
	return false;
}

static struct pty *find(unsigned int number)
{
	list_for_each(pty, &ptys, struct pty, link)
		if (number_of(pty) == number)
			return has_master(pty) ? pty : NULL;
	return NULL;
}

struct node *pty_node(unsigned int number)
{
	struct pty *pty = find(number);

	return pty ? &pty->node : NULL;
}

static struct pty *find_named(const char *name)
{
	list_for_each(pty, &ptys, struct pty, link)
		if (streq(pty->node.name, name) && has_master(pty))
			return pty;
	return NULL;
}

/* Names it by the first number from `number` on that no other has. */
static void place(struct node *slave, unsigned int number)
{
	char name[16];

	do
		format_into(name, sizeof(name), "%u", number++);
	while (find_named(name));
	node_place(slave, devpts.root, name);
}

void pty_rename(struct node *slave, unsigned int number)
{
	char name[16];

	format_into(name, sizeof(name), "%u", number);

	struct pty *holder = find_named(name);
	node_place(slave, devpts.root, name);
	if (holder && &holder->node != slave)
		place(&holder->node, 0);
}

size_t pty_count(void)
{
	size_t count = 0;

	list_for_each(pty, &ptys, struct pty, link)
		count += has_master(pty);
	return count;
}

/* For a pty without a master: whether its number has a master again, and so a new holder. */
static bool is_superseded(const struct pty *pty)
{
	char path[32];
	struct stat st;

	format_into(path, sizeof(path), "/dev/pts/%u", number_of(pty));
	return lstat(path, &st) == 0 && st.st_dev == pty->handle.dev;
}

/*
 * The host has just given out `number`, its lowest free one. So an earlier pty of that number is
 * gone for good, and those with lower numbers are all in use.
 */
static int make_room(unsigned int number)
{
	size_t count = 0;

	list_for_each(pty, &ptys, struct pty, link) {
		bool lower = number_of(pty) < number;

		if (has_master(pty) && number_of(pty) != number)
			count++;
		else if (number_of(pty) == number || (lower && is_superseded(pty)))
			forget(pty);
		else
			count += lower;
	}
	return count < PTY_MAX ? 0 : -ENOSPC;
}

static void insert(struct pty *pty)
{
	struct pty *next = list_first(&ptys, struct pty, link);

	while (next && number_of(next) < number_of(pty))
		next = list_next(&ptys, next, struct pty, link);
	list_append(next ? &next->link : &ptys, &pty->link);
}

/* Takes over `*pin` if it succeeds. */
static int add(int *pin, const struct cred *owner)
{
	struct stat st;

	if (fstat(*pin, &st) < 0 || !is_slave(&st))
		return -ENOTTY;

	int err = make_room(minor(st.st_rdev));

	if (err < 0)
		return err;

	struct pty *pty = new_node(sizeof(*pty), &slave_ops, S_IFCHR | 0620,
				   FIRST_SLAVE_INO + (uint64_t)minor(st.st_rdev));

	pty->pin = take_fd(pin);
	pty->node.attr.uid = owner->uid.fs;
	pty->node.attr.gid = TTY_GROUP;
	pty->node.attr.rdev = st.st_rdev;
	place(&pty->node, number_of(pty));
	handle_register(&pty->handle, &pty->node, &st);
	insert(pty);
	return 0;
}

int pty_adopt(int fd, const struct cred *owner)
{
	autoclose int pin = procfs_reopen(fd, O_PATH);

	return pin < 0 ? pin : add(&pin, owner);
}

/* O_NOCTTY, since the sentry leads a session that must never have a terminal. */
static int host_flags(int flags)
{
	return (flags & (O_ACCMODE | O_APPEND | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC;
}

static int open_host_master(int flags)
{
	int fd = check(open("/dev/ptmx", host_flags(flags)));

	/* Some containers have only this one. */
	return fd == -ENOENT ? check(open("/dev/pts/ptmx", host_flags(flags))) : fd;
}

static int open_master(struct node *node, const struct actor *actor, int flags)
{
	autoclose int master = open_host_master(flags);

	if (master < 0)
		return master;

	autoclose int pin = check(ioctl(master, TIOCGPTPEER, O_PATH | O_CLOEXEC));
	int err = pin < 0 ? pin : add(&pin, actor->cred);

	if (err == 0)
		err = handle_new(node, master, false);
	return err < 0 ? err : take_fd(&master);
}

static int open_pty(const struct pty *pty, int flags)
{
	return procfs_reopen(pty->pin, host_flags(flags));
}

/* As on Linux, only the node in devpts opens a slave: one from mknod() has the wrong owner. */
static int open_slave(struct node *node, const struct actor *actor, int flags)
{
	struct pty *pty = find(minor(node->attr.rdev));

	return pty && &pty->node == node ? open_pty(pty, flags) : -EIO;
}

static int open_controlling(struct node *node, const struct actor *actor, int flags)
{
	struct process_stat process;
	int err = procfs_process_stat(actor->tid, &process);

	if (err < 0)
		return err;
	if (major(process.terminal) != UNIX98_PTY_SLAVE_MAJOR)
		return -ENXIO;

	struct pty *pty = find(minor(process.terminal));

	return pty ? open_pty(pty, flags) : -ENXIO;
}

/* All masters share one inode, but the host tells each one's number here. */
static int number_of_master(pid_t tid, int master)
{
	char name[32], info[512];
	uint64_t number;

	format_into(name, sizeof(name), "fdinfo/%d", master);
	if (procfs_read(tid, name, info, sizeof(info)) < 0)
		return -EBADF;
	return procfs_field(info, "tty-index", 10, &number) < 0 ? -ENOTTY : (int)number;
}

struct node *pty_node_of_master(pid_t tid, int master)
{
	const int number = number_of_master(tid, master);

	return number < 0 ? NULL : pty_node((unsigned int)number);
}

int pty_open_peer(const struct actor *actor, int master, int flags)
{
	const int number = number_of_master(actor->tid, master);
	struct stat st;

	if (number < 0)
		return procfs_stat_fd(actor->tid, master, &st) == 0 && is_slave(&st) ? -EIO
										     : number;

	struct pty *pty = find((unsigned int)number);

	return pty ? open_pty(pty, flags) : -EIO;
}

bool pty_open_acquires(const struct actor *actor, int fd, int flags)
{
	struct process_stat process;
	struct stat st;

	if (list_empty(&ptys) || (flags & O_NOCTTY) || (flags & O_ACCMODE) == O_WRONLY)
		return false;
	return fstat(fd, &st) == 0 && is_slave(&st) &&
	       procfs_process_stat(actor->tid, &process) == 0 && process.session == actor->pid &&
	       process.terminal == 0;
}

static int devpts_lookup(struct node *dir, const struct actor *actor, const char *name,
			 struct node **out)
{
	struct pty *pty = find_named(name);

	if (!pty && !streq(name, "ptmx"))
		return -ENOENT;
	*out = node_get(pty ? &pty->node : multiplexer);
	return 0;
}

/* A node's position in the listing is its inode number. */
static bool emit(const struct node *node, uint64_t position, struct lister *lister)
{
	return node->attr.ino < position ||
	       lister->emit(lister, node->name, node->attr.ino, DT_CHR, node->attr.ino + 1);
}

static int devpts_list(struct node *dir, const struct actor *actor, uint64_t position,
		       struct lister *lister)
{
	if (!emit(multiplexer, position, lister))
		return 0;
	list_for_each(pty, &ptys, struct pty, link)
		if (has_master(pty) && !emit(&pty->node, position, lister))
			break;
	return 0;
}

static const struct node_ops devpts_ops = {
	.lookup = devpts_lookup,
	.list = devpts_list,
	.change = node_change_attr,
};

void pty_mount(struct mount *dev)
{
	static struct driver drivers[] = {
		{ TTYAUX_MAJOR, TTY_MINOR, TTY_MINOR, .open = open_controlling },
		{ TTYAUX_MAJOR, PTMX_MINOR, PTMX_MINOR, .open = open_master },
		{ UNIX98_PTY_SLAVE_MAJOR, 0, LAST_SLAVE_MINOR, .open = open_slave },
	};
	const struct node_spec tty = { .mode = S_IFCHR | DEFFILEMODE,
				       .gid = TTY_GROUP,
				       .rdev = makedev(TTYAUX_MAJOR, TTY_MINOR) };
	const struct node_spec ptmx = { .mode = S_IFCHR | DEFFILEMODE,
					.gid = TTY_GROUP,
					.rdev = makedev(TTYAUX_MAJOR, PTMX_MINOR) };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		driver_register(&drivers[i]);
	dev_fs_add(dev, "tty", tty);
	dev_fs_add(dev, "ptmx", ptmx);
	dev_fs_add(dev, "pts", (struct node_spec){ .mode = S_IFDIR | 0755 });

	devpts.dev = mount_new_dev();
	devpts.root = new_node(sizeof(struct node), &devpts_ops, S_IFDIR | 0755, ROOT_INO);
	multiplexer = new_node(sizeof(struct node), &devpts_ops, ptmx.mode, PTMX_INO);
	multiplexer->attr.rdev = ptmx.rdev;
	node_place(multiplexer, devpts.root, "ptmx");
	mount_attach(&devpts, dev->root, "pts");
}
