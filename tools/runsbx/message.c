#include "tools/runsbx/message.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "sentry/control.h"

int explain(struct buf *why, int err, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	if (length >= 0) {
		buf_append(why, text, (size_t)length);
		free(text);
	}
	return err;
}

int write_waiting(int fd, const struct buf *text)
{
	for (size_t done = 0; done < text->length;) {
		ssize_t written = check_long(write(fd, text->data + done, text->length - done));

		if (written >= 0)
			done += (size_t)written;
		else if (written == -EAGAIN)
			(void)poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (written != -EINTR)
			return (int)written;
	}
	return 0;
}

void complain(const char *message)
{
	autobuf struct buf line = { 0 };

	buf_printf(&line, "runsbx: ");
	append_escaped(&line, message);
	buf_printf(&line, "\n");
	(void)write_waiting(STDERR_FILENO, &line);
}

bool is_harmless_character(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} refused[] = {
		{ 0x00, 0x1f },     /* C0 controls */
		{ 0x7f, 0x9f },     /* DEL and C1 controls */
		{ 0x200e, 0x200f }, /* direction marks */
		{ 0x2028, 0x202e }, /* line separators and direction overrides */
		{ 0x2066, 0x2069 }, /* direction isolates */
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		if (code >= refused[i].first && code <= refused[i].last)
			return false;
	}
	return true;
}

size_t utf8_decode(const char *text, size_t size, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	*code &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if (i >= size || (bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}

	const bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
	return *code >= least[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* The length of the character at `text` if it may be shown as it is, else 0. */
static size_t printable_length(const char *text)
{
	uint32_t code;
	/* The NUL ends a character that is cut short. */
	const size_t length = utf8_decode(text, SIZE_MAX, &code);

	return is_harmless_character(code) ? length : 0;
}

/* As append_escaped(), with a backslash before each character of `special`. */
static void escape(struct buf *out, const char *text, const char *special)
{
	while (*text) {
		size_t length = printable_length(text);

		if (strchr(special, *text))
			buf_printf(out, "\\%c", *text);
		else if (length > 0)
			buf_append(out, text, length);
		else if (*text == '\n')
			buf_printf(out, "\\n");
		else if (*text == '\t')
			buf_printf(out, "\\t");
		else
			buf_printf(out, "\\x%02x", (unsigned char)*text);
		text += MAX(length, 1);
	}
}

void append_escaped(struct buf *out, const char *text)
{
	escape(out, text, "");
}

static bool is_printable(const char *text)
{
	while (printable_length(text) > 0)
		text += printable_length(text);
	return !*text;
}

void append_shell_word(struct buf *out, const char *word)
{
	static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				    "0123456789%+,-./:=@_";

	if (word[0] && !word[strspn(word, plain)]) {
		buf_printf(out, "%s", word);
	} else if (is_printable(word)) {
		buf_printf(out, "'");
		for (; *word; word++) {
			if (*word == '\'')
				buf_printf(out, "'\\''");
			else
				buf_append(out, word, 1);
		}
		buf_printf(out, "'");
	} else {
		buf_printf(out, "$'");
		escape(out, word, "\\'");
		buf_printf(out, "'");
	}
}

void append_json_string(struct buf *out, const char *text)
{
	autobuf struct buf printable = { 0 };

	if (!text) {
		buf_printf(out, "null");
		return;
	}
	append_escaped(&printable, text);
	buf_printf(out, "\"");
	escape(out, printable.data ? printable.data : "", "\"\\");
	buf_printf(out, "\"");
}

int print_result(const char *text, int status)
{
	int err = write_all(STDOUT_FILENO, text, strlen(text));

	if (err == 0)
		return status;

	autofree char *message =
		xasprintf("cannot write standard output: %s; send it elsewhere", strerror(-err));
	complain(message);
	return EXIT_RUNSBX_FAILED;
}
