/*
 * A frame is two 32-bit words, the type and the payload's length, and then the payload.
 * Descriptors travel with its first byte.
 */
#include "sentry/control.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	HEADER_TYPE,
	HEADER_LENGTH,
};

union fd_space {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(CONTROL_MAX_FDS * sizeof(int))];
};

static void attach_fds(struct msghdr *msg, union fd_space *space, const int *fds, uint32_t count)
{
	memset(space, 0, sizeof(*space));
	msg->msg_control = space;
	msg->msg_controllen = CMSG_SPACE(count * sizeof(int));
	space->align.cmsg_level = SOL_SOCKET;
	space->align.cmsg_type = SCM_RIGHTS;
	space->align.cmsg_len = CMSG_LEN(count * sizeof(int));
	memcpy(space->bytes + CMSG_LEN(0), fds, count * sizeof(int));
}

/* Leaves in `msg` what remains to be sent after `size` bytes. */
static void advance(struct msghdr *msg, size_t size)
{
	msg->msg_control = NULL;
	msg->msg_controllen = 0;
	while (msg->msg_iovlen > 0 && size >= msg->msg_iov->iov_len) {
		size -= msg->msg_iov->iov_len;
		msg->msg_iov++;
		msg->msg_iovlen--;
	}
	if (msg->msg_iovlen > 0) {
		msg->msg_iov->iov_base = (char *)msg->msg_iov->iov_base + size;
		msg->msg_iov->iov_len -= size;
	}
}

int control_send(int socket, enum control_type type, const struct buf *payload, const int *fds,
		 uint32_t fd_count)
{
	size_t length = payload ? payload->length : 0;
	uint32_t header[2] = { [HEADER_TYPE] = type, [HEADER_LENGTH] = (uint32_t)length };
	struct iovec parts[2] = { { header, sizeof(header) },
				  { payload ? payload->data : NULL, length } };
	struct msghdr msg = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union fd_space space;

	if (length > CONTROL_MAX_PAYLOAD || fd_count > CONTROL_MAX_FDS)
		return -EMSGSIZE;
	if (fd_count > 0)
		attach_fds(&msg, &space, fds, fd_count);
	while (msg.msg_iovlen > 0) {
		ssize_t sent = check_long(sendmsg(socket, &msg, MSG_NOSIGNAL));

		if (sent >= 0)
			advance(&msg, (size_t)sent);
		else if (sent == -EAGAIN)
			(void)poll(&(struct pollfd){ .fd = socket, .events = POLLOUT }, 1, -1);
		else if (sent != -EINTR)
			return sent == -ECONNRESET ? -EPIPE : (int)sent;
	}
	return 0;
}

/* Takes every descriptor that arrived, so that none leaks even where the frame is refused. */
static int collect_fds(struct msghdr *msg, struct control_message *message)
{
	int err = msg->msg_flags & MSG_CTRUNC ? -EBADMSG : 0;

	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(msg); cmsg; cmsg = CMSG_NXTHDR(msg, cmsg)) {
		if (cmsg->cmsg_level != SOL_SOCKET || cmsg->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= cmsg->cmsg_len;
		     at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(cmsg) + at, sizeof(fd));
			if (message->fd_count < CONTROL_MAX_FDS) {
				message->fds[message->fd_count++] = fd;
			} else {
				close(fd);
				err = -EBADMSG;
			}
		}
	}
	return err;
}

/* Never reads past the frame, or the next one's descriptors would come along. */
static int receive_some(int socket, struct control_message *message, void *out, size_t size)
{
	union fd_space space;
	struct msghdr msg = {
		.msg_iov = &(struct iovec){ out, size },
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = sizeof(space),
	};
	ssize_t got = check_long(recvmsg(socket, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));

	if (got == 0 || got == -ECONNRESET)
		return -EPIPE;
	if (got < 0)
		return got == -EINTR ? 0 : (int)got;
	message->received += (size_t)got;
	return collect_fds(&msg, message);
}

int control_receive(int socket, struct control_message *message)
{
	const size_t header_size = sizeof(message->header);

	while (message->received < header_size) {
		int err = receive_some(socket, message, (char *)message->header + message->received,
				       header_size - message->received);
		if (err < 0)
			return err;
	}

	uint32_t type = message->header[HEADER_TYPE], length = message->header[HEADER_LENGTH];
	if (type < CONTROL_CONFIGURE || type >= CONTROL_TYPE_LIMIT || length > CONTROL_MAX_PAYLOAD)
		return -EBADMSG;
	message->type = (enum control_type)type;
	if (message->payload.length < length)
		buf_extend(&message->payload, length);

	while (message->received < header_size + length) {
		size_t have = message->received - header_size;
		int err =
			receive_some(socket, message, message->payload.data + have, length - have);

		if (err < 0)
			return err;
	}
	return 0;
}

int control_peek(int socket, enum control_type *type)
{
	uint32_t word;
	ssize_t got = check_long(recv(socket, &word, sizeof(word), MSG_PEEK | MSG_DONTWAIT));

	if (got == -EAGAIN || got == -EINTR)
		return -EAGAIN;
	/* control_send() never splits a header. */
	if (got != sizeof(word))
		return got > 0 ? -EBADMSG : -EPIPE;
	*type = (enum control_type)MIN(word, CONTROL_TYPE_LIMIT);
	return 0;
}

void control_message_reset(struct control_message *message)
{
	for (uint32_t i = 0; i < message->fd_count; i++)
		close_fd(&message->fds[i]);
	buf_free(&message->payload);
	*message = (struct control_message){ 0 };
}

static struct reader read_payload(const struct buf *payload)
{
	return reader_of(payload->data, payload->length);
}

static uint32_t read_in_range(struct reader *reader, uint32_t least, uint32_t most)
{
	uint32_t value = reader_u32(reader);

	if (value >= least && value <= most)
		return value;
	reader->failed = true;
	return 0;
}

static bool read_bool(struct reader *reader)
{
	return read_in_range(reader, 0, 1);
}

void control_encode_config(struct buf *payload, const struct sandbox_config *config)
{
	buf_put_u32(payload, CONTROL_VERSION);
	buf_put_u32(payload, config->read_only);
	buf_put_u32(payload, config->no_fast_path);
	buf_put_u32(payload, config->platform);
	buf_put_u32(payload, config->project_view);
	buf_put_u32(payload, config->rootfs.kind);
	if (config->rootfs.kind != ROOTFS_HOST)
		buf_put_string(payload, config->rootfs.path);
	buf_put_string(payload, config->certificates ?: "");
	buf_put_u32(payload, config->rule_count);
	for (uint32_t i = 0; i < config->rule_count; i++) {
		buf_put_u32(payload, config->rules[i].kind);
		buf_put_u32(payload, config->rules[i].literal);
		buf_put_string(payload, config->rules[i].pattern);
		buf_put_string(payload, config->rules[i].reason);
	}
	buf_put_u32(payload, config->mount_count);
	for (uint32_t i = 0; i < config->mount_count; i++) {
		buf_put_string(payload, config->mounts[i].source);
		buf_put_string(payload, config->mounts[i].destination);
		buf_put_u32(payload, config->mounts[i].read_only);
	}
	buf_put_u64(payload, config->limits.cpu_time_ms);
	buf_put_u64(payload, config->limits.memory_bytes);
	buf_put_u64(payload, config->limits.disk_bytes);
	buf_put_u32(payload, config->limits.cpus);
	buf_put_u32(payload, config->limits.pids);
	buf_put_u32(payload, config->limits.cap_file_size);
	buf_put_u32(payload, config->named);
	buf_put_u32(payload, config->outlives_command);
}

static const char *read_absolute_path(struct reader *reader)
{
	const char *path = reader_string(reader);

	if (path[0] != '/' || strlen(path) >= PATH_MAX)
		reader->failed = true;
	return path;
}

static void read_rules(struct reader *reader, struct sandbox_config *config)
{
	config->rule_count = read_in_range(reader, 0, CONTROL_MAX_RULES);
	config->rules = xcalloc(config->rule_count, sizeof(*config->rules));
	for (uint32_t i = 0; i < config->rule_count; i++) {
		config->rules[i].kind = read_in_range(reader, RULE_HIDE, RULE_PASSAGE);
		config->rules[i].literal = read_bool(reader);
		config->rules[i].pattern = read_absolute_path(reader);
		config->rules[i].reason = reader_string(reader);
	}
}

static void read_mounts(struct reader *reader, struct sandbox_config *config)
{
	config->mount_count = read_in_range(reader, 0, CONTROL_MAX_MOUNTS);
	config->mounts = xcalloc(config->mount_count, sizeof(*config->mounts));
	for (uint32_t i = 0; i < config->mount_count; i++) {
		config->mounts[i].source = read_absolute_path(reader);
		config->mounts[i].destination = read_absolute_path(reader);
		config->mounts[i].read_only = read_bool(reader);
	}
}

int control_decode_config(const struct buf *payload, struct sandbox_config *config)
{
	struct reader reader = read_payload(payload);

	read_in_range(&reader, CONTROL_VERSION, CONTROL_VERSION);
	config->read_only = read_bool(&reader);
	config->no_fast_path = read_bool(&reader);
	config->platform = read_in_range(&reader, PLATFORM_AUTO, PLATFORM_PTRACE);
	config->project_view = read_bool(&reader);
	config->rootfs.kind = read_in_range(&reader, ROOTFS_HOST, ROOTFS_UNPACKED);
	config->rootfs.path =
		config->rootfs.kind == ROOTFS_HOST ? NULL : read_absolute_path(&reader);
	config->certificates = reader_string(&reader);
	if (!*config->certificates)
		config->certificates = NULL;
	read_rules(&reader, config);
	read_mounts(&reader, config);
	config->limits.cpu_time_ms = reader_u64(&reader);
	config->limits.memory_bytes = reader_u64(&reader);
	config->limits.disk_bytes = reader_u64(&reader);
	config->limits.cpus = reader_u32(&reader);
	config->limits.pids = reader_u32(&reader);
	config->limits.cap_file_size = read_bool(&reader);
	config->named = read_bool(&reader);
	config->outlives_command = read_bool(&reader);

	int err = reader_finish(&reader);
	if (err < 0)
		sandbox_config_free(config);
	return err;
}

void sandbox_config_free(struct sandbox_config *config)
{
	free(take_ptr(&config->rules));
	free(take_ptr(&config->mounts));
}

void control_encode_verdict(struct buf *payload, const struct verdict *verdict)
{
	buf_put_u32(payload, verdict->allowed);
	buf_put_string(payload, verdict->reason);
}

int control_decode_verdict(const struct buf *payload, struct verdict *verdict)
{
	struct reader reader = read_payload(payload);

	verdict->allowed = read_bool(&reader);
	verdict->reason = reader_string(&reader);
	return reader_finish(&reader);
}

static void put_strings(struct buf *payload, const char *const *strings)
{
	uint32_t count = 0;

	while (strings[count])
		count++;
	buf_put_u32(payload, count);
	for (uint32_t i = 0; i < count; i++)
		buf_put_string(payload, strings[i]);
}

static const char **read_strings(struct reader *reader)
{
	/* A string takes a byte or more, so the payload bounds the allocation. */
	uint32_t count = read_in_range(reader, 0, MIN(reader->left, CONTROL_MAX_PAYLOAD));
	const char **strings = xcalloc((size_t)count + 1, sizeof(*strings));

	for (uint32_t i = 0; i < count; i++)
		strings[i] = reader_string(reader);
	return strings;
}

void control_encode_command(struct buf *payload, const struct command_spec *spec)
{
	put_strings(payload, spec->argv);
	put_strings(payload, spec->envp);
	buf_put_string(payload, spec->workdir);
	buf_put_u32(payload, spec->workdir_optional);
	buf_put_string(payload, spec->user);
	buf_put_u32(payload, spec->home_from_user);
	buf_put_u32(payload, spec->name_from_user);
	buf_put_u32(payload, spec->fd_count);
	for (uint32_t i = 0; i < spec->fd_count; i++)
		buf_put_u32(payload, (uint32_t)spec->fd_numbers[i]);
	buf_put_u32(payload, (uint32_t)spec->terminal_fd);
	buf_put_u64(payload, spec->ignored_signals);
	buf_put_u64(payload, spec->blocked_signals);
	buf_put_u32(payload, spec->observed);
	buf_put_u64(payload, spec->audit_job);
}

static bool holds(const int *numbers, uint32_t count, int number)
{
	for (uint32_t i = 0; i < count; i++) {
		if (numbers[i] == number)
			return true;
	}
	return false;
}

/* The numbers are distinct, and the terminal is among them. */
static void read_fd_numbers(struct reader *reader, struct command_spec *spec)
{
	spec->fd_count = read_in_range(reader, 0, CONTROL_MAX_FDS);
	for (uint32_t i = 0; i < spec->fd_count; i++) {
		spec->fd_numbers[i] = (int)read_in_range(reader, 0, INT32_MAX);
		if (holds(spec->fd_numbers, i, spec->fd_numbers[i]))
			reader->failed = true;
	}
	spec->terminal_fd = (int)reader_u32(reader);
	if (spec->terminal_fd != -1 && !holds(spec->fd_numbers, spec->fd_count, spec->terminal_fd))
		reader->failed = true;
}

int control_decode_command(const struct buf *payload, struct command_spec *spec)
{
	struct reader reader = read_payload(payload);

	*spec = (struct command_spec){ 0 };
	spec->argv = read_strings(&reader);
	spec->envp = read_strings(&reader);
	spec->workdir = reader_string(&reader);
	spec->workdir_optional = read_bool(&reader);
	spec->user = reader_string(&reader);
	spec->home_from_user = read_bool(&reader);
	spec->name_from_user = read_bool(&reader);
	read_fd_numbers(&reader, spec);
	spec->ignored_signals = reader_u64(&reader);
	spec->blocked_signals = reader_u64(&reader);
	spec->observed = reader_u32(&reader);
	spec->audit_job = reader_u64(&reader);

	int err = reader_finish(&reader);
	if (err < 0)
		command_spec_free(spec);
	return err;
}

void command_spec_free(struct command_spec *spec)
{
	free(take_ptr(&spec->argv));
	free(take_ptr(&spec->envp));
}

void control_encode_signal(struct buf *payload, const struct signal_request *request)
{
	buf_put_u32(payload, (uint32_t)request->signal);
	buf_put_u32(payload, request->scope);
}

int control_decode_signal(const struct buf *payload, struct signal_request *request)
{
	struct reader reader = read_payload(payload);

	request->signal = (int)read_in_range(&reader, 1, NSIG - 1);
	request->scope = read_in_range(&reader, SIGNAL_COMMAND, SIGNAL_SANDBOX);
	return reader_finish(&reader);
}

void control_encode_report(struct buf *payload, const struct command_report *report)
{
	buf_put_u32(payload, (uint32_t)report->wait_status);
	buf_put_u32(payload, report->limit);
	buf_put_u64(payload, report->cpu_ms);
	buf_put_u64(payload, report->peak_memory_bytes);
	buf_put_u64(payload, report->overlay_bytes);
	buf_put_u64(payload, report->denied);
	buf_put_u64(payload, report->served_calls);
	buf_put_string(payload, report->first_denied);
}

static bool is_final_status(int status)
{
	return WIFEXITED(status) || (WIFSIGNALED(status) && WTERMSIG(status) < NSIG);
}

int control_decode_report(const struct buf *payload, struct command_report *report)
{
	struct reader reader = read_payload(payload);

	report->wait_status = (int)read_in_range(&reader, 0, UINT16_MAX);
	report->limit = read_in_range(&reader, LIMIT_NONE, LIMIT_OUTPUT);
	report->cpu_ms = reader_u64(&reader);
	report->peak_memory_bytes = reader_u64(&reader);
	report->overlay_bytes = reader_u64(&reader);
	report->denied = reader_u64(&reader);
	report->served_calls = reader_u64(&reader);
	if (format_into(report->first_denied, sizeof(report->first_denied), "%s",
			reader_string(&reader)) < 0)
		return -EBADMSG;
	return is_final_status(report->wait_status) ? reader_finish(&reader) : -EBADMSG;
}

void control_encode_failure(struct buf *payload, const struct command_failure *failure)
{
	buf_put_u32(payload, failure->status);
	buf_put_string(payload, failure->message);
}

int control_decode_failure(const struct buf *payload, struct command_failure *failure)
{
	struct reader reader = read_payload(payload);

	failure->status = read_in_range(&reader, EXIT_RUNSBX_FAILED, EXIT_NOT_FOUND);
	failure->message = reader_string(&reader);
	return reader_finish(&reader);
}

void control_encode_status(struct buf *payload, const struct sandbox_status *status)
{
	buf_put_u32(payload, status->state);
	buf_put_u32(payload, (uint32_t)status->exit_status);
	buf_put_u64(payload, status->created);
}

int control_decode_status(struct reader *reader, struct sandbox_status *status)
{
	status->state = read_in_range(reader, SANDBOX_RUNNING, SANDBOX_STOPPED);
	status->exit_status = (int)read_in_range(reader, 0, UINT8_MAX);
	status->created = reader_u64(reader);
	return reader->failed ? -EBADMSG : 0;
}

void control_encode_ending(struct buf *payload, const struct sandbox_ending *ending)
{
	buf_put_u32(payload, (uint32_t)ending->exit_status);
	buf_put_u32(payload, ending->failed);
	buf_put_u32(payload, ending->limit);
	buf_put_string(payload, ending->text);
}

int control_decode_ending(const struct buf *payload, struct sandbox_ending *ending)
{
	struct reader reader = read_payload(payload);

	ending->exit_status = (int)read_in_range(&reader, 0, UINT8_MAX);
	ending->failed = read_bool(&reader);
	ending->limit = read_in_range(&reader, LIMIT_NONE, LIMIT_OUTPUT);
	ending->text = reader_string(&reader);
	return reader_finish(&reader);
}
