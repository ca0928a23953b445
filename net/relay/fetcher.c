#include "net/relay/fetcher.h"

#include <signal.h>
#include <sys/socket.h>

#define TIMEOUT_NS (30 * NS_PER_SEC)

/* An answer is one of these, and then the value if it is the first. */
enum outcome {
	FETCHED,
	FETCH_FAILED,
	FETCH_TIMED_OUT,
	FETCH_UNFIT,
};

static const char *const faults[] = {
	[FETCH_FAILED] = "failed",
	[FETCH_TIMED_OUT] = "took more than 30 seconds",
	[FETCH_UNFIT] = "did not print one line",
};

static enum outcome fetch(struct secret_command *command, struct buf *value)
{
	command->deadline = monotonic_ns() + TIMEOUT_NS;

	const int status = secret_command_run(command, value);
	if (status == -ETIMEDOUT)
		return FETCH_TIMED_OUT;
	if (status != 0 && status != -EFBIG)
		return FETCH_FAILED;
	return secret_tidy(value) ? FETCH_UNFIT : FETCHED;
}

static _Noreturn void serve(int socket, struct secret_command command)
{
	char request;

	/* The relay's sockets must close when it ends, whatever a command is doing. */
	command.caller = dup2(socket, STDERR_FILENO + 1);
	closefrom(STDERR_FILENO + 2);
	while (recv(command.caller, &request, 1, 0) == 1) {
		autobuf struct buf value = { 0 };
		autobuf struct buf answer = { 0 };
		const enum outcome outcome = fetch(&command, &value);

		buf_put_u32(&answer, outcome);
		buf_put_string(&answer, outcome == FETCHED ? value.data : "");
		(void)send(command.caller, answer.data, answer.length, MSG_NOSIGNAL);
	}
	_exit(0);
}

static void take_answer(struct watch *watch, uint32_t events)
{
	struct fetcher *fetcher = container_of(watch, struct fetcher, watch);
	static char data[2 * SECRET_MAX_SIZE];
	const ssize_t size = recv(watch->fd, data, sizeof(data), MSG_DONTWAIT);
	struct reader answer = reader_of(data, (size_t)MAX(size, 0));
	enum outcome outcome = reader_u32(&answer);
	const char *value = reader_string(&answer);

	if (reader_finish(&answer) < 0 || outcome >= ARRAY_SIZE(faults)) {
		outcome = FETCH_FAILED;
		watch_stop(watch);
		close_fd(&watch->fd);
	}
	fetcher->busy = false;
	fetcher->done(fetcher, outcome == FETCHED ? value : NULL, faults[outcome]);
}

int fetcher_start(struct fetcher *fetcher, const struct secret_command *command)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];
	const pid_t pid = check(fork());

	if (pid == 0) {
		close_fd(&ours);
		serve(theirs, *command);
	}
	if (pid < 0)
		return pid;
	fetcher->watch = (struct watch){ .fd = take_fd(&ours), .ready = take_answer };
	return watch_start(&fetcher->watch, EPOLLIN);
}

int fetcher_ask(struct fetcher *fetcher)
{
	if (send(fetcher->watch.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return last_error();
	fetcher->busy = true;
	return 0;
}
