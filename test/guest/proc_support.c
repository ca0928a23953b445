#include "test/guest/proc.h"

const char *proc_path(pid_t pid, const char *name)
{
	return xasprintf("/proc/%d/%s", pid, name);
}

const char *line_after(const char *text, const char *prefix)
{
	for (char *rest = xstrdup(text), *line; (line = strsep(&rest, "\n"));)
		if (skip_prefix(line, prefix))
			return skip_prefix(line, prefix);
	return "absent";
}

const char *status_value(pid_t pid, const char *key)
{
	return line_after(contents(proc_path(pid, "status")), xasprintf("%s:\t", key));
}

struct buf bytes_of(const char *path)
{
	autoclose int fd = OPEN(path, O_RDONLY);
	struct buf bytes = { 0 };

	EXPECT_EQ(buf_read_all(&bytes, fd, 64 << 20), 0);
	return bytes;
}

pid_t idle_child(void (*prepare)(void))
{
	struct event ready = event_new(), parent_alive = event_new();
	pid_t child = EXPECT_OK(fork());
	char byte;

	if (child == 0) {
		close(parent_alive.fds[1]);
		if (prepare)
			prepare();
		event_post(ready);
		_exit(read(parent_alive.fds[0], &byte, 1) != 0);
	}
	close(ready.fds[1]);
	event_wait(ready);
	return child;
}
