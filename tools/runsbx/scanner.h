/* What env files and policies share: lines of NAME = VALUE, with quotes, comments and `export`. */
#pragma once

#include "platform/buf.h"

/* Start one with `next` at text that textfile_read() took from `path`, and `line` at 0. */
struct scanner {
	const char *path, *next;
	unsigned line;
	struct buf *why;
	/* Between double quotes, \xNN is a byte. */
	bool hex_escapes;
};

/* Moves to the name on the next line that has more than a comment. False at the end. */
bool scanner_next_entry(struct scanner *scanner);

/* Adds the bare or quoted value that follows. Only a comment can be left on its last line. */
int scanner_read_value(struct scanner *scanner, struct buf *value);

/* Puts "PATH:LINE: CAUSE" in `why`, and returns -EINVAL. */
int scanner_mistake(const struct scanner *scanner, unsigned line, const char *cause);

const char *after_blanks(const char *text);

/* Whether only blanks and a comment remain on the line. */
bool is_rest_empty(const char *text);

/* A name is a letter or _, then letters, digits, _, . and -. 0 if `text` starts with none. */
size_t name_length(const char *text);
