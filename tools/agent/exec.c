#include "tools/agent/exec.h"

#include <fcntl.h>
#include <signal.h>

#include "tools/agent/audit.h"
#include "tools/agent/wire.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/environment.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/mounts.h"

#define MAX_SLOTS 2

/* Linux's limit on a word or a variable, and half of its usual one on all together. */
#define MAX_WORD_BYTES (128u << 10)
#define MAX_COMMAND_BYTES (1u << 20)

int64_t agent_deadline(const struct agent_call *call)
{
	return monotonic_ns() + (call->timeout_ns ?: AGENT_PATIENCE_NS);
}

int agent_poll(const struct agent_call *call, struct pollfd *slots, size_t count, int64_t deadline)
{
	struct pollfd all[1 + MAX_SLOTS] = { { .fd = -1 } };
	int ready;

	if (call->cancel)
		all[0] = *call->cancel;
	memcpy(all + 1, slots, count * sizeof(*slots));
	do {
		const int64_t left = MAX(deadline - monotonic_ns(), 0);
		const struct timespec timeout = { left / NS_PER_SEC, left % NS_PER_SEC };

		ready = check(
			ppoll(all, 1 + count, deadline == AGENT_NEVER ? NULL : &timeout, NULL));
	} while (ready == -EINTR);
	if (ready <= 0)
		return ready ?: -ETIMEDOUT;
	memcpy(slots, all + 1, count * sizeof(*slots));
	return all[0].revents ? -ECANCELED : 0;
}

int agent_explain(struct buf *why, int err)
{
	switch (err) {
	case -ETIMEDOUT:
		return explain(why, err, "the sandbox did not answer in time");
	case -ECANCELED:
		return explain(why, err, "the request was cancelled");
	case -EBADMSG:
		return explain(why, err, "the sandbox's answer is malformed");
	case -EHOSTDOWN:
		return explain(why, err, "the sandbox has ended");
	default:
		return explain(why, err, "cannot talk to the sandbox: %s", strerror(-err));
	}
}

int agent_add_flags(struct strlist *flags, struct buf *why)
{
	autofree char *source = helper_path(INSIDE_NAME);
	autobuf struct buf flag = { 0 };
	const int err = helper_check(INSIDE_NAME, why);

	if (err < 0)
		return err;
	buf_printf(&flag, "--mount=type=bind,readonly,destination=" INSIDE_PATH);
	mounts_append_field(&flag, "source", source);
	strlist_add(flags, take_ptr(&flag.data));
	return 0;
}

static int reach(const struct agent_call *call, struct buf *why)
{
	const int connection = client_connect(call->sandbox, why);

	return connection == -ENOENT ? -EHOSTDOWN : connection;
}

static int receive(struct agent_exec *exec, int connection, int64_t deadline)
{
	struct pollfd slot = { .fd = connection, .events = POLLIN };
	int err;

	while ((err = control_receive(connection, &exec->answer)) == -EAGAIN) {
		err = agent_poll(exec->call, &slot, 1, deadline);
		if (err < 0)
			break;
	}
	return err == -EPIPE ? -EHOSTDOWN : err;
}

/* Fails with `refused` at a CONTROL_FAILED, and with -EHOSTDOWN at a CONTROL_ENDED. */
static int check_answer(const struct control_message *answer, int refused, struct buf *why)
{
	struct command_failure failure;
	struct sandbox_ending ending;

	if (answer->type == CONTROL_FAILED) {
		if (control_decode_failure(&answer->payload, &failure) < 0)
			return agent_explain(why, -EBADMSG);
		return explain(why, refused, "%.*s", CONTROL_MAX_TEXT, failure.message);
	}
	if (answer->type != CONTROL_ENDED)
		return 0;
	agent_explain(why, -EHOSTDOWN);
	if (control_decode_ending(&answer->payload, &ending) == 0 && ending.text[0])
		buf_printf(why, ": %.*s", CONTROL_MAX_TEXT, ending.text);
	return -EHOSTDOWN;
}

/* Takes the result of the control_send() of a request, and waits for the first answer. */
static int await_answer(struct agent_exec *exec, int connection, int sent, int refused,
			struct buf *why)
{
	control_message_reset(&exec->answer);

	/* One that has already hung up may have said why. */
	const int err = sent < 0 && sent != -EPIPE
				? sent
				: receive(exec, connection, agent_deadline(exec->call));
	return err < 0 ? agent_explain(why, err) : check_answer(&exec->answer, refused, why);
}

static int ask(struct agent_exec *exec, enum control_type type, const struct buf *payload,
	       int refused, struct buf *why)
{
	autoclose int connection = reach(exec->call, why);

	if (connection < 0)
		return connection;
	return await_answer(exec, connection, control_send(connection, type, payload, NULL, 0),
			    refused, why);
}

/* The sentry reads the command itself, and must never see a secret's value. */
static int vet(struct agent_exec *exec, const struct command_spec *spec, struct buf *why)
{
	autobuf struct buf payload = { 0 };

	control_encode_command(&payload, spec);
	return ask(exec, CONTROL_VET, &payload, -EPERM, why);
}

static int join_audit(struct agent_exec *exec, const struct command_spec *spec, struct buf *why)
{
	int err = ask(exec, CONTROL_AUDIT, NULL, -EMFILE, why);

	if (err < 0)
		return err;
	err = agent_audit_begin(&exec->audit, &exec->answer, spec, exec->call->labels);
	return err < 0 ? agent_explain(why, err) : 0;
}

/* Returns the guest's end of a stream, and leaves the other in `ours`. */
static int open_stream(bool piped, bool to_guest, int *ours)
{
	int ends[2];

	if (!piped)
		return check(open("/dev/null", O_RDWR | O_CLOEXEC));
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	*ours = ends[to_guest];
	(void)fcntl(*ours, F_SETFL, O_NONBLOCK);
	return ends[!to_guest];
}

static int send_command(struct agent_exec *exec, const struct agent_command *command,
			struct command_spec *spec)
{
	autoclose int input = open_stream(command->input, true, &exec->input);
	autoclose int output = open_stream(command->output, false, &exec->output);
	autoclose int errors = open_stream(command->errors, false, &exec->errors);
	autobuf struct buf payload = { 0 };

	if (input < 0 || output < 0 || errors < 0)
		return MIN(input, MIN(output, errors));
	spec->audit_job = exec->audit.job;
	for (spec->fd_count = 0; spec->fd_count < STANDARD_STREAMS; spec->fd_count++)
		spec->fd_numbers[spec->fd_count] = (int)spec->fd_count;
	control_encode_command(&payload, spec);
	return control_send(exec->connection, CONTROL_EXEC, &payload,
			    (int[]){ input, output, errors }, spec->fd_count);
}

static int enter(struct agent_exec *exec, const struct agent_command *command,
		 struct command_spec *spec, struct buf *why)
{
	exec->connection = reach(exec->call, why);
	if (exec->connection < 0)
		return exec->connection;

	const int err = await_answer(exec, exec->connection, send_command(exec, command, spec),
				     -EHOSTDOWN, why);
	if (err < 0)
		return err;

	struct reader reader = reader_of(exec->answer.payload.data, exec->answer.payload.length);
	exec->output_left = reader_u64(&reader);
	if (exec->answer.type != CONTROL_ADMITTED || reader_finish(&reader) < 0)
		return agent_explain(why, -EBADMSG);
	control_message_reset(&exec->answer);
	return 0;
}

/* SIZE_MAX / 2 if one is too long by itself. */
static size_t room_for(const char *const *words)
{
	size_t total = 0;

	for (; *words; words++) {
		if (strlen(*words) >= MAX_WORD_BYTES)
			return SIZE_MAX / 2;
		total += sizeof(*words) + strlen(*words) + 1;
	}
	return total;
}

static int check_size(const struct command_spec *spec, struct buf *why)
{
	if (room_for(spec->argv) + room_for(spec->envp) <= MAX_COMMAND_BYTES)
		return 0;
	return explain(why, -E2BIG,
		       "the command is too long: a word or a variable has under %u KiB, and all "
		       "together %u MiB; put the rest in a file",
		       MAX_WORD_BYTES >> 10, MAX_COMMAND_BYTES >> 20);
}

/* A failure is final, and belongs in the audit log. */
static int note_failure(struct agent_exec *exec, int err, const struct buf *why)
{
	if (err < 0 && !exec->error) {
		exec->error = err;
		buf_append(&exec->failure, why->data, why->length);
	}
	return err;
}

int agent_exec_start(struct agent_exec *exec, const struct agent_call *call,
		     const struct agent_command *command, struct buf *why)
{
	__attribute__((cleanup(environment_free))) struct environment environment = { 0 };

	*exec = (struct agent_exec)AGENT_EXEC_NONE;
	exec->call = call;
	exec->start = monotonic_ns();
	for (const char *const *entry = command->env; entry && *entry; entry++)
		strlist_add(&environment.entries, xstrdup(*entry));

	int err = environment_build(&environment, &(struct options){ 0 }, (char *[]){ NULL }, why);
	struct command_spec spec = {
		.argv = (const char **)command->argv,
		.envp = environment.envp,
		.workdir = command->folder ?: "",
		.user = call->user ?: "",
		.home_from_user = call->user && !environment.sets_home,
		.name_from_user = call->user && !environment.sets_user,
		.terminal_fd = -1,
	};

	if (err == 0)
		err = check_size(&spec, why);
	if (err == 0)
		err = join_audit(exec, &spec, why);
	if (err == 0)
		err = vet(exec, &spec, why);
	if (err == 0)
		err = enter(exec, command, &spec, why);
	return note_failure(exec, err, why);
}

int agent_exec_wait(struct agent_exec *exec, int64_t deadline, struct buf *why)
{
	if (exec->error)
		return explain(why, exec->error, "%s", exec->failure.data);
	if (exec->ended)
		return 0;

	int err = receive(exec, exec->connection, deadline);
	if (err == -ETIMEDOUT || err == -ECANCELED)
		return agent_explain(why, err);
	err = err < 0 ? agent_explain(why, err) : check_answer(&exec->answer, -ENOEXEC, why);
	if (err == 0 && (exec->answer.type != CONTROL_EXITED ||
			 control_decode_report(&exec->answer.payload, &exec->report) < 0))
		err = agent_explain(why, -EBADMSG);
	control_message_reset(&exec->answer);
	exec->ended = err == 0;
	exec->wait_status = exec->report.wait_status;
	return note_failure(exec, err, why);
}

void agent_exec_signal(const struct agent_exec *exec, int signal, enum signal_scope scope)
{
	autobuf struct buf payload = { 0 };

	control_encode_signal(&payload, &(struct signal_request){ signal, scope });
	(void)control_send(exec->connection, CONTROL_SIGNAL, &payload, NULL, 0);
}

/* A pipe has no MSG_NOSIGNAL. */
static ssize_t write_quietly(int fd, const void *data, size_t size)
{
	sigset_t broken_pipe, before;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	sigprocmask(SIG_BLOCK, &broken_pipe, &before);

	const ssize_t written = check_long(write(fd, data, size));
	if (written == -EPIPE)
		(void)sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	sigprocmask(SIG_SETMASK, &before, NULL);
	return written;
}

int agent_exec_write(struct agent_exec *exec, const void *data, size_t size, int64_t deadline)
{
	struct pollfd slot = { .fd = exec->input, .events = POLLOUT };

	for (size_t done = 0; done < size;) {
		ssize_t written = write_quietly(slot.fd, (const char *)data + done, size - done);

		if (written == -EAGAIN)
			written = agent_poll(exec->call, &slot, 1, deadline);
		if (written < 0)
			return (int)written;
		done += (size_t)written;
	}
	return 0;
}

int agent_exec_account(struct agent_exec *exec, int stream, const void *data, size_t size)
{
	if (stream != STDIN_FILENO) {
		if (size > exec->output_left) {
			exec->output_left = 0;
			exec->report.limit = LIMIT_OUTPUT;
			return -EFBIG;
		}
		exec->output_left -= size;
	}
	agent_audit_io(&exec->audit, stream, data, size);
	return 0;
}

static void leave_output_behind(const struct agent_exec *exec)
{
	int pipes[2];
	uint32_t count = 0;

	if (exec->output >= 0)
		pipes[count++] = exec->output;
	if (exec->errors >= 0)
		pipes[count++] = exec->errors;
	if (count > 0)
		(void)control_send(exec->connection, CONTROL_DISCARD, NULL, pipes, count);
}

void agent_exec_close(struct agent_exec *exec)
{
	if (exec->ended)
		leave_output_behind(exec);
	close_fd(&exec->connection);
	close_fd(&exec->input);
	close_fd(&exec->output);
	close_fd(&exec->errors);
	agent_audit_end(exec);
	control_message_reset(&exec->answer);
	buf_free(&exec->failure);
	*exec = (struct agent_exec)AGENT_EXEC_NONE;
}
