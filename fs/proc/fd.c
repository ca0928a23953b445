/* /proc/PID/fd and fdinfo. */
#include "fs/handle.h"
#include "fs/proc/task.h"
#include "platform/procfs.h"

#include <fcntl.h>
#include <inttypes.h>

/* The kernel sets it for every open; libc defines O_LARGEFILE as 0. */
#define KERNEL_O_LARGEFILE 0100000

static int list_fds(const struct pseudo_request *dir, const char *prefix, struct buf *numbers)
{
	autobuf struct buf all = { 0 };
	int err = dir->task.actor ? pseudo_list_host(dir, prefix, &all) : 0;

	for (struct reader reader = reader_of(all.data, all.length); reader.left;) {
		uint32_t fd = reader_u32(&reader);

		if ((int)fd != dir->task.hidden_fd)
			buf_put_u32(numbers, fd);
	}
	return err;
}

static int find_fd(const struct pseudo_request *dir, int fd)
{
	struct stat st;

	if (!dir->task.actor || fd == dir->task.hidden_fd)
		return -ENOENT;
	return procfs_stat_fd(dir->task.tid, fd, &st) < 0 ? -ENOENT : fd;
}

static const struct pseudo_series fd_series = { .list = list_fds, .find = find_fd };

static int node_behind(const struct pseudo_request *request, struct node **node,
		       struct handle **handle)
{
	const struct proc_task *task = &request->task;

	if (!task->actor || request->node->number == task->hidden_fd)
		return -ENOENT;

	int err = node_of_fd(task->actor, request->node->number, node, handle);

	return err == -EBADF ? -ENOENT : err;
}

static int follow_fd(const struct pseudo_request *request, struct node **out)
{
	return node_behind(request, out, NULL);
}

/* The open file as the guest believes it to be. */
static int describe_fd(const struct pseudo_request *request, struct node **node,
		       struct fd_info *info)
{
	struct handle *handle = NULL;

	if (procfs_fd_info(request->task.tid, request->node->number, info) < 0)
		return -ENOENT;

	int err = node_behind(request, node, &handle);

	if (err < 0)
		return err;
	if (handle && handle->kind != HANDLE_DATA)
		info->flags = (info->flags & O_CLOEXEC) | (handle->open_flags & ~O_CLOEXEC) |
			      (handle->kind == HANDLE_PATH ? 0 : KERNEL_O_LARGEFILE);
	return 0;
}

/* The link's permissions tell how the descriptor was opened. */
static void refresh_link(const struct pseudo_request *request, struct attr *attr)
{
	autonode struct node *node = NULL;
	struct fd_info info;

	attr->size = 64;
	if (describe_fd(request, &node, &info) < 0)
		return;
	attr->mode = S_IFLNK;
	if (info.flags & O_PATH)
		return;
	if ((info.flags & O_ACCMODE) != O_WRONLY)
		attr->mode |= S_IRUSR | S_IXUSR;
	if ((info.flags & O_ACCMODE) != O_RDONLY)
		attr->mode |= S_IWUSR | S_IXUSR;
}

static void append_detail(struct buf *out, const char *line)
{
	const char *id = skip_prefix(line, "Pid:\t") ?: skip_prefix(line, "NSpid:\t");

	if (id)
		buf_printf(out, "%.*s%d\n", (int)(id - line), line,
			   proc_source->to_guest((pid_t)strtol(id, NULL, 10)));
	else
		buf_printf(out, "%s\n", line);
}

/* The lines that are particular to an eventfd, epoll, pidfd and the like. */
static int append_details(const struct pseudo_request *request, struct buf *out)
{
	static const char *const common[] = { "pos:", "flags:", "mnt_id:", "ino:", "lock:" };
	autobuf struct buf host = { 0 };
	int err = pseudo_read_host(request, &host);

	for (char *cursor = host.data, *line; (line = proc_next_line(&cursor));) {
		bool particular = true;

		for (size_t i = 0; i < ARRAY_SIZE(common); i++)
			particular = particular && !skip_prefix(line, common[i]);
		if (particular)
			append_detail(out, line);
	}
	return err;
}

static int show_fdinfo(const struct pseudo_request *request, struct buf *out)
{
	autonode struct node *node = NULL;
	struct fd_info info;
	int err = describe_fd(request, &node, &info);

	if (err < 0)
		return err;
	buf_printf(out, "pos:\t%" PRId64 "\nflags:\t0%o\nmnt_id:\t%u\nino:\t%" PRIu64 "\n",
		   info.position, (unsigned int)info.flags, proc_mount_id(node->mount),
		   node->attr.ino);
	return append_details(request, out);
}

const struct pseudo_entry proc_fd_entries[] = {
	{ PSEUDO_LINK(""), .flags = PSEUDO_PRIVATE, .series = &fd_series, .follow = follow_fd,
	  .refresh = refresh_link },
	{ 0 },
};

const struct pseudo_entry proc_fdinfo_entries[] = {
	{ PSEUDO_SHOW("", show_fdinfo), .flags = PSEUDO_PRIVATE, .series = &fd_series },
	{ 0 },
};
