#include "tools/interpreter/keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "tools/interpreter/caller.h"

#define CHUNK_BYTES 65536
/* While this much waits for a slow caller, the cell's writes wait too. */
#define MAX_BACKLOG_BYTES (4 * CHUNK_BYTES)
#define MAX_LAST_WORDS_BYTES 2048
/* An interrupt can come too early, or be caught, so it is repeated. */
#define INTERRUPT_INTERVAL_NS NS_PER_SEC
/* How long an interrupted cell may keep the next one waiting. */
#define STUBBORN_NS (5 * NS_PER_SEC)

#define STATE_LOST "its variables are lost, and a new one takes its place"

enum phase {
	DOWN,
	STARTING,
	IDLE,
	BUSY
};

struct keeper {
	const char *id;
	int listener; /* -1 once the context is removed */
	struct interpreter *interpreter;
	enum phase phase;
	bool has_worked;
	unsigned count;
	int64_t interrupted, next_interrupt; /* 0 unless the cell is to end */
	struct buf last_words;               /* what it has printed while starting */
	struct buf news;                     /* for the next cell's standard error */
	uint64_t tickets;
	struct caller callers[MAX_CALLERS];
};

/* The one who has been in that state longest, or NULL. */
static struct caller *first_in(struct keeper *keeper, enum caller_state state)
{
	struct caller *first = NULL;

	for (size_t i = 0; i < MAX_CALLERS; i++) {
		struct caller *caller = &keeper->callers[i];

		if (caller->state == state && (!first || caller->ticket < first->ticket))
			first = caller;
	}
	return first;
}

static size_t count_in(const struct keeper *keeper, enum caller_state state)
{
	size_t count = 0;

	for (size_t i = 0; i < MAX_CALLERS; i++)
		count += keeper->callers[i].state == state;
	return count;
}

static struct caller *running(struct keeper *keeper)
{
	return first_in(keeper, CALLER_RUNNING);
}

static void turn_away_all(struct keeper *keeper, enum frame_kind kind, const char *text)
{
	for (struct caller *caller; (caller = first_in(keeper, CALLER_WAITING));)
		caller_answer(caller, kind, text);
}

/* Takes what the pipe holds now, and no more: a process in the background may never stop. */
static void pass_output(struct keeper *keeper, enum interpreter_pipe which)
{
	int *fd = &keeper->interpreter->pipes[which];
	struct caller *caller = running(keeper);
	autobuf struct buf bytes = { 0 };
	int held = 0;

	if (*fd < 0 || ioctl(*fd, FIONREAD, &held) < 0 || held <= 0 ||
	    read_some(*fd, &bytes, (size_t)held) < 0)
		return;
	if (caller)
		frame_put(&caller->unsent, which == PIPE_STDOUT ? FRAME_STDOUT : FRAME_STDERR,
			  bytes.data, bytes.length);
	else if (keeper->phase == STARTING)
		buf_append(&keeper->last_words, bytes.data,
			   MIN(bytes.length, MAX_LAST_WORDS_BYTES - keeper->last_words.length));
}

static void pass_outputs(struct keeper *keeper)
{
	pass_output(keeper, PIPE_STDOUT);
	pass_output(keeper, PIPE_STDERR);
}

static int stop_interpreter(struct keeper *keeper)
{
	keeper->phase = DOWN;
	keeper->count = 0;
	keeper->interrupted = 0;
	return interpreter_stop(keeper->interpreter);
}

static void fail_start(struct keeper *keeper, const char *what)
{
	const struct buf *words = &keeper->last_words;
	autofree char *text =
		xasprintf("%s %s before it was ready%s%s", keeper->interpreter->program, what,
			  words->length ? ": " : "", words->data ?: "");

	stop_interpreter(keeper);
	turn_away_all(keeper, FRAME_FAILED, text);
	if (!keeper->has_worked)
		close_fd(&keeper->listener);
}

/* Tells whoever is there to hear it, or else the next one who comes. */
static void lose_interpreter(struct keeper *keeper, enum phase phase, const char *what)
{
	autofree char *text = xasprintf("the interpreter %s; " STATE_LOST, what);
	struct caller *caller = running(keeper);

	if (phase == STARTING) {
		fail_start(keeper, what);
		return;
	}
	stop_interpreter(keeper);
	caller_fail(caller, "ContextDied", text);
	if (!caller)
		buf_printf(&keeper->news, "runsbx: before this cell, %s\n", text);
}

static int hear_event(struct keeper *keeper, const struct frame *event)
{
	struct caller *caller = running(keeper);

	if (event->kind == FRAME_READY && keeper->phase == STARTING) {
		keeper->phase = IDLE;
		keeper->has_worked = true;
	} else if (event->kind == FRAME_DONE && keeper->phase == BUSY) {
		keeper->phase = IDLE;
		keeper->interrupted = 0;
		caller_answer(caller, FRAME_DONE, "");
	} else if (event->kind < FRAME_TEXT || event->kind > FRAME_ERROR) {
		return -EBADMSG;
	} else if (caller) {
		frame_put(&caller->unsent, event->kind, event->data, event->size);
	}
	return 0;
}

/* Returns false if there was nothing to read. */
static bool pass_events(struct keeper *keeper)
{
	struct interpreter *interpreter = keeper->interpreter;
	autobuf struct buf bytes = { 0 };
	struct frame event;
	int err = 0;

	if (read_some(interpreter->pipes[PIPE_EVENTS], &bytes, CHUNK_BYTES) < 0)
		return false;
	frames_add(&interpreter->events, bytes.data, bytes.length);
	/* What was printed before these events is in the pipes by now. */
	pass_outputs(keeper);
	while (err == 0) {
		err = frames_next(&interpreter->events, &event);
		if (err == 0) {
			err = hear_event(keeper, &event);
		} else if (err == -EFBIG) {
			autofree char *text = xasprintf(
				"runsbx: a result's %s of %zu bytes is left out; the limit is %u\n",
				frame_name(event.kind), event.size, MAX_FRAME_BYTES);

			caller_tell(running(keeper), FRAME_STDERR, text);
			err = 0;
		}
	}
	if (err == -EBADMSG)
		lose_interpreter(keeper, keeper->phase, "sent something malformed and was ended");
	return true;
}

static void notice_death(struct keeper *keeper)
{
	if (!interpreter_has_ended(keeper->interpreter))
		return;
	/* A pipe holds one chunk, so this is all that it had sent. */
	pass_events(keeper);
	pass_outputs(keeper);

	const enum phase phase = keeper->phase;
	const int status = stop_interpreter(keeper);
	autofree char *what = WIFSIGNALED(status)
				      ? xasprintf("died of signal %d (%s)", WTERMSIG(status),
						  strsignal(WTERMSIG(status)))
				      : xasprintf("exited with status %d", WEXITSTATUS(status));
	if (phase != DOWN)
		lose_interpreter(keeper, phase, what);
}

static void start_interpreter(struct keeper *keeper)
{
	const int err = interpreter_start(keeper->interpreter);

	keeper->phase = STARTING;
	buf_free(&keeper->last_words);
	if (err < 0) {
		buf_printf(&keeper->last_words, "%s", strerror(-err));
		fail_start(keeper, "failed");
	}
}

static void begin_cell(struct keeper *keeper, struct caller *caller)
{
	autofree char *count = xasprintf("%u", ++keeper->count);

	/* What was printed between cells is nobody's. */
	pass_outputs(keeper);
	keeper->phase = BUSY;
	caller->state = CALLER_RUNNING;
	caller_tell(caller, FRAME_COUNT, count);
	if (keeper->news.length)
		caller_tell(caller, FRAME_STDERR, keeper->news.data);
	buf_append(&keeper->interpreter->unsent, caller->cell.data, caller->cell.length);
	buf_free(&keeper->news);
	buf_free(&caller->cell);
}

/* Does what is due. Returns when to look again, or 0 for never. */
static int64_t advance(struct keeper *keeper)
{
	const int64_t now = monotonic_ns();
	struct caller *next = first_in(keeper, CALLER_WAITING);

	if (next && keeper->interrupted && now >= keeper->interrupted + STUBBORN_NS)
		lose_interpreter(keeper, BUSY, "did not heed an interrupt and was ended");
	if (next && keeper->phase == DOWN)
		start_interpreter(keeper);
	while (keeper->phase == IDLE && (next = first_in(keeper, CALLER_WAITING))) {
		if (next->cell.length)
			begin_cell(keeper, next);
		else
			caller_answer(next, FRAME_DONE, "");
	}
	if (!keeper->interrupted)
		return 0;
	if (now >= keeper->next_interrupt) {
		interpreter_interrupt(keeper->interpreter);
		keeper->next_interrupt = now + INTERRUPT_INTERVAL_NS;
	}
	return keeper->next_interrupt;
}

static void interrupt(struct keeper *keeper, struct caller *caller)
{
	if (caller->state == CALLER_RUNNING && !keeper->interrupted)
		keeper->interrupted = keeper->next_interrupt = monotonic_ns();
	else if (caller->state == CALLER_WAITING)
		caller_fail(caller, "Interrupt", "the cell was still waiting for its turn");
}

static void enqueue(struct keeper *keeper, struct caller *caller)
{
	if (count_in(keeper, CALLER_WAITING) >= MAX_WAITING_CELLS) {
		caller_answer(caller, FRAME_BUSY,
			      "too many cells are waiting for this context; let some finish");
		return;
	}
	caller->state = CALLER_WAITING;
	caller->ticket = ++keeper->tickets;
	if (caller->cell.length)
		caller_tell(caller, FRAME_ACCEPTED, "");
}

static void describe(const struct keeper *keeper, struct caller *caller)
{
	caller_tell(caller, FRAME_ID, keeper->id);
	caller_tell(caller, FRAME_LANGUAGE, keeper->interpreter->language->name);
	caller_tell(caller, FRAME_FOLDER, keeper->interpreter->folder);
	caller_tell(caller, FRAME_CONTEXT, "");
}

static void restart(struct keeper *keeper, struct caller *caller)
{
	stop_interpreter(keeper);
	buf_free(&keeper->news);
	caller_fail(running(keeper), "ContextRestarted", "the context was restarted");
	/* Ahead of the cells that wait. */
	buf_free(&caller->cell);
	caller->state = CALLER_WAITING;
}

static void remove_context(struct keeper *keeper, struct caller *caller)
{
	stop_interpreter(keeper);
	close_fd(&keeper->listener);
	caller_fail(running(keeper), "ContextRemoved", "the context was removed");
	turn_away_all(keeper, FRAME_FAILED, "the context was removed");
	caller_answer(caller, FRAME_DONE, "");
}

static int hear_request(struct keeper *keeper, struct caller *caller, const struct frame *frame)
{
	if (frame->kind == FRAME_INTERRUPT) {
		interrupt(keeper, caller);
		return 0;
	}
	if (caller->state != CALLER_ASKING || keeper->listener < 0 ||
	    caller->cell.length > MAX_FRAME_BYTES)
		return -EBADMSG;
	if (frame->kind == FRAME_ENV || frame->kind == FRAME_CODE)
		frame_put(&caller->cell, frame->kind, frame->data, frame->size);
	switch (frame->kind) {
	case FRAME_ENV:
		return 0;
	case FRAME_READY:
		buf_free(&caller->cell);
		describe(keeper, caller);
		/* fall through */
	case FRAME_CODE:
		enqueue(keeper, caller);
		return 0;
	case FRAME_DESCRIBE:
		describe(keeper, caller);
		caller_answer(caller, FRAME_DONE, "");
		return 0;
	case FRAME_RESTART:
		restart(keeper, caller);
		return 0;
	case FRAME_REMOVE:
		remove_context(keeper, caller);
		return 0;
	default:
		return -EBADMSG;
	}
}

static int read_requests(struct keeper *keeper, struct caller *caller)
{
	autobuf struct buf bytes = { 0 };
	int err = (int)read_some(caller->fd, &bytes, CHUNK_BYTES);
	struct frame frame;

	if (err > 0)
		frames_add(&caller->request, bytes.data, bytes.length);
	while (err >= 0 && (err = frames_next(&caller->request, &frame)) == 0)
		err = hear_request(keeper, caller, &frame);
	return err == -EAGAIN ? 0 : err;
}

static void attend_caller(struct keeper *keeper, struct caller *caller, short events)
{
	int err = events & ~POLLOUT ? read_requests(keeper, caller) : 0;

	if (err == 0 && caller->unsent.length)
		err = write_some(caller->fd, &caller->unsent);
	if (err < 0)
		interrupt(keeper, caller);
	if (err < 0 || (caller->state == CALLER_ANSWERED && !caller->unsent.length))
		caller_close(caller);
}

static void attend_interpreter(struct keeper *keeper, const struct pollfd *slots)
{
	struct interpreter *interpreter = keeper->interpreter;

	if (slots[PIPE_CELLS].revents &&
	    write_some(interpreter->pipes[PIPE_CELLS], &interpreter->unsent) < 0)
		buf_free(&interpreter->unsent);
	for (int i = PIPE_STDOUT; i <= PIPE_EVENTS; i++) {
		if (!(slots[i].revents & POLLIN) && slots[i].revents)
			close_fd(&interpreter->pipes[i]);
	}
	if (slots[PIPE_EVENTS].revents & POLLIN)
		pass_events(keeper);
	else if ((slots[PIPE_STDOUT].revents | slots[PIPE_STDERR].revents) & POLLIN)
		pass_outputs(keeper);
}

enum {
	SLOT_LISTENER = INTERPRETER_PIPES,
	SLOT_CALLERS,
	SLOTS = SLOT_CALLERS + MAX_CALLERS
};

static struct pollfd slot_for(bool wanted, int fd, int events)
{
	return (struct pollfd){ .fd = wanted ? fd : -1, .events = (short)events };
}

static void watch(struct keeper *keeper, struct pollfd *slots)
{
	const struct interpreter *interpreter = keeper->interpreter;
	const struct caller *listening = running(keeper);
	const bool has_room = !listening || listening->unsent.length < MAX_BACKLOG_BYTES;

	for (int i = PIPE_STDOUT; i <= PIPE_EVENTS; i++)
		slots[i] = slot_for(has_room, interpreter->pipes[i], POLLIN);
	slots[PIPE_CELLS] =
		slot_for(interpreter->unsent.length, interpreter->pipes[PIPE_CELLS], POLLOUT);
	slots[SLOT_LISTENER] = slot_for(first_in(keeper, CALLER_FREE), keeper->listener, POLLIN);
	for (size_t i = 0; i < MAX_CALLERS; i++) {
		const struct caller *caller = &keeper->callers[i];

		slots[SLOT_CALLERS + i] = slot_for(caller->state != CALLER_FREE, caller->fd,
						   POLLIN | (caller->unsent.length ? POLLOUT : 0));
	}
}

static void wake_up(int signal)
{
}

/* SIGCHLD is let through only during the wait, so that none is missed. */
static void catch_deaths(sigset_t *while_waiting)
{
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child, NULL);
	sigemptyset(while_waiting);
	(void)signal(SIGCHLD, wake_up);
}

void keeper_serve(const char *id, int listener, struct interpreter *interpreter)
{
	struct keeper keeper = { .id = id, .listener = listener, .interpreter = interpreter };
	struct pollfd slots[SLOTS];
	sigset_t while_waiting;

	catch_deaths(&while_waiting);
	while (keeper.listener >= 0 || count_in(&keeper, CALLER_ANSWERED) > 0) {
		const int64_t due = advance(&keeper), left = MAX(due - monotonic_ns(), 0);
		const struct timespec timeout = { left / NS_PER_SEC, left % NS_PER_SEC };

		watch(&keeper, slots);
		if (ppoll(slots, SLOTS, due ? &timeout : NULL, &while_waiting) < 0 &&
		    errno != EINTR)
			break;
		attend_interpreter(&keeper, slots);
		notice_death(&keeper);
		if (slots[SLOT_LISTENER].revents && keeper.listener >= 0)
			caller_accept(first_in(&keeper, CALLER_FREE), keeper.listener);
		for (size_t i = 0; i < MAX_CALLERS; i++) {
			if (keeper.callers[i].state != CALLER_FREE)
				attend_caller(&keeper, &keeper.callers[i],
					      slots[SLOT_CALLERS + i].revents);
		}
	}
	stop_interpreter(&keeper);
}
