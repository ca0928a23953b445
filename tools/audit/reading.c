#include "tools/audit/reading.h"

#include <inttypes.h>
#include <nettle/base64.h>
#include <strings.h>

#include "platform/record.h"
#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/message.h"

#define READ_SIZE (64u << 10)
/* A record's bytes may take six characters each, and come again in base64. */
#define MAX_LINE_SIZE (16 * (size_t)RECORD_MAX_SIZE)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *field_text(const json_t *record, const char *key)
{
	return json_string_value(json_object_get(record, key)) ?: "";
}

uint64_t field_number(const json_t *record, const char *key)
{
	const json_int_t number = json_integer_value(json_object_get(record, key));

	return (uint64_t)MAX(number, 0);
}

bool field_flag(const json_t *record, const char *key)
{
	return json_is_true(json_object_get(record, key));
}

static char *exact(const json_t *text, const json_t *encoded)
{
	const size_t length = json_string_length(encoded);
	autofree char *bytes = xcalloc(BASE64_DECODE_LENGTH(length) + 1, 1);
	struct base64_decode_ctx context;
	size_t size;

	base64_decode_init(&context);
	if (length > 0 && base64_decode_update(&context, &size, (uint8_t *)bytes, length,
					       json_string_value(encoded)))
		return take_ptr(&bytes);
	return xstrdup(json_string_value(text) ?: "");
}

static const json_t *encoded_twin(const json_t *record, const char *key)
{
	autofree char *name = xasprintf("%s_base64", key);

	return json_object_get(record, name);
}

char *field_exact(const json_t *record, const char *key)
{
	return exact(json_object_get(record, key), encoded_twin(record, key));
}

char *field_exact_item(const json_t *record, const char *key, size_t index)
{
	return exact(json_array_get(json_object_get(record, key), index),
		     json_array_get(encoded_twin(record, key), index));
}

bool is_event(const json_t *record, const char *event)
{
	return streq(field_text(record, "event"), event);
}

bool is_file_change(const json_t *record)
{
	static const char *const changes[] = { "create",       "link",     "remove", "rename",
					       "chmod",        "chown",    "touch",  "set-xattr",
					       "remove-xattr", "truncate", "bind" };

	if (*field_text(record, "error") || *field_text(record, "path") != '/')
		return false;
	if (is_event(record, "open"))
		return !streq(field_text(record, "type"), "device") &&
		       !streq(field_text(record, "type"), "fifo") &&
		       (strstr(field_text(record, "access"), "write") ||
			field_flag(record, "created") || field_flag(record, "truncate"));
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		if (is_event(record, changes[i]))
			return true;
	}
	return false;
}

bool is_creation(const json_t *record)
{
	return field_flag(record, "created") || is_event(record, "create") ||
	       is_event(record, "bind");
}

static void blame_line(struct reading *reading, const char *what)
{
	if (reading->fault.length == 0)
		buf_printf(&reading->fault, "line %" PRIu64 " %s", reading->lines, what);
}

static void check_seal(struct reading *reading, const char *line, size_t size,
		       const struct seal *seal)
{
	struct chain *chain = &reading->chain;
	const bool has_key = chain->key.length > 0;

	reading->lacks_key |= seal->keyed && !has_key;
	if (seal->seq != chain->last.seq + 1 && reading->fault.length == 0)
		buf_printf(&reading->fault,
			   "line %" PRIu64 " is record %" PRIu64 ", where %" PRIu64
			   " is due: records were removed, added or moved",
			   reading->lines, seal->seq, chain->last.seq + 1);
	else if (has_key && !seal->keyed)
		blame_line(reading, "has no HMAC: it was not written with a key");
	else if (!reading->lacks_key && !chain_is_continued_by(chain, line, size, seal))
		blame_line(reading, has_key ? "does not match its HMAC: it was changed, or written "
					      "with another key"
					    : "does not match its hash: it was changed");
	if (strcasecmp(seal->hash, reading->expected_hash) == 0)
		reading->expected_line = reading->lines;
	chain->last = *seal;
}

static int follow_run(struct reading *reading, const json_t *record, struct buf *why)
{
	const char *run = field_text(record, "run");

	if (is_event(record, "start")) {
		if (field_number(record, "version") > AUDIT_VERSION)
			return explain(why, -ENOTSUP,
				       "%s is a log of version %" PRIu64
				       ", and this runsbx reads up to %d; upgrade runsbx",
				       reading->name, field_number(record, "version"),
				       AUDIT_VERSION);
		json_object_set_new(reading->open_runs, run,
				    json_integer((json_int_t)reading->lines));
		reading->runs++;
	} else if (!json_object_get(reading->open_runs, run)) {
		blame_line(reading, "belongs to a run that has not started, or has ended");
	} else if (is_event(record, "end")) {
		json_object_del(reading->open_runs, run);
	}
	return 0;
}

/* What describes the sandbox holds for all of its jobs. */
static bool is_selected(const struct reading *reading, const json_t *record)
{
	if (is_event(record, "start") || is_event(record, "mount"))
		return true;
	for (char *const *label = reading->labels; *label; label++) {
		const size_t length = strcspn(*label, "=");
		const char *value = json_string_value(
			json_object_getn(json_object_get(record, "labels"), *label, length));

		if (!value || !(*label)[length] || !streq(value, *label + length + 1))
			return false;
	}
	return true;
}

static int take_line(struct reading *reading, const char *line, size_t size, record_visitor *visit,
		     void *context, struct buf *why)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);
	struct seal seal;

	if (reading->lines++ == 0 && size >= mark && memcmp(line, BYTE_ORDER_MARK, mark) == 0) {
		line += mark;
		size -= mark;
	}
	size -= size > 0 && line[size - 1] == '\r';
	if (size == 0)
		return 0;

	json_auto_t *record = json_loadb(line, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
	if (!record || seal_parse(line, size, &seal) < 0) {
		blame_line(reading, "is not a whole record");
		return 0;
	}
	reading->records++;
	check_seal(reading, line, size, &seal);

	const int err = follow_run(reading, record, why);
	if (err == 0 && visit)
		visit(record, is_selected(reading, record), context);
	return err;
}

static void check_end(struct reading *reading)
{
	void *unended = json_object_iter(reading->open_runs);

	if (reading->fault.length > 0)
		return;
	reading->only_unended = unended && !reading->expected_hash[0];
	if (reading->records == 0)
		buf_printf(&reading->fault, "it holds no record");
	else if (reading->expected_hash[0] && !reading->expected_line)
		buf_printf(&reading->fault,
			   "no record has the expected hash: the log was cut or written anew");
	else if (unended)
		buf_printf(&reading->fault,
			   "the run that starts at line %" JSON_INTEGER_FORMAT
			   " has no end: it is still going, it was killed, or the log was cut",
			   json_integer_value(json_object_iter_value(unended)));
}

int reading_run(struct reading *reading, record_visitor *visit, void *context, struct buf *why)
{
	autobuf struct buf line = { 0 };
	autofree char *chunk = xcalloc(READ_SIZE, 1);
	ssize_t got;
	int err = 0;

	reading->open_runs = json_object();
	while (err == 0 && (got = check_long(read(reading->fd, chunk, READ_SIZE))) != 0) {
		if (got < 0 || line.length > MAX_LINE_SIZE)
			return explain(why, -EIO,
				       "cannot read %s: %s; name a file that --audit wrote",
				       reading->name,
				       got < 0 ? strerror((int)-got) : "a line is too long");
		for (const char *at = chunk, *end = chunk + got; err == 0 && at < end;) {
			const char *newline = memchr(at, '\n', (size_t)(end - at));

			buf_append(&line, at, (size_t)((newline ?: end) - at));
			if (!newline)
				break;
			err = take_line(reading, line.data, line.length, visit, context, why);
			buf_truncate(&line, 0);
			at = newline + 1;
		}
	}
	if (err == 0 && line.length > 0)
		err = take_line(reading, line.data, line.length, visit, context, why);
	check_end(reading);
	return err;
}

void reading_free(struct reading *reading)
{
	close_fd(&reading->fd);
	chain_free(&reading->chain);
	buf_free(&reading->fault);
	json_decref(take_ptr(&reading->open_runs));
}
