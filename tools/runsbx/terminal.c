#include "tools/runsbx/terminal.h"

#include <fcntl.h>
#include <signal.h>

/* Nothing announces a change of modes, or that a running job was moved to the foreground. */
#define RECHECK_NS (100 * NS_PER_MS)

/* The most that a terminal holds of a line. */
#define LINE_MAX_BYTES 4096

#define COOKED (ICANON | ECHO)

enum keyboard_state {
	KEYBOARD_LEFT,  /* not read */
	KEYBOARD_LINES, /* read, in the modes that it has */
	KEYBOARD_RAW,   /* read, and `saved` is to be put back */
};

struct terminal {
	struct pty pty;
	struct pump keys, output;
	struct allowance *allowance;
	int fd;         /* the caller's terminal, for its modes and size */
	int own_screen; /* opened here if no stream can be written, else -1 */
	bool is_stdin, exclusive;
	/* The flags of COOKED that the terminal has while no program has changed them. */
	tcflag_t resting;

	enum keyboard_state state;
	struct termios saved;
	/* Input that the terminal has echoed, and the pty is about to echo again. */
	struct buf echoed;
	size_t echo_seen;
	bool draining, took_interrupt, lent;
};

static bool is_controlling(int fd)
{
	return tcgetsid(fd) == getsid(0);
}

/* Job control applies to the controlling terminal only. */
static bool in_foreground(const struct terminal *terminal)
{
	return tcgetpgrp(terminal->fd) == getpgrp() || !is_controlling(terminal->fd);
}

static bool is_hung_up(const struct terminal *terminal)
{
	return terminal->pty.master < 0;
}

/* The modes of a shell's line editor or of a neighbour's pager are not the command's to inherit. */
static void inherit_modes(struct terminal *terminal)
{
	struct termios mode;

	terminal->resting = COOKED;
	if (!in_foreground(terminal) || tcgetattr(terminal->fd, &mode) < 0)
		return;
	if (terminal->exclusive || (mode.c_lflag & ICANON)) {
		terminal->resting = mode.c_lflag & COOKED;
		(void)tcsetattr(terminal->pty.slave, TCSANOW, &mode);
	}
}

int terminal_open(const struct terminal_use *use, struct terminal **opened)
{
	const int fd = use->keyboard >= 0 ? use->keyboard : use->screen;
	const bool controlling = is_controlling(fd);
	autoclose int own_screen = -1;
	struct pty pty;

	if (use->screen < 0) {
		own_screen = check(open(controlling ? "/dev/tty" : "/dev/null",
					O_WRONLY | O_NOCTTY | O_CLOEXEC));
		if (own_screen < 0)
			return own_screen;
	}

	int err = pty_open(&pty);
	if (err < 0)
		return err;

	const struct port master = { pty.master, PORT_PROMPT };
	const struct port keyboard = { use->keyboard, PORT_BLOCKING };
	const struct port screen = { use->screen < 0 ? own_screen : use->screen, PORT_BLOCKING };
	struct terminal *terminal = xcalloc(1, sizeof(*terminal));

	terminal->pty = pty;
	terminal->keys = pump_between(keyboard, master, STDIN_FILENO);
	terminal->output = pump_between(master, screen, STDOUT_FILENO);
	terminal->allowance = use->allowance;
	terminal->fd = fd;
	terminal->own_screen = take_fd(&own_screen);
	terminal->is_stdin = use->is_stdin;
	terminal->exclusive = use->is_stdin && (use->is_stdout || !controlling);
	inherit_modes(terminal);
	*opened = terminal;
	return 0;
}

void terminal_close(struct terminal *terminal)
{
	terminal_suspend(terminal);
	pty_close(&terminal->pty);
	close_fd(&terminal->own_screen);
	pump_free(&terminal->keys);
	pump_free(&terminal->output);
	buf_free(&terminal->echoed);
	free(terminal);
}

int terminal_guest_fd(const struct terminal *terminal)
{
	return terminal->pty.slave;
}

bool terminal_took_interrupt(const struct terminal *terminal)
{
	return terminal->took_interrupt;
}

void terminal_resize(const struct terminal *terminal)
{
	pty_copy_size(&terminal->pty, terminal->fd);
}

void terminal_suspend(struct terminal *terminal)
{
	/* Whoever took the foreground away has set modes of their own. */
	if (terminal->state == KEYBOARD_RAW && in_foreground(terminal))
		(void)tcsetattr(terminal->fd, TCSANOW, &terminal->saved);
	terminal->state = KEYBOARD_LEFT;
}

static void hang_up(struct terminal *terminal)
{
	terminal_suspend(terminal);
	pty_close(&terminal->pty);
}

static bool has_input(int fd)
{
	struct pollfd slot = { .fd = fd, .events = POLLIN };

	return poll(&slot, 1, 0) > 0 && slot.revents == POLLIN;
}

/*
 * Takes what was typed while the terminal had `mode`, and so has been edited and echoed there.
 * `by_line` says that it still has, so that a read which ends without a newline means Ctrl-D.
 */
static void take_typed(struct terminal *terminal, const struct termios *mode, bool by_line)
{
	struct pump *keys = &terminal->keys;
	struct termios guest;

	if (tcgetattr(terminal->pty.master, &guest) < 0)
		return;
	while ((pump_is_empty(keys) || keys->end + LINE_MAX_BYTES < PUMP_CAPACITY) &&
	       has_input(keys->from.fd)) {
		ssize_t got = pump_fill(keys, LINE_MAX_BYTES);

		if (got < 0 || (got == 0 && !by_line))
			return;
		if (mode->c_lflag & guest.c_lflag & ECHO && terminal->echoed.length < PUMP_CAPACITY)
			buf_append(&terminal->echoed, keys->data + keys->end - got, (size_t)got);
		if (by_line && (got == 0 || keys->data[keys->end - 1] != '\n'))
			keys->data[keys->end++] = (char)guest.c_cc[VEOF];
	}
}

static int set_raw(const struct terminal *terminal)
{
	struct termios raw = terminal->saved;

	cfmakeraw(&raw);
	raw.c_cflag = terminal->saved.c_cflag;
	/* The rest of a pipeline still writes plain newlines. */
	if (!terminal->exclusive)
		raw.c_oflag = terminal->saved.c_oflag;
	return check(tcsetattr(terminal->fd, TCSANOW, &raw));
}

static void enter_raw(struct terminal *terminal, const struct termios *mode)
{
	terminal->saved = *mode;
	/* The switch would turn a waiting Ctrl-D into a NUL. */
	if (mode->c_lflag & ICANON)
		take_typed(terminal, mode, true);
	if (set_raw(terminal) < 0)
		return;
	terminal->state = KEYBOARD_RAW;
	take_typed(terminal, mode, false);
}

static bool is_resting(const struct terminal *terminal, const struct termios *mode)
{
	return (mode->c_lflag & terminal->resting) == terminal->resting;
}

static bool wants_raw(const struct terminal *terminal)
{
	struct termios guest;

	return terminal->exclusive ||
	       (tcgetattr(terminal->pty.master, &guest) == 0 && !is_resting(terminal, &guest));
}

/* Applies the rule that terminal.h states. Leaves the terminal's modes in `mode` unless raw. */
static void update_state(struct terminal *terminal, struct termios *mode)
{
	const bool available = terminal->keys.from.fd >= 0 && in_foreground(terminal);
	const bool raw = available && wants_raw(terminal);

	if (raw && terminal->state == KEYBOARD_RAW)
		return;
	terminal_suspend(terminal);
	if (!available || tcgetattr(terminal->fd, mode) < 0)
		return;
	if (!terminal->exclusive && !is_resting(terminal, mode))
		return;
	if (raw)
		enter_raw(terminal, mode);
	else if (terminal->is_stdin)
		terminal->state = KEYBOARD_LINES;
}

void terminal_resume(struct terminal *terminal)
{
	struct termios mode;

	if (is_hung_up(terminal) || terminal->lent)
		return;
	terminal_resize(terminal);
	/* After a SIGSTOP, which gives no notice, the shell has put back its own modes. */
	if (terminal->state == KEYBOARD_RAW && in_foreground(terminal))
		(void)set_raw(terminal);
	if (!terminal->draining)
		update_state(terminal, &mode);
	(void)pump_flush(&terminal->keys);
}

static int take_raw_keys(struct terminal *terminal)
{
	const struct pty *pty = &terminal->pty;
	struct pump *keys = &terminal->keys;
	ssize_t got = pump_fill(keys, PUMP_CAPACITY);

	if (got <= 0)
		return got == -EAGAIN ? 0 : -EIO;

	const char *typed = keys->data + keys->end - got;
	if (pty_has_signal_key(pty, VINTR, typed, (size_t)got))
		terminal->took_interrupt = is_controlling(terminal->fd);
	/* Signal the caller's job, as its terminal would have were it not raw. */
	if (pty_has_signal_key(pty, VSUSP, typed, (size_t)got) && pty_drops_suspend(pty) &&
	    is_controlling(terminal->fd))
		kill(0, SIGTSTP);
	return 0;
}

static int relay_keys(struct terminal *terminal, short events)
{
	struct termios mode = { 0 };
	const enum keyboard_state polled = terminal->state;
	int err = 0;

	if (events & (POLLHUP | POLLERR))
		return -EIO;
	update_state(terminal, &mode);
	if (events && terminal->state == KEYBOARD_LINES)
		take_typed(terminal, &mode, true);
	else if (events && terminal->state == KEYBOARD_RAW && polled == KEYBOARD_RAW)
		err = take_raw_keys(terminal);
	return err < 0 ? err : pump_flush(&terminal->keys);
}

/* Skips the pty's echo of what take_typed() took, for as long as the output matches it. */
static void drop_second_echo(struct terminal *terminal)
{
	struct pump *output = &terminal->output;
	struct buf *echoed = &terminal->echoed;

	for (; terminal->echo_seen < echoed->length; output->start++) {
		char expected = echoed->data[terminal->echo_seen];

		if (pump_is_empty(output))
			return;
		if (output->data[output->start] == expected)
			terminal->echo_seen++;
		else if (output->data[output->start] != '\r' || expected != '\n')
			break;
	}
	buf_truncate(echoed, 0);
	terminal->echo_seen = 0;
}

/* The pty has put a CR before each newline, and a terminal that is not raw would add another. */
static void drop_second_return(struct terminal *terminal)
{
	struct pump *output = &terminal->output;
	struct termios mode;
	size_t kept = output->start;

	if (tcgetattr(terminal->fd, &mode) < 0 || !(mode.c_oflag & OPOST) ||
	    !(mode.c_oflag & ONLCR))
		return;
	for (size_t i = output->start; i < output->end; i++) {
		if (output->data[i] != '\r' || i + 1 == output->end || output->data[i + 1] != '\n')
			output->data[kept++] = output->data[i];
	}
	output->end = kept;
}

/* Returns -EAGAIN if the pty has nothing to show. */
static int relay_output(struct terminal *terminal)
{
	if (pump_is_empty(&terminal->output)) {
		ssize_t got = pump_fill(&terminal->output, PUMP_CAPACITY);

		if (got <= 0)
			return got == -EAGAIN ? -EAGAIN : -EIO;
		drop_second_echo(terminal);
		drop_second_return(terminal);
		pump_charge(&terminal->output, terminal->allowance);
	}
	return pump_flush(&terminal->output);
}

int64_t terminal_watch(const struct terminal *terminal, struct pollfd slots[TERMINAL_SLOTS])
{
	struct pollfd *keys = slots, *output = slots + PUMP_SLOTS;

	if (is_hung_up(terminal))
		return -1;
	if (terminal->lent)
		return RECHECK_NS;
	pump_watch(&terminal->output, output);
	if (terminal->draining)
		return -1;
	pump_watch(&terminal->keys, keys);
	if (terminal->state == KEYBOARD_LEFT)
		keys[PUMP_FROM].fd = -1;
	if (terminal->keys.from.fd < 0 || (terminal->exclusive && terminal->state == KEYBOARD_RAW))
		return -1;
	return RECHECK_NS;
}

void terminal_step(struct terminal *terminal, const struct pollfd slots[TERMINAL_SLOTS])
{
	const struct pollfd *keys = slots, *output = slots + PUMP_SLOTS;
	int err = 0;

	if (is_hung_up(terminal) || terminal->lent)
		return;
	/* Keys first: echo must be off by the time that a password prompt shows. */
	if (output[PUMP_TO].revents & (POLLHUP | POLLERR))
		err = -EIO;
	else if (!terminal->draining)
		err = relay_keys(terminal, keys[PUMP_FROM].revents);
	if (err == 0 && (output[PUMP_FROM].revents || output[PUMP_TO].revents))
		err = relay_output(terminal);
	if (err < 0 && err != -EAGAIN)
		hang_up(terminal);
}

bool terminal_drain(struct terminal *terminal)
{
	terminal->draining = true;
	while (!is_hung_up(terminal) && pump_is_empty(&terminal->output)) {
		if (relay_output(terminal) < 0)
			hang_up(terminal);
	}
	return !is_hung_up(terminal);
}

bool terminal_has_keyboard(const struct terminal *terminal)
{
	return terminal->keys.from.fd >= 0;
}

bool terminal_can_read(const struct terminal *terminal)
{
	return terminal_has_keyboard(terminal) && !is_hung_up(terminal) && in_foreground(terminal);
}

int terminal_lend(struct terminal *terminal, struct terminal_loan *loan)
{
	if (!terminal_can_read(terminal) || terminal->draining)
		return -EAGAIN;
	terminal_suspend(terminal);
	terminal->lent = true;
	*loan = (struct terminal_loan){ terminal->keys.from.fd, terminal->output.to.fd };
	(void)tcflush(loan->keyboard, TCIFLUSH);
	return 0;
}

void terminal_take_back(struct terminal *terminal)
{
	/* Half an answer is not for the guests. */
	if (terminal_can_read(terminal))
		(void)tcflush(terminal->keys.from.fd, TCIFLUSH);
	terminal->lent = false;
	terminal_resume(terminal);
}
