#include "tools/runsbx/prompt.h"

#include <ctype.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "tools/runsbx/message.h"

/*
 * Undoes whatever a guest may have done to hide what follows: an open control string, printer mode,
 * VT52 mode, held updates, other character sets, margins, and lines that do not wrap. The margins
 * go between a save and a restore of the cursor, which resetting them would move.
 */
#define MAKE_LEGIBLE                                             \
	"\x18\x1b\\\x1b[4i\x1b<\x1b[?2026l\x0f\x1b(B\x1b[0m\x1b" \
	"7\x1b[r\x1b[?69l\x1b"                                   \
	"8\x1b[?7h\x1b[4l\x1b[?25h\r\n\x1b[J"

/* Direct colours, which no change of the palette reaches. */
#define BLACK_ON_YELLOW "\x1b[30;43m\x1b[38;2;0;0;0m\x1b[48;2;255;215;0m"
#define PLAIN "\x1b[0m"

/* What a guest writes to a pipe or a socket may reach the terminal by way of another program. */
static bool has_other_ways_out(const struct streams *streams)
{
	struct stat stat;

	for (uint32_t i = 0; i < streams->count; i++) {
		const int number = streams->numbers[i];

		if (number != STDIN_FILENO && fstat(number, &stat) == 0 &&
		    (S_ISFIFO(stat.st_mode) || S_ISSOCK(stat.st_mode)))
			return true;
	}
	return false;
}

void prompt_init(struct prompt *prompt, const struct streams *streams, const char *token,
		 bool quiet)
{
	const bool can_ask = streams->terminal && terminal_has_keyboard(streams->terminal) &&
			     !has_other_ways_out(streams);

	*prompt = (struct prompt){
		.terminal = can_ask ? streams->terminal : NULL,
		.gives_notice = !can_ask && !quiet && isatty(STDERR_FILENO),
		.token = token,
		.queue = xcalloc(MAX_PROMPTS, sizeof(*prompt->queue)),
	};
}

static void take_down(struct prompt *prompt, const char *last_word)
{
	autobuf struct buf text = { 0 };

	if (!prompt->showing)
		return;
	buf_printf(&text, "%s\r\n", last_word);
	prompt->showing = false;
	/* First, so that no key is dropped that was typed after the last word appeared. */
	terminal_take_back(prompt->terminal);
	(void)write_waiting(prompt->loan.screen, &text);
}

void prompt_close(struct prompt *prompt)
{
	take_down(prompt, "");
	free(prompt->queue);
	*prompt = (struct prompt){ 0 };
}

static void give_notice(const struct net_request *request)
{
	struct pollfd slot = { .fd = STDERR_FILENO, .events = POLLOUT };
	autobuf struct buf line = { 0 };

	approvals_describe(&request->to, &line);
	buf_printf(&line, " waits for an answer; see runsbx approvals, in another terminal");
	if (poll(&slot, 1, 0) > 0)
		complain(line.data);
}

void prompt_add(struct prompt *prompt, const struct net_request *request)
{
	if (prompt->gives_notice)
		give_notice(request);
	if (!prompt->terminal || prompt->count == MAX_PROMPTS)
		return;
	prompt->queue[prompt->count] = *request;
	prompt->queue[prompt->count++].sandbox = "";
}

static void dequeue(struct prompt *prompt, size_t place)
{
	prompt->count--;
	memmove(prompt->queue + place, prompt->queue + place + 1,
		(prompt->count - place) * sizeof(*prompt->queue));
}

void prompt_withdraw(struct prompt *prompt, uint32_t number)
{
	for (size_t i = 0; i < prompt->count; i++) {
		if (prompt->queue[i].number != number)
			continue;
		if (i == 0)
			take_down(prompt, "(answered elsewhere, or too late)");
		dequeue(prompt, i);
		return;
	}
}

static void put_question(struct prompt *prompt)
{
	const struct net_request *request = prompt->queue;
	autobuf struct buf text = { 0 };

	buf_printf(&text, MAKE_LEGIBLE BLACK_ON_YELLOW "runsbx: the sandbox asks to connect to ");
	approvals_describe(&request->to, &text);
	buf_printf(&text,
		   " (request %s-%u)" PLAIN "\r\n" BLACK_ON_YELLOW
		   "Type %s to allow it once, %sa always; Enter refuses, n for good:" PLAIN " ",
		   prompt->token, request->number, prompt->code, prompt->code);
	prompt->typed_length = 0;
	(void)write_waiting(prompt->loan.screen, &text);
}

void prompt_show_next(struct prompt *prompt)
{
	uint32_t number;

	if (prompt->showing || prompt->count == 0 || getrandom(&number, sizeof(number), 0) < 0 ||
	    terminal_lend(prompt->terminal, &prompt->loan) < 0)
		return;
	format_into(prompt->code, sizeof(prompt->code), "%u", 100 + number % 900);
	prompt->showing = true;
	put_question(prompt);
}

int prompt_fd(const struct prompt *prompt)
{
	return prompt->showing && terminal_can_read(prompt->terminal) ? prompt->loan.keyboard : -1;
}

static enum net_answer interpret(const struct prompt *prompt)
{
	const char *rest = skip_prefix(prompt->typed, prompt->code);

	if (rest && (!rest[0] || streq(rest, "a")))
		return rest[0] ? ANSWER_ALLOW_ALWAYS : ANSWER_ALLOW;
	return streq(prompt->typed, "n") ? ANSWER_DENY_ALWAYS : ANSWER_DENY;
}

bool prompt_read(struct prompt *prompt, uint32_t *number, enum net_answer *answer)
{
	static const char *const last_words[] = {
		[ANSWER_DENY] = "refused",
		[ANSWER_DENY_ALWAYS] = "refused for the sandbox's life",
		[ANSWER_ALLOW] = "allowed once",
		[ANSWER_ALLOW_ALWAYS] = "allowed for the sandbox's life",
	};
	char key = '\n';

	if (prompt_fd(prompt) < 0)
		return false;
	/* The end of input, and a hang-up, count as Enter. */
	if (read(prompt->loan.keyboard, &key, 1) < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (key != '\n' && key != '\r') {
		if (key != ' ' && prompt->typed_length + 1 < sizeof(prompt->typed))
			prompt->typed[prompt->typed_length++] = (char)tolower((uint8_t)key);
		return false;
	}
	prompt->typed[prompt->typed_length] = '\0';
	*number = prompt->queue[0].number;
	*answer = interpret(prompt);
	take_down(prompt, last_words[*answer]);
	dequeue(prompt, 0);
	return true;
}
