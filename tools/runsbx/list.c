/* runsbx list: asks each named sandbox how it is, and clears away what crashes have left. */
#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/verbs.h"

/* A sandbox that takes longer to answer is shown as busy. */
#define PATIENCE_NS (2 * NS_PER_SEC)

/* Questions that are out at once, so that sandboxes which are slow to answer are so together. */
#define BATCH 64

struct listing {
	struct buf text;
	bool json;
	int id_width;
	size_t count;
};

struct row {
	const char *id;
	pid_t pid;
	bool answered;
	struct sandbox_status status;
	struct reader words;
	char created[sizeof("2000-01-01T00:00:00Z")];
};

static const char *state_name(const struct row *row)
{
	static const char *const names[] = {
		[SANDBOX_RUNNING] = "running",
		[SANDBOX_PAUSED] = "paused",
		[SANDBOX_STOPPED] = "stopped",
	};

	return row->answered ? names[row->status.state] : "busy";
}

static bool has_stopped(const struct row *row)
{
	return row->answered && row->status.state == SANDBOX_STOPPED;
}

static const char *next_word(struct row *row)
{
	const char *word = row->words.left > 0 ? reader_string(&row->words) : NULL;

	return row->words.failed ? NULL : word;
}

static void add_json(struct listing *listing, struct row *row)
{
	struct buf *text = &listing->text;
	const char *separator = "";

	buf_printf(text, "%s\n  {\"id\": \"%s\", \"state\": \"%s\", \"pid\": %d, \"exit_code\": ",
		   listing->count ? "," : "", row->id, state_name(row), row->pid);
	if (has_stopped(row))
		buf_printf(text, "%d", row->status.exit_status);
	else
		buf_printf(text, "null");
	buf_printf(text, ", \"created\": ");
	append_json_string(text, row->answered ? row->created : NULL);
	buf_printf(text, ", \"command\": [");
	for (const char *word; (word = next_word(row)); separator = ", ") {
		buf_printf(text, "%s", separator);
		append_json_string(text, word);
	}
	buf_printf(text, "]}");
}

#define COLUMNS "%-*s  %-13s  %-7s  %-20s "

static void add_line(struct listing *listing, struct row *row)
{
	autobuf struct buf command = { 0 };
	autofree char *pid = xasprintf("%d", row->pid);
	autofree char *state = has_stopped(row) ? xasprintf("stopped (%d)", row->status.exit_status)
						: xstrdup(state_name(row));

	if (!listing->count)
		buf_printf(&listing->text, COLUMNS " COMMAND\n", listing->id_width, "ID", "STATE",
			   "PID", "CREATED");
	buf_printf(&listing->text, COLUMNS, listing->id_width, row->id, state, pid,
		   row->answered ? row->created : "-");
	for (const char *word; (word = next_word(row));) {
		buf_printf(&command, " ");
		append_shell_word(&command, word);
	}
	append_escaped(&listing->text, command.length ? command.data : " -");
	buf_printf(&listing->text, "\n");
}

static void add_sandbox(struct listing *listing, const char *id, int connection, int64_t deadline)
{
	automessage struct control_message answer = { 0 };
	struct row row = { .id = id, .pid = state_peer(connection) };
	const int err = client_receive(connection, &answer, deadline);

	if (err == -EPIPE || (err == 0 && answer.type == CONTROL_ENDED))
		return;
	if (err == 0 && answer.type == CONTROL_STATUS) {
		row.words = reader_of(answer.payload.data, answer.payload.length);
		row.answered = control_decode_status(&row.words, &row.status) == 0;
	}

	const time_t created = (time_t)row.status.created;
	struct tm utc;
	if (!gmtime_r(&created, &utc) ||
	    !strftime(row.created, sizeof(row.created), "%FT%TZ", &utc))
		row.answered = false;
	(listing->json ? add_json : add_line)(listing, &row);
	listing->count++;
}

static void add_batch(struct listing *listing, int folder, char *const *ids, size_t count)
{
	int connections[BATCH];

	for (size_t i = 0; i < count; i++) {
		connections[i] = state_connect(folder, ids[i]);
		if (connections[i] >= 0)
			(void)control_send(connections[i], CONTROL_STATUS, NULL, NULL, 0);
	}

	const int64_t deadline = monotonic_ns() + PATIENCE_NS;
	for (size_t i = 0; i < count; i++) {
		if (connections[i] >= 0)
			add_sandbox(listing, ids[i], connections[i], deadline);
		close_fd(&connections[i]);
	}
}

int verb_list(const struct options *options)
{
	struct listing listing = { .json = options->json, .id_width = (int)strlen("ID") };
	autolist struct strlist ids = { 0 };
	autobuf struct buf why = { 0 };
	autoclose int folder = state_open(false, &why);

	if (folder < 0 && folder != -ENOENT) {
		complain(why.data);
		return EXIT_RUNSBX_FAILED;
	}
	if (folder >= 0)
		state_list(folder, &ids);
	for (size_t i = 0; i < ids.count; i++)
		listing.id_width = MAX(listing.id_width, (int)strlen(ids.items[i]));
	buf_printf(&listing.text, "%s", listing.json ? "[" : "");
	for (size_t i = 0; i < ids.count; i += BATCH)
		add_batch(&listing, folder, ids.items + i, MIN(ids.count - i, BATCH));
	if (listing.json)
		buf_printf(&listing.text, "%s]\n", listing.count ? "\n" : "");

	const int status = print_result(listing.text.data, EXIT_SUCCESS);
	buf_free(&listing.text);
	return status;
}
