#include "platform/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define PATH_SIZE 96
#define USES_BEFORE_KEEPING 16

static int proc_fd = -1, own_fds = -1;

int procfs_init(void)
{
	struct statfs fs;
	char self[16];

	proc_fd = check(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
	if (proc_fd < 0)
		return proc_fd;
	if (fstatfs(proc_fd, &fs) < 0 || fs.f_type != PROC_SUPER_MAGIC)
		return -ENOENT;

	/* Another PID namespace's /proc would show other processes under the guests' ids. */
	ssize_t length = readlinkat(proc_fd, "self", self, sizeof(self) - 1);
	self[MAX(length, 0)] = '\0';
	if (parse_index(self) != getpid())
		return -ESRCH;
	own_fds = check(openat(proc_fd, "self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC));
	return MIN(own_fds, 0);
}

int procfs_fd(void)
{
	return proc_fd;
}

ssize_t procfs_read(pid_t tid, const char *name, char *out, size_t size)
{
	char path[PATH_SIZE];
	int length = format_into(path, sizeof(path), "%d/%s", tid, name);

	return length < 0 ? length : read_small_file(proc_fd, path, out, size);
}

int procfs_open(pid_t tid, const char *name)
{
	char path[PATH_SIZE];

	format_into(path, sizeof(path), "%d/%s", tid, name);
	return check(openat(proc_fd, path, O_RDONLY | O_CLOEXEC));
}

int procfs_read_all(pid_t tid, const char *name, struct buf *out, size_t limit)
{
	autoclose int fd = procfs_open(tid, name);

	return fd < 0 ? fd : buf_read_all(out, fd, limit);
}

int procfs_field(const char *text, const char *key, int base, uint64_t *value)
{
	size_t length = strlen(key);

	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, length) == 0 && line[length] == ':') {
			*value = strtoull(line + length + 1, NULL, base);
			return 0;
		}
	}
	return -ENOENT;
}

static const char *fd_path(char path[PATH_SIZE], pid_t tid, int fd)
{
	format_into(path, PATH_SIZE, "%d/fd/%d", tid, fd);
	return path;
}

/* The folder of a thread that keeps asking stays open, which halves the host's walk. */
static int recent_fds(pid_t tid)
{
	static struct {
		pid_t tid;
		unsigned int uses;
		int fd;
	} recent = { .fd = -1 };
	char path[PATH_SIZE];

	if (recent.tid != tid) {
		close_fd(&recent.fd);
		recent.tid = tid;
		recent.uses = 0;
	}
	if (recent.fd < 0 && ++recent.uses == USES_BEFORE_KEEPING) {
		format_into(path, sizeof(path), "%d/fd", tid);
		recent.fd = openat(proc_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return recent.fd;
}

int procfs_stat_fd(pid_t tid, int fd, struct stat *st)
{
	char path[PATH_SIZE];
	int folder = recent_fds(tid);

	if (fd < 0)
		return -EBADF;
	/* The folder may be that of an earlier thread with this id, and is then empty. */
	if (folder >= 0 && format_into(path, sizeof(path), "%d", fd) > 0 &&
	    fstatat(folder, path, st, 0) == 0)
		return 0;
	return fstatat(proc_fd, fd_path(path, tid, fd), st, 0) < 0 ? -EBADF : 0;
}

int procfs_pin_fd(pid_t tid, int fd, const struct stat *expected)
{
	char path[PATH_SIZE];
	struct stat st;
	autoclose int pin = check(openat(proc_fd, fd_path(path, tid, fd), O_PATH | O_CLOEXEC));

	if (pin == -EMFILE || pin == -ENFILE)
		return -ENFILE;
	if (pin < 0 || fstat(pin, &st) < 0 || st.st_dev != expected->st_dev ||
	    st.st_ino != expected->st_ino)
		return -EBADF;
	return take_fd(&pin);
}

int procfs_fd_info(pid_t tid, int fd, struct fd_info *info)
{
	char name[32], text[256];
	uint64_t position, flags;

	format_into(name, sizeof(name), "fdinfo/%d", fd);
	if (procfs_read(tid, name, text, sizeof(text)) < 0 ||
	    procfs_field(text, "pos", 10, &position) < 0 ||
	    procfs_field(text, "flags", 8, &flags) < 0 ||
	    procfs_field(text, "mnt_id", 10, &info->mount_id) < 0 ||
	    procfs_field(text, "ino", 10, &info->ino) < 0)
		return -EBADF;
	info->position = (int64_t)position;
	info->flags = (int)flags;
	return 0;
}

pid_t procfs_pid_of_fd(pid_t tid, int fd)
{
	char name[32], info[512];
	uint64_t pid;

	format_into(name, sizeof(name), "fdinfo/%d", fd);
	if (procfs_read(tid, name, info, sizeof(info)) <= 0 ||
	    procfs_field(info, "Pid", 10, &pid) < 0)
		return -EBADF;
	return (pid_t)pid;
}

int procfs_reopen(int fd, int flags)
{
	char name[16];

	format_into(name, sizeof(name), "%d", fd);
	return check(openat(own_fds, name, flags | O_CLOEXEC | O_NOCTTY));
}

int procfs_process_stat(pid_t pid, struct process_stat *out)
{
	enum {
		FIRST = 4,
		LAST = 52
	};
	char text[2048];
	int64_t field[LAST + 1];

	if (procfs_read(pid, "stat", text, sizeof(text)) < 0)
		return -ESRCH;
	/* The name before it is the guest's, and may hold anything. */
	char *next = strrchr(text, ')');
	if (!next || strlen(next) < 3)
		return -ESRCH;
	out->state = next[2];
	next += 3;
	for (int i = FIRST; i <= LAST; i++)
		field[i] = strtoll(next, &next, 10);

	out->parent = (pid_t)field[4];
	out->group = (pid_t)field[5];
	out->session = (pid_t)field[6];
	out->terminal = (uint32_t)field[7];
	out->foreground = (pid_t)field[8];
	out->cpu = (uint64_t)(field[14] + field[15]);
	out->children_cpu = (uint64_t)(field[16] + field[17]);
	out->resident_pages = (uint64_t)field[24];
	out->stack_start = (uint64_t)field[28];
	out->exit_signal = (int)field[38];
	out->heap_start = (uint64_t)field[47];
	out->wait_status = (int)field[52];
	return 0;
}
