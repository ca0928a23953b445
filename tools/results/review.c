#include "tools/results/review.h"

#include <ctype.h>
#include <fcntl.h>
#include <paths.h>
#include <termios.h>

#include "tools/results/apply.h"
#include "tools/results/show.h"
#include "tools/results/survey.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

/*
 * The command has had the terminal. This ends a control string that it left open, and undoes hidden
 * text, another character set and lines that do not wrap.
 */
#define RESET_TERMINAL "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h"

/* Of a longer list, only what is flagged follows the first lines. */
#define MAX_PLAIN_LINES 40

struct review {
	struct result_set *set;
	int terminal;
};

static void say(const struct review *review, struct buf *text)
{
	(void)write_waiting(review->terminal, text);
	buf_free(text);
}

static void say_escaped(const struct review *review, const char *message)
{
	autobuf struct buf line = { 0 };

	append_escaped(&line, message);
	buf_printf(&line, "\n");
	say(review, &line);
}

/* The first letter of the answer, if that is one of `words`; '?' if not; 0 at the end of input. */
static char ask(const struct review *review, struct buf *question, const char *const *words)
{
	char line[64];
	size_t length = 0;
	char c = 0;

	/* A command can make a terminal type, by asking it a question. */
	tcflush(review->terminal, TCIFLUSH);
	say(review, question);
	while (c != '\n' && c != '\r') {
		if (read(review->terminal, &c, 1) != 1)
			return 0;
		if (!isspace((unsigned char)c) && length < sizeof(line) - 1)
			line[length++] = (char)tolower((unsigned char)c);
	}
	line[length] = '\0';
	for (; length > 0 && *words; words++) {
		if (skip_prefix(*words, line))
			return line[0];
	}
	return '?';
}

static bool is_open(const struct result *result)
{
	return result->kind && !result->settled &&
	       (!result->mode || S_ISREG(result->mode) || S_ISLNK(result->mode) ||
		S_ISDIR(result->mode));
}

static size_t choose_all(struct result_set *set)
{
	size_t count = 0;

	for (size_t i = 0; i < set->count; i++) {
		set->items[i]->chosen = is_open(set->items[i]);
		count += set->items[i]->chosen;
	}
	return count;
}

static void show_summary(const struct review *review)
{
	const struct result_set *set = review->set;
	autobuf struct buf text = { 0 };
	size_t lines = 0, unlisted = 0;

	buf_printf(&text, RESET_TERMINAL "Changes under ");
	append_escaped(&text, set->request->folder);
	buf_printf(&text, ":\n");
	for (size_t i = 0; i < set->count; i++) {
		const struct result *result = set->items[i];

		if (!result->chosen)
			continue;
		if (lines++ >= MAX_PLAIN_LINES && !result->conflict && !result_risk(result)) {
			unlisted++;
			continue;
		}
		show_result(&text, result, set->request->folder, true);
		buf_printf(&text, "\n");
	}
	if (unlisted > 0)
		buf_printf(&text, "... and %zu more, none of them flagged\n", unlisted);
	say(review, &text);
}

/* The answer for a folder that comes or goes holds for all in it. False at the end of input. */
static bool choose_each(const struct review *review)
{
	static const char *const words[] = { "yes", "no", NULL };
	const struct result *folder = NULL;

	for (size_t i = 0; i < review->set->count; i++) {
		struct result *result = review->set->items[i];
		const bool whole = S_ISDIR(result->mode) != S_ISDIR(result->host.st_mode);
		char answer = '?';

		if (!result->chosen)
			continue;
		if (folder && path_is_within(result->path, folder->path)) {
			result->chosen = folder->chosen;
			continue;
		}
		while (answer == '?') {
			autobuf struct buf question = { 0 };

			show_result(&question, result, review->set->request->folder, true);
			buf_printf(&question, "%s? [y]es, [n]o: ", whole ? " and all in it" : "");
			answer = ask(review, &question, words);
		}
		if (!answer)
			return false;
		result->chosen = answer == 'y';
		folder = whole ? result : NULL;
	}
	return true;
}

/* Returns whether the review is over. After a failure it is not, so that nothing is lost. */
static bool act(const struct review *review, char answer)
{
	autobuf struct buf message = { 0 };
	autobuf struct buf folder = { 0 };
	bool begun;
	int err = 0;

	if (answer == 'c' && !choose_each(review))
		return true;
	if (answer == 'y' || answer == 'c') {
		err = apply_set(review->set, &begun, &message);
		if (err < 0)
			buf_printf(&message, ", so %s was applied",
				   begun ? "only part" : "nothing");
	} else if (answer == 's') {
		err = apply_aside(review->set, &folder);
		buf_printf(&message, err < 0 ? "cannot save them: %s" : "The files are in %s",
			   err < 0 ? strerror(-err) : folder.data);
	} else if (answer == 'l') {
		err = show_list(review->set, review->terminal, true, review->set->request->folder,
				&message);
	} else if (answer == 'd') {
		err = show_patch(review->set, review->terminal, &message);
	}
	if (message.length)
		say_escaped(review, message.data);
	return err == 0 && !strchr("ld?", answer);
}

int review_set(struct result_set *set, struct buf *why)
{
	static const char *const words[] = { "yes", "no", "diff", "list", "choose", "save", NULL };
	autoclose int terminal = check(open(_PATH_TTY, O_RDWR | O_NOCTTY | O_CLOEXEC));
	const struct review review = { set, terminal };
	const size_t count = choose_all(set);

	if (terminal < 0)
		return explain(why, terminal, "--review has lost its terminal: %s",
			       strerror(-terminal));
	if (count == 0) {
		say_escaped(&review, "No changes under the working folder.");
		return 0;
	}
	show_summary(&review);
	for (char answer = '?'; answer && !act(&review, answer);) {
		autobuf struct buf question = { 0 };

		choose_all(set);
		buf_printf(
			&question,
			"Apply %zu change%s? [y]es, [n]o, [d]iff, [l]ist, [c]hoose, [s]ave aside: ",
			count, count == 1 ? "" : "s");
		answer = ask(&review, &question, words);
	}
	return 0;
}
