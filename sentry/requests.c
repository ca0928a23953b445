#include "sentry/requests.h"

#include "sentry/checkpoint/restore.h"
#include "sentry/checkpoint/save.h"
#include "sentry/files.h"
#include "sentry/gauge.h"
#include "sentry/jobs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

/* So that a talkative client cannot starve the guests. */
#define MESSAGES_PER_TURN 16

static const struct {
	enum control_type type;
	/* Ends the request, now or later. */
	void (*serve)(struct request *request);
} handlers[] = {
	{ CONTROL_EXEC, jobs_serve_exec },
	{ CONTROL_PAUSE, jobs_serve_pause },
	{ CONTROL_RESUME, jobs_serve_pause },
	{ CONTROL_EXPORT, files_serve_export },
	{ CONTROL_IMPORT, files_serve_import },
	{ CONTROL_APPLIED, files_serve_applied },
	{ CONTROL_USAGE, gauge_serve },
	{ CONTROL_CHECKPOINT, save_serve },
	{ CONTROL_ACTIVITY, gauge_serve_activity },
};

void request_reply(struct request *request, enum control_type type, const struct buf *payload,
		   const int *fds, uint32_t fd_count)
{
	struct pollfd slot = { .fd = request->watch.fd, .events = POLLOUT };

	if (poll(&slot, 1, 0) > 0)
		(void)control_send(slot.fd, type, payload, fds, fd_count);
}

void request_end(struct request *request)
{
	watch_stop(&request->watch);
	/* runsbx holds a copy, to see this. */
	shutdown(request->watch.fd, SHUT_RDWR);
	close_fd(&request->watch.fd);
	control_message_reset(&request->message);
	control_message_reset(&request->incoming);
	free(request);
}

void request_answer(struct request *request, enum control_type type, const struct buf *payload)
{
	request_reply(request, type, payload, NULL, 0);
	request_end(request);
}

void request_fail(struct request *request, enum exit_status status, const char *format, ...)
{
	autobuf struct buf payload = { 0 };
	char message[CONTROL_MAX_TEXT];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	control_encode_failure(&payload, &(struct command_failure){ status, message });
	request_answer(request, CONTROL_FAILED, &payload);
}

static void dispatch(struct request *request)
{
	if (save_is_under_way() || restore_is_expected()) {
		request_fail(request, EXIT_RUNSBX_FAILED,
			     "the sandbox is being checkpointed or restored; try again when that "
			     "is done");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		if (handlers[i].type == request->message.type) {
			handlers[i].serve(request);
			return;
		}
	}
	request_fail(request, EXIT_RUNSBX_FAILED,
		     "the sandbox does not know this request; use the runsbx that started it");
}

static void on_follow_up(struct watch *watch, uint32_t events)
{
	struct request *request = container_of(watch, struct request, watch);

	if (!request->heard) {
		watch_stop(watch);
		return;
	}
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		int err = control_receive(watch->fd, &request->incoming);

		if (err == -EAGAIN)
			return;
		request->heard(request, err < 0 ? NULL : &request->incoming);
		if (err < 0) {
			request_end(request);
			return;
		}
		control_message_reset(&request->incoming);
	}
}

static void refuse_unread(struct request *request)
{
	request_fail(
		request, EXIT_RUNSBX_FAILED,
		"the sandbox has no room for this request; let other commands end, or start it "
		"under a higher ulimit -n");
}

static void on_request(struct watch *watch, uint32_t events)
{
	struct request *request = container_of(watch, struct request, watch);
	int err = control_receive(watch->fd, &request->message);

	if (err == 0) {
		watch->ready = on_follow_up;
		dispatch(request);
	} else if (err != -EAGAIN) {
		refuse_unread(request);
	}
}

bool requests_reserve(bool hold)
{
	static int spare = -1;

	if (!hold)
		close_fd(&spare);
	else if (spare < 0)
		spare = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return spare >= 0;
}

void requests_accept(int connection)
{
	struct request *request = xcalloc(1, sizeof(*request));

	request->watch = (struct watch){ .fd = connection, .ready = on_request, .lasting = true };
	if (!requests_reserve(true) || watch_start(&request->watch, EPOLLIN) < 0)
		refuse_unread(request);
	else
		on_request(&request->watch, EPOLLIN);
}
