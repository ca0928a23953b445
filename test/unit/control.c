#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "sentry/control.h"

static int ends[2];
static struct control_message message;
static struct buf payload;

static void connect_ends(void)
{
	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
}

static void release(void)
{
	control_message_reset(&message);
	buf_free(&payload);
	close_fd(&ends[0]);
	close_fd(&ends[1]);
}

TestSuite(control, .init = connect_ends, .fini = release, .timeout = 30);

Test(control, descriptors_stay_with_their_frame)
{
	int pipe_ends[2];
	char byte;

	cr_assert_eq(pipe2(pipe_ends, O_NONBLOCK), 0);
	buf_put_string(&payload, "abc");
	cr_assert_eq(control_send(ends[0], CONTROL_KILL, NULL, NULL, 0), 0);
	cr_assert_eq(control_send(ends[0], CONTROL_START, &payload, &pipe_ends[1], 1), 0);
	close(pipe_ends[1]);

	cr_assert_eq(control_receive(ends[1], &message), 0);
	cr_expect(message.type == CONTROL_KILL && !message.payload.length && !message.fd_count);
	control_message_reset(&message);

	cr_assert_eq(control_receive(ends[1], &message), 0);
	cr_assert(message.type == CONTROL_START && message.fd_count == 1);
	cr_expect_str_eq(message.payload.data, "abc");
	cr_expect_eq(fcntl(message.fds[0], F_GETFD), FD_CLOEXEC);
	cr_expect_eq(read(pipe_ends[0], &byte, 1), -1);
	control_message_reset(&message);
	cr_expect_eq(read(pipe_ends[0], &byte, 1), 0, "the reset left the descriptor open");
	close(pipe_ends[0]);
}

Test(control, a_frame_may_arrive_a_byte_at_a_time)
{
	buf_put_u32(&payload, CONTROL_FAILED);
	buf_put_u32(&payload, 3);
	buf_put_string(&payload, "ab");
	for (size_t i = 0; i < payload.length; i++) {
		cr_assert_eq(control_receive(ends[1], &message), -EAGAIN);
		cr_assert_eq(write(ends[0], payload.data + i, 1), 1);
	}
	cr_assert_eq(control_receive(ends[1], &message), 0);
	cr_expect_eq(message.payload.length, 3);
	cr_expect_str_eq(message.payload.data, "ab");
}

static void *send_payload(void *result)
{
	*(int *)result = control_send(ends[0], CONTROL_START, &payload, ends, 1);
	return NULL;
}

Test(control, a_frame_may_outgrow_the_socket)
{
	pthread_t sender;
	int sent = -1, err;

	for (uint32_t i = 0; i < CONTROL_MAX_PAYLOAD / sizeof(i); i++)
		buf_put_u32(&payload, i);
	cr_assert_eq(pthread_create(&sender, NULL, send_payload, &sent), 0);
	while ((err = control_receive(ends[1], &message)) == -EAGAIN)
		poll(&(struct pollfd){ .fd = ends[1], .events = POLLIN }, 1, -1);
	pthread_join(sender, NULL);
	cr_assert(sent == 0 && err == 0 && message.payload.length == payload.length);
	cr_expect_eq(memcmp(message.payload.data, payload.data, payload.length), 0);
	cr_expect_eq(message.fd_count, 1);

	buf_append(&payload, "", 1);
	cr_expect_eq(control_send(ends[0], CONTROL_START, &payload, NULL, 0), -EMSGSIZE);
}

Test(control, a_header_beyond_the_limits_is_refused)
{
	const uint32_t headers[][2] = { { 0, 0 },
					{ 1000, 0 },
					{ CONTROL_START, CONTROL_MAX_PAYLOAD + 1 } };

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		cr_assert_eq(write_all(ends[0], headers[i], sizeof(headers[i])), 0);
		cr_expect_eq(control_receive(ends[1], &message), -EBADMSG);
		control_message_reset(&message);
	}
}

Test(control, a_lost_peer_is_an_error_and_no_signal)
{
	cr_assert_eq(write(ends[0], "\1", 1), 1);
	close_fd(&ends[0]);
	cr_expect_eq(control_receive(ends[1], &message), -EPIPE);
	cr_expect_eq(control_send(ends[1], CONTROL_KILL, NULL, NULL, 0), -EPIPE);
}

static struct command_spec sample_command(void)
{
	static const char *argv[] = { "sh", "", NULL }, *envp[] = { "A=1", NULL };

	return (struct command_spec){
		.argv = argv,
		.envp = envp,
		.workdir = "/tmp",
		.workdir_optional = true,
		.user = "root",
		.name_from_user = true,
		.fd_count = 2,
		.fd_numbers = { 9, 1 },
		.terminal_fd = 1,
		.ignored_signals = 1,
		.blocked_signals = UINT64_C(1) << 63,
	};
}

static int round_trip(const struct command_spec *spec, struct command_spec *decoded)
{
	buf_truncate(&payload, 0);
	control_encode_command(&payload, spec);
	return control_decode_command(&payload, decoded);
}

Test(control, a_command_survives_the_trip)
{
	struct command_spec spec = sample_command(), got;

	cr_assert_eq(round_trip(&spec, &got), 0);
	cr_expect(streq(got.argv[0], "sh") && streq(got.argv[1], "") && !got.argv[2]);
	cr_expect(streq(got.envp[0], "A=1") && !got.envp[1]);
	cr_expect(streq(got.workdir, "/tmp") && got.workdir_optional);
	cr_expect(streq(got.user, "root") && !got.home_from_user && got.name_from_user);
	cr_expect(got.fd_count == 2 && got.fd_numbers[0] == 9 && got.fd_numbers[1] == 1);
	cr_expect_eq(got.terminal_fd, 1);
	cr_expect(got.ignored_signals == 1 && got.blocked_signals == spec.blocked_signals);
	command_spec_free(&got);
}

Test(control, a_command_of_another_length_is_refused)
{
	struct command_spec spec = sample_command(), got;

	control_encode_command(&payload, &spec);
	for (struct buf cut = payload; cut.length-- > 0;)
		cr_expect_eq(control_decode_command(&cut, &got), -EBADMSG, "at %zu", cut.length);
	buf_append(&payload, "", 1);
	cr_expect_eq(control_decode_command(&payload, &got), -EBADMSG);

	buf_truncate(&payload, 0);
	buf_put_u32(&payload, UINT32_MAX);
	cr_expect_eq(control_decode_command(&payload, &got), -EBADMSG);
}

Test(control, a_command_that_makes_no_sense_is_refused)
{
	struct command_spec specs[3], got;

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
		specs[i] = sample_command();
	specs[1].fd_numbers[0] = 1;
	specs[2].fd_numbers[0] = -1;
	specs[0].terminal_fd = 0;
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
		cr_expect_eq(round_trip(&specs[i], &got), -EBADMSG, "case %zu", i);
}

Test(control, a_configuration_needs_the_same_version)
{
	struct sandbox_config config = { .read_only = true, .platform = PLATFORM_PTRACE }, got;

	control_encode_config(&payload, &config);
	cr_assert_eq(control_decode_config(&payload, &got), 0);
	cr_expect(got.read_only && got.platform == PLATFORM_PTRACE);
	sandbox_config_free(&got);
	payload.data[0]++;
	cr_expect_eq(control_decode_config(&payload, &got), -EBADMSG);
}

Test(control, a_signal_must_exist)
{
	const struct signal_request requests[] = {
		{ SIGINT, SIGNAL_GROUP },
		{ 0, SIGNAL_GROUP },
		{ NSIG, SIGNAL_GROUP },
		{ SIGINT, SIGNAL_SANDBOX + 1 },
	};
	struct signal_request got;

	control_encode_signal(&payload, &requests[0]);
	cr_assert_eq(control_decode_signal(&payload, &got), 0);
	cr_expect(got.signal == SIGINT && got.scope == SIGNAL_GROUP);
	for (size_t i = 1; i < ARRAY_SIZE(requests); i++) {
		buf_truncate(&payload, 0);
		control_encode_signal(&payload, &requests[i]);
		cr_expect_eq(control_decode_signal(&payload, &got), -EBADMSG, "case %zu", i);
	}
}

Test(control, a_report_must_tell_of_an_end)
{
	const int not_ends[] = { W_STOPCODE(SIGSTOP), W_EXITCODE(0, 100), 0xffff, -1 };
	struct command_report report = { W_EXITCODE(7, 0), LIMIT_DISK, 1, 2, 3, 4, 5, "a.test" },
			      got;

	control_encode_report(&payload, &report);
	cr_assert_eq(control_decode_report(&payload, &got), 0);
	cr_expect(WEXITSTATUS(got.wait_status) == 7 && got.limit == LIMIT_DISK);
	cr_expect(got.cpu_ms == 1 && got.peak_memory_bytes == 2);
	cr_expect(got.overlay_bytes == 3 && got.denied == 4 && streq(got.first_denied, "a.test") &&
		  got.served_calls == 5);
	for (size_t i = 0; i < ARRAY_SIZE(not_ends); i++) {
		report.wait_status = not_ends[i];
		buf_truncate(&payload, 0);
		control_encode_report(&payload, &report);
		cr_expect_eq(control_decode_report(&payload, &got), -EBADMSG, "case %zu", i);
	}
}

Test(control, a_failure_cannot_pass_for_success)
{
	struct command_failure got;

	control_encode_failure(&payload, &(struct command_failure){ EXIT_NOT_FOUND, "gone" });
	cr_assert_eq(control_decode_failure(&payload, &got), 0);
	cr_expect(got.status == EXIT_NOT_FOUND && streq(got.message, "gone"));
	payload.data[0] = 0;
	cr_expect_eq(control_decode_failure(&payload, &got), -EBADMSG);
}
