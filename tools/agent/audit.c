#include "tools/agent/audit.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "platform/record.h"
#include "tools/runsbx/outcome.h"

#define WRITER_PATIENCE_MS 5000

static void record_words(struct buf *record, enum field_type type, const char *key,
			 const char *const *words)
{
	size_t count = 0;

	while (words && words[count])
		count++;
	record_list(record, type, key, (char *const *)words, count);
}

int agent_audit_begin(struct agent_audit *audit, struct control_message *ticket,
		      const struct command_spec *spec, const char *const *labels)
{
	struct reader reader = reader_of(ticket->payload.data, ticket->payload.length);
	autolist struct strlist names = { 0 };
	autobuf struct buf record = { 0 };

	if (ticket->type == CONTROL_DONE)
		return 0;
	audit->job = reader_u64(&reader);
	audit->io_limit = reader_u64(&reader);
	if (ticket->type != CONTROL_AUDIT || reader_finish(&reader) < 0 || ticket->fd_count != 1)
		return -EBADMSG;
	audit->socket = take_fd(&ticket->fds[0]);

	/* Names only: a value may be a secret. */
	for (const char *const *entry = spec->envp; *entry; entry++)
		strlist_add(&names, xasprintf("%.*s", (int)strcspn(*entry, "="), *entry));
	record_begin_for(audit->socket, &record, "command", audit->job);
	record_words(&record, FIELD_LIST, "args", spec->argv);
	record_number(&record, "caller", (uint64_t)getpid());
	record_list(&record, FIELD_LIST, "env", names.items, names.count);
	record_words(&record, FIELD_LIST, "env_files", NULL);
	record_words(&record, FIELD_LABELS, "labels", labels);
	return record_send_to(audit->socket, &record) < 0 ? -EHOSTDOWN : 0;
}

void agent_audit_io(struct agent_audit *audit, int stream, const void *data, size_t size)
{
	static const char *const events[] = { "stdin", "stdout", "stderr" };
	autobuf struct buf record = { 0 };

	if (audit->io_limit == 0 || audit->seen[stream] > audit->io_limit)
		return;

	const size_t kept = MIN(size, audit->io_limit - audit->seen[stream]);
	audit->seen[stream] += size;
	record_begin_for(audit->socket, &record, events[stream], audit->job);
	record_bytes(&record, FIELD_BYTES, "data", data, kept);
	if (kept < size)
		record_flag(&record, "truncated", true);
	(void)record_send_to(audit->socket, &record);
}

void agent_audit_end(struct agent_exec *exec)
{
	autoclose int socket = take_fd(&exec->audit.socket);
	autobuf struct buf record = { 0 };
	const struct outcome outcome = {
		.failure = exec->error ? EXIT_RUNSBX_FAILED : 0,
		.reported = exec->ended,
		.command = exec->report,
		.abandoned_on = exec->ended || exec->error ? 0 : SIGKILL,
	};

	if (socket < 0)
		return;
	if (outcome_limit(&outcome)) {
		record_begin_for(socket, &record, "limit", exec->audit.job);
		record_text(&record, "limit", outcome_limit(&outcome));
		(void)record_send_to(socket, &record);
	}
	record_begin_for(socket, &record, "result", exec->audit.job);
	record_number(&record, "exit_code", (uint64_t)outcome_exit_status(&outcome));
	if (outcome_signal(&outcome))
		record_number(&record, "signal", (uint64_t)outcome_signal(&outcome));
	record_number(&record, "wall_ms", (uint64_t)((monotonic_ns() - exec->start) / NS_PER_MS));
	if (exec->ended) {
		record_number(&record, "cpu_ms", exec->report.cpu_ms);
		record_number(&record, "peak_memory_bytes", exec->report.peak_memory_bytes);
	}
	record_text(&record, "failure", exec->failure.data);
	if (record_send_to(socket, &record) == 0 && shutdown(socket, SHUT_WR) == 0)
		(void)poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1,
			   WRITER_PATIENCE_MS);
}
