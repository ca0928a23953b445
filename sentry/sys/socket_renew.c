/*
 * A socket whose pair was broken to report an error gets a new one when it is used again. epoll
 * knows files rather than descriptors, so the guest is made to register the new one as the old was.
 */
#include "sentry/sys/socket.h"

#include "platform/procfs.h"
#include "sentry/table.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/epoll.h>

#define EPOLL_LINK "anon_inode:[eventpoll]"

/* These bound the search: about a thousand descriptors, and ten thousand entries in all epolls. */
#define LISTING_SIZE (32 << 10)
#define MAX_INFO_SIZE (1 << 20)
#define MAX_REGISTRATIONS 8

struct renewal {
	size_t count;
	struct registration {
		int epoll;
		struct epoll_event event;
	} registrations[MAX_REGISTRATIONS];
};

static uint64_t hex_after(const char *line, const char *key)
{
	const char *found = strstr(line, key);

	return found ? strtoull(found + strlen(key), NULL, 16) : 0;
}

static void search_epoll(struct renewal *renewal, char *info, int epoll, int number, ino_t ino)
{
	for (const char *line; (line = strsep(&info, "\n"));) {
		const char *target = skip_prefix(line, "tfd:");

		if (!target || strtol(target, NULL, 10) != number || hex_after(line, "ino:") != ino)
			continue;
		renewal->registrations[renewal->count++] = (struct registration){
			epoll, { hex_after(line, "events:"), { .u64 = hex_after(line, "data:") } }
		};
		return;
	}
}

static int open_in_proc(pid_t tid, const char *folder, const char *name)
{
	autofree char *path = xasprintf("%d/%s/%s", tid, folder, name);

	return openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC);
}

static void find_registrations(struct renewal *renewal, pid_t tid, int number, ino_t ino)
{
	static _Alignas(struct dirent64) char entries[LISTING_SIZE];
	autoclose int folder = open_in_proc(tid, "fd", "");
	const ssize_t size = getdents64(folder, entries, sizeof(entries));
	size_t budget = MAX_INFO_SIZE;

	for (ssize_t at = 0; at < size && budget > 0 && renewal->count < MAX_REGISTRATIONS;) {
		const struct dirent64 *entry = (const void *)(entries + at);
		char link[sizeof(EPOLL_LINK) + 1] = "";

		at += entry->d_reclen;
		if (readlinkat(folder, entry->d_name, link, sizeof(link) - 1) < 0 ||
		    !streq(link, EPOLL_LINK))
			continue;

		autoclose int fd = open_in_proc(tid, "fdinfo", entry->d_name);
		autobuf struct buf info = { 0 };

		if (buf_read_all(&info, fd, budget) == 0)
			search_epoll(renewal, info.data, parse_index(entry->d_name), number, ino);
		budget -= MIN(info.length, budget);
	}
}

static long register_next(struct tracee *tracee);

static long registered(struct tracee *tracee, long result)
{
	const struct renewal *renewal = tracee->waiter.state;

	return renewal->count > 0 ? register_next(tracee) : trap_repeat(tracee);
}

/* epoll_ctl() passes the filter, so it is harmless whatever the guest does to its arguments. */
static long register_next(struct tracee *tracee)
{
	struct renewal *renewal = tracee->waiter.state;
	const struct registration *next = &renewal->registrations[--renewal->count];
	const guest_addr event = trap_scratch(tracee);

	if (!event || task_write(task_of(tracee), event, &next->event, sizeof(next->event)) < 0)
		return -ENOBUFS;
	return trap_substitute(
		tracee, SYSCALL(epoll_ctl, next->epoll, EPOLL_CTL_ADD, tracee->call.arg[0], event),
		TRAP_PROMPT, registered);
}

static long installed(struct tracee *tracee, long fd)
{
	const struct renewal *renewal = tracee->waiter.state;

	if (fd < 0)
		return fd;
	if (renewal->count > 0)
		return register_next(tracee);
	waiter_keep(&tracee->waiter, NULL, NULL);
	return syscall_row(tracee->call.nr)->handler(task_of(tracee), &tracee->call);
}

long task_renew_socket(struct task *task, struct socket *socket)
{
	const int number = int_arg(&task->tracee.call, 0);
	struct fd_info info;
	int err = procfs_fd_info(task->tracee.tid, number, &info);

	if (err < 0)
		return err;

	struct renewal *renewal = xcalloc(1, sizeof(*renewal));

	waiter_keep(&task->tracee.waiter, renewal, free);
	find_registrations(renewal, task->tracee.tid, number, socket->node.attr.ino);
	return trap_install_fd(&task->tracee, socket_renew(socket, info.flags & O_NONBLOCK), number,
			       info.flags, installed);
}
