/* audit show: a page, however long the log. Every line that holds a guest's text is escaped. */
#include <inttypes.h>

#include "tools/audit/commands.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define MAX_ROWS 12
#define MAX_ROW_WIDTH 160

enum section {
	COMMANDS,
	LIMITS,
	DENIED,
	NETWORK,
	LOOKUPS,
	SECRETS,
	APPROVALS,
	REQUESTS,
	PROGRAMS,
	CHANGED,
	READ,
	SECTIONS
};

static const struct {
	const char *title;
	bool by_count; /* else in the order of the log */
} sections[SECTIONS] = {
	[COMMANDS] = { "Commands" },
	[LIMITS] = { "Limits reached" },
	[DENIED] = { "Denied" },
	[NETWORK] = { "Connections", true },
	[LOOKUPS] = { "Names looked up", true },
	[SECRETS] = { "Secrets used", true },
	[APPROVALS] = { "Approvals" },
	[REQUESTS] = { "Requests from outside" },
	[PROGRAMS] = { "Programs run", true },
	[CHANGED] = { "Files changed" },
	[READ] = { "Files read", true },
};

struct summary {
	/* For each section, an object of rows: {"count", and maybe "note", "sent", "received"}. */
	json_t *rows[SECTIONS];
	json_t *commands; /* by run and job: the row that is to get its result */
	char *folder, *first_time, *last_time;
};

static void summary_free(struct summary *summary)
{
	for (size_t i = 0; i < SECTIONS; i++)
		json_decref(summary->rows[i]);
	json_decref(summary->commands);
	free(summary->folder);
	free(summary->first_time);
	free(summary->last_time);
}

static void add_to(json_t *row, const char *key, uint64_t amount)
{
	const uint64_t sum = field_number(row, key) + amount;

	json_object_set_new(row, key, json_integer((json_int_t)MIN(sum, INT64_MAX)));
}

static json_t *row_for(struct summary *summary, enum section section, const char *text)
{
	if (!json_object_get(summary->rows[section], text))
		json_object_set_new_nocheck(summary->rows[section], text, json_object());
	return json_object_get(summary->rows[section], text);
}

/* Takes over `text`. */
static json_t *tally(struct summary *summary, enum section section, char *text)
{
	json_t *row = row_for(summary, section, text);

	free(text);
	add_to(row, "count", 1);
	return row;
}

static void set_note(json_t *row, const char *note)
{
	json_object_set_new(row, "note", json_string_nocheck(note));
}

static char *destination_of(const json_t *record)
{
	const char *host = field_text(record, "host"), *address = field_text(record, "address");
	const bool bracketed = !*host && strchr(address, ':');

	return xasprintf("%s%s%s:%" PRIu64 "%s", bracketed ? "[" : "", *host ? host : address,
			 bracketed ? "]" : "", field_number(record, "port"),
			 streq(field_text(record, "protocol"), "udp") ? " (UDP)" : "");
}

static char *job_of(const json_t *record)
{
	return xasprintf("%s/%" PRIu64, field_text(record, "run"), field_number(record, "job"));
}

static void see_start(struct summary *summary, const json_t *record)
{
	free(summary->folder);
	summary->folder = field_exact(record, "folder");
}

static void see_command(struct summary *summary, const json_t *record)
{
	const size_t count = json_array_size(json_object_get(record, "args"));
	autofree char *job = job_of(record);
	autobuf struct buf line = { 0 };
	const char *key;
	json_t *value;

	json_object_foreach(json_object_get(record, "labels"), key, value)
		buf_printf(&line, "[%s=%s] ", key, json_string_value(value) ?: "");
	for (size_t i = 0; i < count && line.length <= MAX_ROW_WIDTH; i++) {
		autofree char *word = field_exact_item(record, "args", i);

		append_shell_word(&line, word);
		buf_printf(&line, "%s", i + 1 < count ? " " : "");
	}

	json_t *row = tally(summary, COMMANDS, xstrdup(line.data ?: ""));
	if (!field_flag(row, "failed"))
		set_note(row, "no result");
	json_object_set(summary->commands, job, row);
}

/* Of a command that ran more than once, a failure is the result to show. */
static void see_result(struct summary *summary, const json_t *record)
{
	const uint64_t status = field_number(record, "exit_code");
	autofree char *job = job_of(record);
	autofree char *note = xasprintf("status %" PRIu64 " after %.1f s", status,
					(double)field_number(record, "wall_ms") / 1000);
	json_t *row = json_object_get(summary->commands, job);

	if (row && !field_flag(row, "failed"))
		set_note(row, note);
	if (row && status)
		json_object_set_new(row, "failed", json_true());
	json_object_del(summary->commands, job);
}

static void see_limit(struct summary *summary, const json_t *record)
{
	tally(summary, LIMITS, field_exact(record, "limit"));
}

static void see_denial(struct summary *summary, const json_t *record)
{
	autofree char *subject = field_exact(record, "subject");

	if (field_flag(record, "harmless"))
		return;

	json_t *row =
		tally(summary, DENIED, xasprintf("%s %s", field_text(record, "kind"), subject));
	if (!*field_text(row, "note"))
		set_note(row, field_text(record, "rule"));
}

/* The sentry's denial gives a refusal its count, and the relay's record the rule and the job. */
static void see_connection(struct summary *summary, const json_t *record)
{
	autofree char *destination = destination_of(record);
	autofree char *refusal =
		xasprintf("network %.*s", (int)strcspn(destination, " "), destination);

	if (streq(field_text(record, "verdict"), "allow"))
		tally(summary, NETWORK, take_ptr(&destination));
	else
		set_note(row_for(summary, DENIED, refusal), field_text(record, "rule"));
}

static void see_incoming(struct summary *summary, const json_t *record)
{
	set_note(tally(summary, NETWORK, destination_of(record)), "incoming");
}

static void see_close(struct summary *summary, const json_t *record)
{
	autofree char *destination = destination_of(record);
	json_t *row = row_for(summary, NETWORK, destination);

	add_to(row, "sent", field_number(record, "sent"));
	add_to(row, "received", field_number(record, "received"));
	if (*field_text(record, "error"))
		set_note(row, field_text(record, "error"));
}

static void see_lookup(struct summary *summary, const json_t *record)
{
	set_note(tally(summary, LOOKUPS, field_exact(record, "host")),
		 field_text(record, "verdict"));
}

static void see_secret(struct summary *summary, const json_t *record)
{
	autofree char *destination = destination_of(record);

	tally(summary, SECRETS, xasprintf("%s to %s", field_text(record, "name"), destination));
}

static void see_approval(struct summary *summary, const json_t *record)
{
	autofree char *destination = destination_of(record);

	tally(summary, APPROVALS, xasprintf("%s %s", field_text(record, "answer"), destination));
}

static void see_request(struct summary *summary, const json_t *record)
{
	autofree char *path = field_exact(record, "path");

	tally(summary, REQUESTS,
	      xasprintf("%s%s%s", field_text(record, "action"), *path ? " " : "", path));
}

static void see_exec(struct summary *summary, const json_t *record)
{
	if (!*field_text(record, "error"))
		tally(summary, PROGRAMS, field_exact(record, "path"));
}

/* Reads that nobody would wonder about come to one row for their folder. */
static void see_read(struct summary *summary, const json_t *record)
{
	const char *const usual[] = {
		"/usr",   "/lib",
		"/lib64", "/bin",
		"/proc",  "/sys",
		"/dev",   summary->folder && !streq(summary->folder, "/") ? summary->folder : "/usr"
	};
	autofree char *path = field_exact(record, "path");

	if (*field_text(record, "error") || path[0] != '/' ||
	    json_object_get(summary->rows[CHANGED], path))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		if (usual[i][0] == '/' && path_is_within(path, usual[i])) {
			tally(summary, READ, xasprintf("%s/...", usual[i]));
			return;
		}
	}
	tally(summary, READ, take_ptr(&path));
}

static void note_change(struct summary *summary, const char *path, const char *what)
{
	json_t *row = row_for(summary, CHANGED, path);
	const char *before = field_text(row, "note");

	/* What came and went is only clutter. */
	if (streq(before, "created") && streq(what, "removed"))
		json_object_del(summary->rows[CHANGED], path);
	else if (streq(before, "removed") && !streq(what, "removed"))
		set_note(row, "replaced");
	else if (!*before || streq(what, "removed"))
		set_note(row, what);
}

static void see_change(struct summary *summary, const json_t *record)
{
	autofree char *path = field_exact(record, "path");
	autofree char *to = field_exact(record, "to");

	if (is_event(record, "link")) {
		note_change(summary, to, "created");
	} else if (is_event(record, "rename")) {
		note_change(summary, path, field_flag(record, "exchange") ? "replaced" : "removed");
		note_change(summary, to, "moved here");
	} else if (is_event(record, "remove")) {
		note_change(summary, path, "removed");
	} else {
		note_change(summary, path, is_creation(record) ? "created" : "changed");
	}
}

static void see(const json_t *record, bool selected, void *context)
{
	static const struct {
		const char *event;
		void (*see)(struct summary *summary, const json_t *record);
	} viewers[] = {
		{ "open", see_read },         { "exec", see_exec },
		{ "start", see_start },       { "command", see_command },
		{ "result", see_result },     { "limit", see_limit },
		{ "denial", see_denial },     { "connection", see_connection },
		{ "incoming", see_incoming }, { "close", see_close },
		{ "lookup", see_lookup },     { "secret", see_secret },
		{ "approval", see_approval }, { "request", see_request },
	};
	struct summary *summary = context;

	if (!selected)
		return;
	if (!summary->first_time)
		summary->first_time = field_exact(record, "time");
	free(summary->last_time);
	summary->last_time = xstrdup(field_text(record, "time"));
	if (is_file_change(record)) {
		see_change(summary, record);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(viewers); i++) {
		if (is_event(record, viewers[i].event))
			viewers[i].see(summary, record);
	}
}

static void put_clipped(struct buf *out, const char *text)
{
	autofree char *start = xasprintf("%.*s", MAX_ROW_WIDTH, text);

	append_escaped(out, start);
	if (strlen(text) > MAX_ROW_WIDTH)
		buf_printf(out, "...");
}

static void put_row(struct buf *out, const char *text, const json_t *row)
{
	const uint64_t count = field_number(row, "count");

	if (count)
		buf_printf(out, "%7" PRIu64 "  ", count);
	else
		buf_printf(out, "%9s", "");
	put_clipped(out, text);
	if (json_object_get(row, "sent"))
		buf_printf(out, "  %" PRIu64 " bytes sent, %" PRIu64 " received",
			   field_number(row, "sent"), field_number(row, "received"));
	if (*field_text(row, "note")) {
		buf_printf(out, "  (");
		put_clipped(out, field_text(row, "note"));
		buf_printf(out, ")");
	}
	buf_printf(out, "\n");
}

static const char *next_row(json_t *rows, bool by_count)
{
	const char *best = NULL, *text;
	uint64_t most = 0;
	json_t *row;

	json_object_foreach(rows, text, row)
	{
		if (!best || field_number(row, "count") > most) {
			best = text;
			most = field_number(row, "count");
		}
		if (!by_count)
			break;
	}
	return best;
}

static void put_section(struct buf *out, enum section section, json_t *rows)
{
	if (json_object_size(rows) == 0)
		return;
	buf_printf(out, "\n%s:\n", sections[section].title);
	for (int i = 0; i < MAX_ROWS && json_object_size(rows) > 0; i++) {
		const char *text = next_row(rows, sections[section].by_count);

		put_row(out, text, json_object_get(rows, text));
		json_object_del(rows, text);
	}
	if (json_object_size(rows) > 0)
		buf_printf(out, "%9sand %zu more\n", "", json_object_size(rows));
}

static void put_heading(struct buf *out, const struct reading *reading,
			const struct summary *summary)
{
	autofree char *span = xasprintf("%.19s to %.19s UTC", summary->first_time ?: "?",
					summary->last_time ?: "?");

	buf_printf(out, "%" PRIu64 " records of %" PRIu64 " run%s, ", reading->records,
		   reading->runs, reading->runs == 1 ? "" : "s");
	append_escaped(out, span);
	if (reading->fault.length > 0)
		buf_printf(out, "\nNOT INTACT: %s\n", reading->fault.data);
	else if (reading->lacks_key)
		buf_printf(out, "\nThe chain was not checked: that needs --audit-key.\n");
	else
		buf_printf(out, "\nThe chain is intact.\n");
}

int show_log(struct reading *reading, struct buf *out, struct buf *why)
{
	__attribute__((cleanup(summary_free))) struct summary summary = { .commands =
										  json_object() };

	for (size_t i = 0; i < SECTIONS; i++)
		summary.rows[i] = json_object();

	const int err = reading_run(reading, see, &summary, why);
	if (err < 0)
		return err;
	if (reading->records == 0)
		return explain(why, -EBADMSG, "%s holds no record; name a file that --audit wrote",
			       reading->name);
	put_heading(out, reading, &summary);
	for (enum section section = 0; section < SECTIONS; section++)
		put_section(out, section, summary.rows[section]);
	return EXIT_SUCCESS;
}
