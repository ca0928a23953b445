#include "tools/inside/socket.h"

#include <dirent.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tools/inside/operations.h"
#include "tools/inside/reply.h"

/* A keeper answers at once, unless somebody has stopped it. */
#define DESCRIBE_PATIENCE_MS 5000

static int open_socket(const char *prefix, const char *name, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int length = format_into(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s%s",
				       prefix, name);
	const socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)MAX(length, 0);
	autoclose int fd = check(
		socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0));

	if (length < 0 || fd < 0)
		return MIN(length, fd);
	if (listening ? bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0
		      : connect(fd, (struct sockaddr *)&address, size) < 0)
		return last_error();
	return take_fd(&fd);
}

int keeper_listen(const char *prefix, const char *name)
{
	return open_socket(prefix, name, true);
}

int keeper_connect(const char *prefix, const char *name)
{
	return open_socket(prefix, name, false);
}

int keeper_accept(int listener, int flags)
{
	/* cppcheck-suppress nullPointer ; the address is optional */
	autoclose int fd = accept4(listener, NULL, NULL, flags);
	struct ucred peer;

	if (fd < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return -1;
	return peer.uid == 0 || peer.uid == geteuid() ? take_fd(&fd) : -1;
}

static void pass_on(const struct wire_frame *frame)
{
	wire_put(&reply, frame->type, frame->body.next, frame->body.left);
	reply_flush();
}

static void pass_all_on(struct wire_inbox *inbox)
{
	struct wire_frame frame;
	int err;

	while ((err = wire_take(inbox, &frame)) == 0)
		pass_on(&frame);
	if (err != -EAGAIN)
		refuse(-EPROTO, "the keeper's answer is malformed");
}

/* The caller may by then have all that it wanted, so the program itself does not fail. */
static void put_missing(const char *name)
{
	const char *pid = skip_prefix(name, WIRE_PROCESS_SOCKET);
	autofree char *cause = pid ? xasprintf("no command with pid %s is running", pid)
				   : xasprintf("there is no watcher '%s'",
					       skip_prefix(name, WIRE_WATCHER_SOCKET) ?: name);

	put_failure(&reply, -ESRCH, cause);
}

/* Answers go on as whole frames, so that the keeper's end can be told after any of them. */
void operation_call(char **arguments)
{
	static char chunk[WIRE_CHUNK];
	autoclose int keeper = open_socket(arguments[0], "", false);
	struct pollfd slots[] = { { STDIN_FILENO, POLLIN, 0 }, { keeper, POLLIN, 0 } };
	struct wire_inbox inbox = { 0 };

	if (keeper == -ECONNREFUSED || keeper == -ENAMETOOLONG) {
		put_missing(arguments[0]);
		return;
	}
	if (keeper < 0)
		fail(keeper, "reach", arguments[0]);
	for (;;) {
		must(TEMP_FAILURE_RETRY(poll(slots, ARRAY_SIZE(slots), -1)), "wait for",
		     arguments[0]);
		if (slots[0].revents) {
			const ssize_t got = read(STDIN_FILENO, chunk, sizeof(chunk));

			if (got <= 0)
				break;
			(void)write_all(keeper, chunk, (size_t)got);
		}
		if (slots[1].revents && wire_fill(&inbox, keeper) <= 0) {
			put_missing(arguments[0]);
			break;
		}
		pass_all_on(&inbox);
	}
	buf_free(&inbox.data);
}

static void describe(const char *pid)
{
	autoclose int keeper = open_socket(WIRE_PROCESS_SOCKET, pid, false);
	struct pollfd slot = { .fd = keeper, .events = POLLIN };
	autobuf struct buf request = { 0 };
	struct wire_inbox inbox = { 0 };
	struct wire_frame frame;
	int err;

	wire_put(&request, WIRE_DESCRIBE, NULL, 0);
	if (keeper < 0 || write_all(keeper, request.data, request.length) < 0)
		return;
	while ((err = wire_take(&inbox, &frame)) == -EAGAIN &&
	       poll(&slot, 1, DESCRIBE_PATIENCE_MS) > 0 && wire_fill(&inbox, keeper) > 0)
		continue;
	if (err == 0 && frame.type == WIRE_PROCESS)
		pass_on(&frame);
	buf_free(&inbox.data);
}

static int is_process(const struct dirent *entry)
{
	return parse_index(entry->d_name) > 0;
}

/* There is no register to go stale: a command is a process after which a socket is named. */
void operation_processes(char **arguments)
{
	autofree struct dirent **entries = NULL;
	const long count =
		must(scandir("/proc", &entries, is_process, versionsort), "list", "/proc");

	for (long i = 0; i < count; i++) {
		describe(entries[i]->d_name);
		free(entries[i]);
	}
	reply_done();
}
