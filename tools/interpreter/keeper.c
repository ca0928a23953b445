#include "tools/interpreter/keeper.h"

#include <poll.h>
#include <signal.h>

#include "tools/interpreter/context.h"

/* While this much waits for a slow caller, the cell's writes wait too. */
#define MAX_BACKLOG_BYTES (4 * CHUNK_BYTES)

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
		const int64_t due = advance_cells(&keeper), left = MAX(due - monotonic_ns(), 0);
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
