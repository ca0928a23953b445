#include "tools/interpreter/commands.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "tools/inside/socket.h"
#include "tools/interpreter/caller.h"
#include "tools/interpreter/keeper.h"

#define SOCKET_PREFIX "runsbx/context/"
#define CHUNK_BYTES 65536
#define MAX_SOCKET_TABLE_BYTES (64u << 20)
/* A keeper that has been stopped must not hold up the list of the others. */
#define DESCRIBE_PATIENCE_S 5

static void answer(enum frame_kind kind, const char *text)
{
	autobuf struct buf out = { 0 };

	frame_put_text(&out, kind, text);
	(void)write_all(STDOUT_FILENO, out.data, out.length);
}

static void answer_failure(const char *what, int err)
{
	autofree char *text = xasprintf("cannot %s the context: %s", what, strerror(-err));

	answer(FRAME_FAILED, text);
}

/* Fills `ids` with pointers into `table`, and returns their number. */
static int find_contexts(struct buf *table, const char *ids[MAX_CONTEXTS])
{
	autoclose int fd = check(open("/proc/net/unix", O_RDONLY | O_CLOEXEC));
	const int err = fd < 0 ? fd : buf_read_all(table, fd, MAX_SOCKET_TABLE_BYTES);
	char *rest = table->data;
	int count = 0;

	for (const char *line; err >= 0 && count < MAX_CONTEXTS && (line = strsep(&rest, "\n"));) {
		const char *name = strstr(line, " @" SOCKET_PREFIX);

		/* The flags of one that listens. */
		if (name && strstr(line, " 00010000 "))
			ids[count++] = name + strlen(" @" SOCKET_PREFIX);
	}
	return err < 0 ? err : count;
}

static int ask(int connection, enum frame_kind request)
{
	autobuf struct buf out = { 0 };

	frame_put_text(&out, request, "");
	return write_all(connection, out.data, out.length);
}

/* Moves bytes both ways until the keeper hangs up. The end of the input is not passed on. */
static void relay(int connection, int input)
{
	autobuf struct buf unsent = { 0 }, reply = { 0 };

	if (fcntl(connection, F_SETFL, O_NONBLOCK) < 0)
		return;
	for (;;) {
		struct pollfd slots[] = {
			{ .fd = connection, .events = POLLIN | (unsent.length ? POLLOUT : 0) },
			{ .fd = unsent.length ? -1 : input, .events = POLLIN },
		};

		if (poll(slots, ARRAY_SIZE(slots), -1) < 0 && errno != EINTR)
			return;
		if (slots[1].revents && read_some(input, &unsent, CHUNK_BYTES) == -EPIPE)
			input = -1;
		if (unsent.length && write_some(connection, &unsent) < 0)
			buf_free(&unsent);
		if (!(slots[0].revents & ~POLLOUT))
			continue;
		if (read_some(connection, &reply, CHUNK_BYTES) == -EPIPE)
			return;
		if (write_all(STDOUT_FILENO, reply.data, reply.length) < 0)
			return;
		buf_truncate(&reply, 0);
	}
}

static _Noreturn void become_keeper(const char *id, int listener, struct interpreter *interpreter)
{
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || setsid() < 0)
		_exit(EXIT_FAILURE);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	close(null);
	prctl(PR_SET_NAME, "runsbx-context", 0, 0, 0);
	keeper_serve(id, listener, interpreter);
	_exit(EXIT_SUCCESS);
}

/* Of two that start one context at once, one binds its name, and both then use that. */
static int start_keeper(const char *id, struct interpreter *interpreter)
{
	autoclose int listener = keeper_listen(SOCKET_PREFIX, id);

	if (listener < 0)
		return listener == -EADDRINUSE ? 0 : listener;

	const pid_t pid = check(fork());
	if (pid == 0)
		become_keeper(id, listener, interpreter);
	return MIN(pid, 0);
}

/* The winner of such a race may have bound the name, and not yet be listening. */
static int join_keeper(const char *id, struct interpreter *interpreter)
{
	enum {
		TRIES = 100,
		PAUSE_MS = 10
	};
	int connection = -ECONNREFUSED;

	for (int i = 0; i < TRIES && connection == -ECONNREFUSED; i++) {
		const int err = start_keeper(id, interpreter);

		connection = err < 0 ? err : keeper_connect(SOCKET_PREFIX, id);
		if (connection == -ECONNREFUSED)
			poll(NULL, 0, PAUSE_MS);
	}
	return connection;
}

static void start(const char *id, struct interpreter *interpreter)
{
	autoclose int connection = join_keeper(id, interpreter);
	const int err = connection < 0 ? connection : ask(connection, FRAME_READY);

	if (err < 0)
		answer_failure("start", err);
	else
		relay(connection, -1);
}

void context_start(char **arguments)
{
	static struct interpreter interpreter;
	const struct language *language = language_named(arguments[1]);
	autobuf struct buf why = { 0 }, table = { 0 };
	const char *ids[MAX_CONTEXTS];

	if (!language) {
		answer(FRAME_MISSING, "the language must be " LANGUAGE_NAMES);
	} else if (interpreter_init(&interpreter, language, arguments[2], &why) < 0) {
		answer(FRAME_MISSING, why.data);
	} else if (find_contexts(&table, ids) == MAX_CONTEXTS) {
		buf_printf(&why, "the sandbox has %d contexts; remove one", MAX_CONTEXTS);
		answer(FRAME_BUSY, why.data);
	} else {
		start(arguments[0], &interpreter);
	}
}

void context_call(char **arguments)
{
	autoclose int connection = keeper_connect(SOCKET_PREFIX, arguments[0]);

	if (connection == -ECONNREFUSED)
		answer(FRAME_ABSENT, "");
	else if (connection < 0)
		answer_failure("reach", connection);
	else
		relay(connection, STDIN_FILENO);
}

static void add_description(struct buf *out, const char *id)
{
	const struct timeval patience = { .tv_sec = DESCRIBE_PATIENCE_S };
	autoclose int connection = keeper_connect(SOCKET_PREFIX, id);
	__attribute__((cleanup(frames_free))) struct frames frames = { 0 };
	autobuf struct buf description = { 0 };
	struct frame frame;

	if (connection < 0 ||
	    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    ask(connection, FRAME_DESCRIBE) < 0 ||
	    buf_read_all(&frames.bytes, connection, CHUNK_BYTES) < 0)
		return;
	while (frames_next(&frames, &frame) == 0) {
		if (frame.kind == FRAME_DONE)
			buf_append(out, description.data, description.length);
		frame_put(&description, frame.kind, frame.data, frame.size);
	}
}

void context_list(char **arguments)
{
	autobuf struct buf table = { 0 }, out = { 0 };
	const char *ids[MAX_CONTEXTS];
	const int count = find_contexts(&table, ids);

	if (count < 0) {
		answer_failure("find", count);
		return;
	}
	for (int i = 0; i < count; i++)
		add_description(&out, ids[i]);
	frame_put_text(&out, FRAME_DONE, "");
	(void)write_all(STDOUT_FILENO, out.data, out.length);
}
