/*
 * Relays the caller's terminal through a private pty, so that no guest can push input into it,
 * change its modes or keep it.
 *
 * The terminal is raw, and every key goes to the pty, while runsbx is in the foreground and either
 *  - the command has the terminal to itself: it is both its input and its output; or
 *  - a guest has turned off echo or line editing on the pty, as a password prompt or a pager does.
 * Otherwise it belongs as much to the rest of the pipeline, and its modes are left alone. If it is
 * the command's input, whole lines are then relayed, unless a neighbour has changed those modes.
 */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/pty.h"
#include "tools/runsbx/pump.h"

#define TERMINAL_SLOTS (2 * PUMP_SLOTS)

struct terminal_use {
	/* Descriptors of the caller's terminal that can be read, and written, or -1. */
	int keyboard, screen;
	bool is_stdin, is_stdout;
	struct allowance *allowance; /* for what is shown; it outlives the terminal */
};

struct terminal;

int terminal_open(const struct terminal_use *use, struct terminal **opened);

/* Gives the terminal back as it was found, and frees the rest. */
void terminal_close(struct terminal *terminal);

/* What guests get. The terminal keeps it. */
int terminal_guest_fd(const struct terminal *terminal);

/* Takes the terminal as far as is due: at the start, and whenever runsbx has been continued. */
void terminal_resume(struct terminal *terminal);

/* Gives it back until the next terminal_resume(). */
void terminal_suspend(struct terminal *terminal);

void terminal_resize(const struct terminal *terminal);

/* Fills the slots, and returns how many nanoseconds may pass until terminal_step(), or -1. */
int64_t terminal_watch(const struct terminal *terminal, struct pollfd slots[TERMINAL_SLOTS]);
void terminal_step(struct terminal *terminal, const struct pollfd slots[TERMINAL_SLOTS]);

/* With every guest gone: reads no more keys, shows what it can, and says whether more remains. */
bool terminal_drain(struct terminal *terminal);

/* Whether Ctrl-C went to the pty, and so not to the other processes of the caller's job. */
bool terminal_took_interrupt(const struct terminal *terminal);

/* Whether there are keys to read at all, and whether runsbx is in the foreground to read them. */
bool terminal_has_keyboard(const struct terminal *terminal);
bool terminal_can_read(const struct terminal *terminal);

struct terminal_loan {
	int keyboard, screen;
};

/*
 * Lets runsbx talk to the user itself: until terminal_take_back(), nothing is relayed either way,
 * and the terminal has its own modes. What has been typed so far is dropped. -EAGAIN unless
 * terminal_can_read().
 */
int terminal_lend(struct terminal *terminal, struct terminal_loan *loan);
void terminal_take_back(struct terminal *terminal);
