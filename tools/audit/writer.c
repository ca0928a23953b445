/* The log's writer: merges what the reporters send, by time, and writes it in batches. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "platform/record.h"
#include "sentry/control.h"
#include "tools/audit/commands.h"
#include "tools/audit/logfile.h"
#include "tools/audit/render.h"
#include "tools/runsbx/message.h"

#define READ_SIZE (64u << 10)
/* More than a socket holds, so that a round takes all that was sent before it began. */
#define MAX_READS_PER_ROUND 32

/*
 * A sentry that had to wake the writer for each record would spend more on that than on the call.
 * So after a small batch the writer leaves the sentry's socket to fill for this long.
 */
#define NAP_MS 5
#define SMALL_BATCH (32u << 10)

/* Past its limit, the log still takes this much of what happens until the sandbox has stopped. */
#define OVERRUN (64ULL << 20)

struct reporter {
	int socket;
	bool ended;
	struct origin origin;
	/* What has come, of which the first `taken` bytes are done with. */
	struct buf input;
	size_t taken;
};

static struct {
	struct logfile log;
	struct renderer renderer;
	uint64_t limit, records;
	bool over_limit;
	struct reporter *reporters;
	struct pollfd *slots; /* one for each of them, and then runsbx's */
	size_t count;
	bool told_to_end, orphaned;
} writer;

static void tell_failure(const char *text)
{
	autobuf struct buf payload = { 0 };

	control_encode_failure(&payload, &(struct command_failure){ EXIT_RUNSBX_FAILED, text });
	(void)control_send(CONTROL_FD, CONTROL_FAILED, &payload, NULL, 0);
}

/* The sentry stops the sandbox at the first record that it cannot send. */
static _Noreturn void give_up(const char *text)
{
	tell_failure(text);
	_exit(EXIT_RUNSBX_FAILED);
}

static _Noreturn void misunderstand(void)
{
	give_up("the audit log's writer got a malformed message, so the sandbox was stopped; "
		"install runsbx and its helpers from one build");
}

static void configure(struct control_message *message)
{
	struct reader reader = reader_of(message->payload.data, message->payload.length);
	const char *name = reader_string(&reader), *key_file = reader_string(&reader);
	autobuf struct buf why = { 0 };
	uint64_t id;

	writer.limit = reader_u64(&reader);
	if (reader_finish(&reader) < 0 || message->fd_count != (key_file[0] ? 2 : 1) ||
	    writer.log.name)
		misunderstand();
	if (getrandom(&id, sizeof(id), 0) < 0)
		give_up("cannot get random bytes; allow getrandom");
	format_into(writer.renderer.run, RUN_ID_SIZE, "%016" PRIx64, id);
	renderer_expect_job(&writer.renderer, 1);
	if (logfile_open(&writer.log, take_fd(&message->fds[0]), xstrdup(name),
			 key_file[0] ? message->fds[1] : -1, key_file, &why) < 0)
		give_up(why.data);
	(void)control_send(CONTROL_FD, CONTROL_DONE, NULL, NULL, 0);
}

static void add_reporter(struct control_message *message)
{
	struct reader reader = reader_of(message->payload.data, message->payload.length);
	const uint32_t kind = reader_u32(&reader);
	const uint64_t job = reader_u64(&reader);

	if (reader_finish(&reader) < 0 || message->fd_count != 1 || kind > REPORTER_RELAY ||
	    job > writer.renderer.job_count)
		misunderstand();
	renderer_expect_job(&writer.renderer, job);
	writer.reporters =
		xreallocarray(writer.reporters, writer.count + 1, sizeof(*writer.reporters));
	writer.reporters[writer.count++] =
		(struct reporter){ .socket = take_fd(&message->fds[0]), .origin = { kind, job } };
}

static void hear_runsbx(void)
{
	static struct control_message message;
	int err = -EAGAIN;

	while (!writer.orphaned && (err = control_receive(CONTROL_FD, &message)) == 0) {
		if (message.type == CONTROL_CONFIGURE)
			configure(&message);
		else if (message.type == CONTROL_AUDIT && writer.log.name)
			add_reporter(&message);
		else if (message.type == CONTROL_DONE && writer.log.name)
			writer.told_to_end = true;
		else
			misunderstand();
		control_message_reset(&message);
	}
	if (err != -EAGAIN && err != -EPIPE)
		misunderstand();
	writer.orphaned |= err == -EPIPE;
}

/* Leaves in `slots` who has something to say. A nap is a wait that the sentry does not end. */
static void await(int timeout_ms, bool napping)
{
	writer.slots = xreallocarray(writer.slots, writer.count + 1, sizeof(*writer.slots));
	for (size_t i = 0; i < writer.count; i++) {
		const struct reporter *reporter = &writer.reporters[i];
		const bool ignored = napping && reporter->origin.reporter == REPORTER_SENTRY;

		writer.slots[i] = (struct pollfd){ ignored ? -1 : reporter->socket, POLLIN, 0 };
	}
	writer.slots[writer.count] =
		(struct pollfd){ writer.orphaned ? -1 : CONTROL_FD, POLLIN, 0 };
	(void)poll(writer.slots, writer.count + 1, timeout_ms);
}

static size_t receive(struct reporter *reporter)
{
	struct buf *input = &reporter->input;
	const size_t before = input->length;

	for (int i = 0; i < MAX_READS_PER_ROUND; i++) {
		const size_t had = input->length;
		const ssize_t got = check_long(recv(reporter->socket, buf_extend(input, READ_SIZE),
						    READ_SIZE, MSG_DONTWAIT));

		buf_truncate(input, had + (size_t)MAX(got, 0));
		reporter->ended = got <= 0 && got != -EAGAIN && got != -EINTR;
		if (got <= 0)
			break;
	}
	return input->length - before;
}

/*
 * Effects are read before their causes: the relay, then the sentry, then runsbx. So a batch that
 * holds a job's first event also holds its labels.
 */
static size_t receive_all(void)
{
	size_t total = 0;

	for (enum audit_reporter kind = REPORTER_RELAY; kind >= REPORTER_SENTRY; kind--) {
		for (size_t i = 0; i < writer.count; i++) {
			if (writer.reporters[i].origin.reporter == kind)
				total += receive(&writer.reporters[i]);
		}
	}
	hear_runsbx();
	await(0, true);
	for (size_t i = 0; i < writer.count; i++) {
		if (writer.slots[i].revents &&
		    writer.reporters[i].origin.reporter < REPORTER_SENTRY)
			total += receive(&writer.reporters[i]);
	}
	return total;
}

/* The reporter's next record, if it has come whole. */
static bool peek(const struct reporter *reporter, struct reader *record)
{
	if (reporter->taken == reporter->input.length)
		return false;

	struct reader input = reader_of(reporter->input.data + reporter->taken,
					reporter->input.length - reporter->taken);
	const uint32_t size = reader_u32(&input);

	if (size > RECORD_MAX_SIZE)
		misunderstand();
	*record = reader_of(reader_bytes(&input, size), size);
	return !input.failed;
}

static struct reporter *earliest(struct reader *record)
{
	struct reporter *first = NULL;
	uint64_t first_time = 0;

	for (size_t i = 0; i < writer.count; i++) {
		struct reader next;

		if (!peek(&writer.reporters[i], &next))
			continue;

		struct reader head = next;
		const uint64_t time_ns = reader_u64(&head);
		if (!first || time_ns < first_time) {
			first = &writer.reporters[i];
			first_time = time_ns;
			*record = next;
		}
	}
	return first;
}

static void write_lines(const struct buf *lines, uint64_t count)
{
	autobuf struct buf why = { 0 };

	if (count > 0 && logfile_append(&writer.log, lines, &why) < 0)
		give_up(why.data);
	writer.records += count;
}

static void write_own(const char *event, const char *fields)
{
	autobuf struct buf line = { 0 };

	render_own(&writer.renderer, event, fields, &line);
	write_lines(&line, 1);
}

static void check_limit(void)
{
	if (writer.log.written <= writer.limit)
		return;

	autofree char *text =
		xasprintf("the audit log %s reached its limit, so the sandbox was stopped; raise "
			  "--audit-limit",
			  writer.log.name);
	if (!writer.over_limit) {
		writer.over_limit = true;
		tell_failure(text);
		write_own("limit", ",\"limit\":\"audit\"");
	} else if (writer.log.written - writer.limit > OVERRUN) {
		give_up(text);
	}
}

static void write_batch(void)
{
	autobuf struct buf lines = { 0 };
	struct reader record;
	uint64_t count = 0;
	int err = 0;

	for (struct reporter *reporter; err == 0 && (reporter = earliest(&record));) {
		reporter->taken += sizeof(uint32_t) + record.left;
		err = render_record(&writer.renderer, reporter->origin, record, &lines);
		count += err == 0;
	}
	write_lines(&lines, count);
	if (err < 0)
		misunderstand();
	check_limit();
}

static void tidy_reporters(void)
{
	for (size_t i = writer.count; i-- > 0;) {
		struct reporter *reporter = &writer.reporters[i];
		struct buf *input = &reporter->input;

		if (reporter->ended) {
			close_fd(&reporter->socket);
			buf_free(input);
			*reporter = writer.reporters[--writer.count];
		} else if (reporter->taken > 0) {
			memmove(input->data, input->data + reporter->taken,
				input->length - reporter->taken);
			buf_truncate(input, input->length - reporter->taken);
			reporter->taken = 0;
		}
	}
}

static size_t serve_round(void)
{
	const size_t size = receive_all();

	write_batch();
	tidy_reporters();
	return size;
}

static void end_log(void)
{
	autobuf struct buf text = { 0 };

	/* The last round read the sentry's socket before it had heard of the end. */
	serve_round();
	buf_printf(&text, ",\"records\":%" PRIu64, writer.records + 1);
	write_own("end", text.data);
	buf_truncate(&text, 0);
	if (logfile_sync(&writer.log, &text) < 0)
		give_up(text.data);
	buf_put_string(&text, writer.log.chain.last.hash);
	(void)control_send(CONTROL_FD, CONTROL_DONE, &text, NULL, 0);
}

void write_log(void)
{
	struct rlimit files;

	/* If runsbx is killed, what the reporters had sent is still to be written. */
	if (prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0) < 0)
		give_up("the audit log's writer cannot start; allow prctl");
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	for (size_t size = 0; !writer.told_to_end && (!writer.orphaned || writer.count > 0);) {
		if (size < SMALL_BATCH)
			await(size ? NAP_MS : -1, size > 0);
		size = serve_round();
	}
	if (writer.told_to_end)
		end_log();
	_exit(EXIT_SUCCESS);
}
