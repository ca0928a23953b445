#include "tools/serve/remote.h"

#include <poll.h>
#include <sys/socket.h>

#include "platform/record.h"
#include "tools/runsbx/manage.h"
#include "tools/runsbx/message.h"

#define PATIENCE_NS (20 * NS_PER_SEC)

/* Figures are added up, and stored as signed numbers. */
#define MAX_FIGURE (1ULL << 60)

int remote_ask(const char *id, enum control_type type, const struct buf *payload,
	       struct control_message *answer, struct buf *why)
{
	automessage struct control_message ignored = { 0 };
	autoclose int connection = client_connect(id, why);
	struct command_failure failure;

	if (connection < 0)
		return connection == -ENOENT ? connection : -EIO;
	answer = answer ?: &ignored;
	(void)control_send(connection, type, payload, NULL, 0);

	const int err = client_receive(connection, answer, monotonic_ns() + PATIENCE_NS);
	if (err == -ETIMEDOUT)
		return explain(why, err, "sandbox '%s' does not answer; try again, or kill it", id);
	if (err == -EPIPE || (err == 0 && answer->type == CONTROL_ENDED))
		return explain(why, -ENOENT, "sandbox '%s' not found: it has just ended", id);
	if (err == 0 && answer->type != CONTROL_FAILED)
		return 0;
	if (err < 0 || control_decode_failure(&answer->payload, &failure) < 0)
		return client_misunderstood(why);
	return explain(why, -EREMOTEIO, "%.*s", CONTROL_MAX_TEXT, failure.message);
}

int remote_state(const char *id, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	struct sandbox_status status;
	const int err = remote_ask(id, CONTROL_STATUS, NULL, &answer, why);

	if (err < 0)
		return err;

	struct reader reader = reader_of(answer.payload.data, answer.payload.length);
	if (answer.type != CONTROL_STATUS || control_decode_status(&reader, &status) < 0)
		return client_misunderstood(why);
	return (int)status.state;
}

int remote_delete(const char *id, struct buf *why)
{
	return manage_delete(id, true, monotonic_ns() + PATIENCE_NS, why);
}

/* For a request that is answered by three numbers. */
static int ask_figures(const char *id, enum control_type type, uint64_t *first, uint64_t *second,
		       uint64_t *third, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	const int err = remote_ask(id, type, NULL, &answer, why);
	struct reader reader = reader_of(answer.payload.data, answer.payload.length);

	if (err < 0)
		return err;
	*first = reader_u64(&reader);
	*second = reader_u64(&reader);
	*third = reader_u64(&reader);
	if (reader_finish(&reader) < 0 || (*first | *second | *third) >= MAX_FIGURE)
		return client_misunderstood(why);
	return 0;
}

int remote_usage(const char *id, struct usage *usage, struct buf *why)
{
	return ask_figures(id, CONTROL_USAGE, &usage->cpu_ns, &usage->memory_bytes,
			   &usage->disk_bytes, why);
}

int remote_activity(const char *id, struct activity *activity, struct buf *why)
{
	return ask_figures(id, CONTROL_ACTIVITY, &activity->cpu_ns, &activity->births,
			   &activity->disk_bytes, why)
		       ?: ask_figures(id, CONTROL_TRAFFIC, &activity->unused_ns,
				      &activity->connections_made, &activity->connections_open,
				      why);
}

void remote_note(const char *id, const struct request *request)
{
	automessage struct control_message ticket = { 0 };
	autobuf struct buf ignored = { 0 };
	autobuf struct buf record = { 0 };
	autofree char *label = xasprintf("request=%s", http_id(request));

	if (remote_ask(id, CONTROL_AUDIT, NULL, &ticket, &ignored) < 0 || ticket.fd_count != 1)
		return;

	struct reader reader = reader_of(ticket.payload.data, ticket.payload.length);
	const int log = ticket.fds[0];

	record_begin_for(log, &record, "request", reader_u64(&reader));
	record_text(&record, "action", "api");
	record_text(&record, "method", http_method(request));
	record_text(&record, "path", http_path(request));
	record_number(&record, "caller", (uint64_t)getpid());
	record_list(&record, FIELD_LABELS, "labels", &label, 1);
	/* The writer hangs up once it is in the log. */
	if (record_send_to(log, &record) == 0 && shutdown(log, SHUT_WR) == 0)
		(void)poll(&(struct pollfd){ .fd = log, .events = POLLIN }, 1,
			   PATIENCE_NS / NS_PER_MS);
}
