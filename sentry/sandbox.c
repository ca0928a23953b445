#include "sentry/sandbox.h"

#include "fs/quota.h"
#include "net/egress.h"
#include "platform/trap.h"
#include "sentry/dispatch.h"
#include "sentry/limits.h"
#include "sentry/observe/observe.h"
#include "sentry/requests.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

static bool outlives_guests;

static _Noreturn void send_and_exit(enum control_type type, struct buf *payload)
{
	/* If runsbx is gone, there is nobody to tell. */
	control_send(CONTROL_FD, type, payload, NULL, 0);
	buf_free(payload);
	exit(0);
}

void sandbox_fail(enum exit_status status, const char *format, ...)
{
	struct buf payload = { 0 };
	char message[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	trap_kill_all();
	control_encode_failure(&payload, &(struct command_failure){ status, message });
	send_and_exit(CONTROL_FAILED, &payload);
}

int refusal_set(struct refusal *refusal, enum exit_status status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	(void)vsnprintf(refusal->message, sizeof(refusal->message), format, args);
	va_end(args);
	refusal->status = status;
	return -ECANCELED;
}

void sandbox_refuse(const struct refusal *refusal)
{
	sandbox_fail(refusal->status, "%s", refusal->message);
}

void sandbox_answer(const struct verdict *verdict)
{
	struct buf payload = { 0 };

	control_encode_verdict(&payload, verdict);
	send_and_exit(CONTROL_VERDICT, &payload);
}

static uint64_t milliseconds(struct timeval time)
{
	return (uint64_t)(time.tv_sec * 1000 + time.tv_usec / 1000);
}

uint64_t sandbox_cpu_ms(const struct rusage *usage)
{
	return milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime);
}

void sandbox_outlive_guests(void)
{
	outlives_guests = true;
}

/* Signals and the like may have crossed EXITED, and concern nobody now. */
static void on_late_control(struct watch *watch, uint32_t events)
{
	static struct control_message message;
	int err;

	while ((err = control_receive(watch->fd, &message)) == 0) {
		if (message.type == CONTROL_CONNECT && message.fd_count == 1)
			requests_accept(take_fd(&message.fds[0]));
		control_message_reset(&message);
	}
	if (err != -EAGAIN)
		exit(0);
}

/* A limit may be reached in the midst of a guest's call, so nothing of the guests' runs again. */
static _Noreturn void serve_files(void)
{
	static struct watch control = { .ready = on_late_control, .lasting = true };

	control.fd = fcntl(CONTROL_FD, F_DUPFD_CLOEXEC, 0);
	if (watch_start(&control, EPOLLIN) < 0)
		exit(0);
	loop_wind_down();
	for (;;)
		loop_turn();
}

void sandbox_finish(int wait_status, enum limit_kind limit)
{
	struct buf payload = { 0 };
	struct rusage guests;

	trap_kill_all();
	getrusage(RUSAGE_CHILDREN, &guests);

	enum limit_kind overrun = limits_final_check();
	struct command_report report = {
		.wait_status = wait_status,
		.limit = limit ? limit : overrun,
		.cpu_ms = sandbox_cpu_ms(&guests),
		.peak_memory_bytes = MAX((uint64_t)guests.ru_maxrss * 1024, limits_peak_memory()),
		.overlay_bytes = quota_used(),
		.denied = dispatch_denied(),
		.served_calls = dispatch_served(),
	};
	format_into(report.first_denied, sizeof(report.first_denied), "%s", egress_first_denied());
	observe_finish();
	control_encode_report(&payload, &report);
	if (!outlives_guests)
		send_and_exit(CONTROL_EXITED, &payload);
	outlives_guests = false;
	control_send(CONTROL_FD, CONTROL_EXITED, &payload, NULL, 0);
	buf_free(&payload);
	serve_files();
}
