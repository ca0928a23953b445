/*
 * What runsbx says in its own name.
 *
 * A function that can fail for a reason that the user must hear takes a `struct buf *why`, and
 * puts the cause and the remedy there. Only the verb prints it, so that a run says one line.
 */
#pragma once

#include "platform/buf.h"

/* Adds text to `why`, and returns `err`. */
int explain(struct buf *why, int err, const char *format, ...) PRINTF_LIKE(3);

/* Writes all of `text`, also where the caller has left `fd` non-blocking. */
int write_waiting(int fd, const struct buf *text);

/* Writes "runsbx: MESSAGE" to standard error as one line, escaped. */
void complain(const char *message);

/* Returns the length of the character that starts `size` bytes, or 0 if they are not UTF-8. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code);

/* Whether it neither steers a terminal nor reorders text. */
bool is_harmless_character(uint32_t code);

/*
 * Adds `text` as valid UTF-8 that cannot steer a terminal: control characters, marks that reorder
 * text and stray bytes become \n, \t or \xNN.
 */
void append_escaped(struct buf *out, const char *text);

/* Adds `word` so that a shell reads it back as one word. */
void append_shell_word(struct buf *out, const char *word);

/* Adds `text`, escaped as by append_escaped(), as a JSON string; or null for NULL. */
void append_json_string(struct buf *out, const char *text);

/* Writes `text` to standard output. Returns `status`, or complains and returns 125. */
int print_result(const char *text, int status);
