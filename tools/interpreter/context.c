#include "tools/interpreter/context.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#define MAX_LAST_WORDS_BYTES 2048
/* An interrupt can come too early, or be caught, so it is repeated. */
#define INTERRUPT_INTERVAL_NS NS_PER_SEC
/* How long an interrupted cell may keep the next one waiting. */
#define STUBBORN_NS (5 * NS_PER_SEC)

#define STATE_LOST "its variables are lost, and a new one takes its place"

struct caller *first_in(struct keeper *keeper, enum caller_state state)
{
	struct caller *first = NULL;

	for (size_t i = 0; i < MAX_CALLERS; i++) {
		struct caller *caller = &keeper->callers[i];

		if (caller->state == state && (!first || caller->ticket < first->ticket))
			first = caller;
	}
	return first;
}

size_t count_in(const struct keeper *keeper, enum caller_state state)
{
	size_t count = 0;

	for (size_t i = 0; i < MAX_CALLERS; i++)
		count += keeper->callers[i].state == state;
	return count;
}

void turn_away_all(struct keeper *keeper, enum frame_kind kind, const char *text)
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

void pass_outputs(struct keeper *keeper)
{
	pass_output(keeper, PIPE_STDOUT);
	pass_output(keeper, PIPE_STDERR);
}

int stop_interpreter(struct keeper *keeper)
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

void pass_events(struct keeper *keeper)
{
	struct interpreter *interpreter = keeper->interpreter;
	autobuf struct buf bytes = { 0 };
	struct frame event;
	int err = 0;

	if (read_some(interpreter->pipes[PIPE_EVENTS], &bytes, CHUNK_BYTES) < 0)
		return;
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
}

void notice_death(struct keeper *keeper)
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

int64_t advance_cells(struct keeper *keeper)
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
