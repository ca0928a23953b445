#include "tools/interpreter/caller.h"

#include <sys/socket.h>

#include "tools/inside/socket.h"

void caller_accept(struct caller *caller, int listener)
{
	const int fd = keeper_accept(listener, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0)
		*caller = (struct caller){ .state = CALLER_ASKING, .fd = fd };
}

void caller_close(struct caller *caller)
{
	close(caller->fd);
	frames_free(&caller->request);
	buf_free(&caller->cell);
	buf_free(&caller->unsent);
	*caller = (struct caller){ .state = CALLER_FREE };
}

void caller_tell(struct caller *caller, enum frame_kind kind, const char *text)
{
	if (caller)
		frame_put_text(&caller->unsent, kind, text);
}

void caller_answer(struct caller *caller, enum frame_kind kind, const char *text)
{
	caller_tell(caller, kind, text);
	if (caller)
		caller->state = CALLER_ANSWERED;
}

void caller_fail(struct caller *caller, const char *name, const char *message)
{
	autofree char *traceback = xasprintf("%s: %s", name, message);

	caller_tell(caller, FRAME_NAME, name);
	caller_tell(caller, FRAME_MESSAGE, message);
	caller_tell(caller, FRAME_TRACEBACK, traceback);
	caller_tell(caller, FRAME_ERROR, "");
	caller_answer(caller, FRAME_DONE, "");
}

ssize_t read_some(int fd, struct buf *out, size_t most)
{
	const size_t before = out->length;
	const ssize_t got = check_long(read(fd, buf_extend(out, most), most));

	buf_truncate(out, before + (size_t)MAX(got, 0));
	if (got == -EINTR || got == -EAGAIN)
		return -EAGAIN;
	return got > 0 ? got : -EPIPE;
}

int write_some(int fd, struct buf *unsent)
{
	const ssize_t sent = check_long(write(fd, unsent->data, unsent->length));

	if (sent < 0)
		return sent == -EAGAIN || sent == -EINTR ? 0 : (int)sent;
	memmove(unsent->data, unsent->data + sent, unsent->length - (size_t)sent);
	buf_truncate(unsent, unsent->length - (size_t)sent);
	return 0;
}
