/*
 * The question that --ask-net puts on the terminal.
 *
 * While it shows, the guests' output waits and they get no keys. To say yes is to type a random
 * code, which no guest has seen. So a prompt that a guest paints grants nothing, nor does a key
 * that was meant for something else, nor a reply that a guest has coaxed from the terminal.
 */
#pragma once

#include "tools/runsbx/approvals.h"
#include "tools/runsbx/streams.h"

#define MAX_PROMPTS 64

/* Zeroed, it is silent. */
struct prompt {
	struct terminal *terminal; /* if it can ask there */
	bool gives_notice;         /* else, whether to say where to answer */
	const char *token;

	struct net_request *queue;
	size_t count;

	/* Of the first in the queue, while it shows. */
	bool showing;
	struct terminal_loan loan;
	char code[sizeof("000")], typed[16];
	size_t typed_length;
};

/* Call it before streams_handed_over(). `token` is kept. */
void prompt_init(struct prompt *prompt, const struct streams *streams, const char *token,
		 bool quiet);

/* Takes down what shows, and leaves it silent. */
void prompt_close(struct prompt *prompt);

void prompt_add(struct prompt *prompt, const struct net_request *request);
void prompt_withdraw(struct prompt *prompt, uint32_t number);

/* Does nothing while a question shows, or while runsbx is in the background. */
void prompt_show_next(struct prompt *prompt);

/* What to poll for prompt_read(), or -1. */
int prompt_fd(const struct prompt *prompt);

/* Returns true once it has a whole answer. */
bool prompt_read(struct prompt *prompt, uint32_t *number, enum net_answer *answer);
