#include "tools/archive/note.h"

#include <ctype.h>
#include <inttypes.h>

#define TAR_TYPE_OFFSET 156

static void format_time(struct buf *text, const char *key, struct timespec time)
{
	buf_printf(text, " %s=%jd:%ld", key, (intmax_t)time.tv_sec, time.tv_nsec);
}

void note_format(struct buf *text, const struct change *change)
{
	const struct change_base *base = &change->base;

	buf_printf(text, " %d%s", LAYER_VERSION, change->passage ? " passage" : "");
	if (change->passage)
		return;
	if (base->kind == BASE_ABSENT || base->kind == BASE_COVERED)
		buf_printf(text, " %s", base->kind == BASE_ABSENT ? "absent" : "covered");
	if (base->kind != BASE_PRESENT)
		return;
	buf_printf(text, " mode=%o size=%" PRIu64, base->mode, base->size);
	format_time(text, "mtime", base->mtime);
	format_time(text, "ctime", base->ctime);
	format_time(text, "seen", base->seen);
	buf_printf(text, "%s", base->veiled ? " veiled" : "");
}

/* Reads a number that `last` follows. Returns what is after that, or NULL. */
static const char *parse_number(const char *text, int radix, char last, long *value)
{
	char *end;

	errno = 0;
	*value = strtol(text, &end, radix);
	return end == text || errno || *end != last ? NULL : end + 1;
}

static bool parse_time(const char *text, struct timespec *time)
{
	text = parse_number(text, 10, ':', &time->tv_sec);
	return text && parse_number(text, 10, '\0', &time->tv_nsec);
}

/* A word that is not known here is ignored, so that one can be added within a version. */
static bool parse_word(const char *word, struct change *change)
{
	struct change_base *base = &change->base;
	const char *value;
	long number = 0;
	bool good = true;

	if (streq(word, "passage")) {
		change->passage = true;
	} else if (streq(word, "veiled")) {
		base->veiled = true;
	} else if (streq(word, "absent") || streq(word, "covered")) {
		base->kind = streq(word, "absent") ? BASE_ABSENT : BASE_COVERED;
	} else if ((value = skip_prefix(word, "mode="))) {
		good = parse_number(value, 8, '\0', &number);
		base->kind = BASE_PRESENT;
		base->mode = (mode_t)number;
	} else if ((value = skip_prefix(word, "size="))) {
		good = parse_number(value, 10, '\0', &number);
		base->size = (uint64_t)number;
	} else if ((value = skip_prefix(word, "mtime="))) {
		good = parse_time(value, &base->mtime);
	} else if ((value = skip_prefix(word, "ctime="))) {
		good = parse_time(value, &base->ctime);
	} else if ((value = skip_prefix(word, "seen="))) {
		good = parse_time(value, &base->seen);
	}
	return good;
}

int note_parse(const struct buf *header, struct change *change)
{
	const size_t skipped = strlen(NOTE_START " ");
	size_t length;
	const char *record = pax_find(header, NOTE_START " ", &length);

	if (!record)
		return 0;

	autofree char *text = xasprintf("%.*s", (int)(length - skipped), record + skipped);
	char *rest = text;
	const int version = parse_index(strsep(&rest, " "));
	if (version != LAYER_VERSION)
		return version > LAYER_VERSION ? -EPROTONOSUPPORT : -EBADMSG;
	while (rest) {
		if (!parse_word(strsep(&rest, " "), change))
			return -EBADMSG;
	}
	return 1;
}

/* A record is "LENGTH KEY=VALUE\n", where LENGTH counts all of it. */
char *pax_find(const struct buf *header, const char *start, size_t *length)
{
	if (header->length <= TAR_BLOCK || header->data[TAR_TYPE_OFFSET] != 'x')
		return NULL;
	for (size_t at = TAR_BLOCK; at < header->length && isdigit((uint8_t)header->data[at]);) {
		char *record = header->data + at, *key;
		const size_t size = strtoul(record, &key, 10);

		if (*key++ != ' ' || size > header->length - at || size <= (size_t)(key - record))
			return NULL;
		*length = size - (size_t)(key - record) - 1;
		if (*length >= strlen(start) && skip_prefix(key, start))
			return key;
		at += size;
	}
	return NULL;
}

static bool is_escapable(const char *component)
{
	return skip_prefix(component + strspn(component, "_"), WHITEOUT_PREFIX);
}

void note_escape_path(struct buf *out, const char *path)
{
	for (const char *at = path; *at; at++) {
		if ((at == path || at[-1] == '/') && is_escapable(at))
			buf_append(out, "_", 1);
		buf_append(out, at, 1);
	}
}

void note_unescape_path(char *path)
{
	bool starts_component = true;

	for (const char *at = path; *at; at++) {
		if (!starts_component || *at != '_' || !is_escapable(at))
			*path++ = *at;
		starts_component = *at == '/';
	}
	*path = '\0';
}
