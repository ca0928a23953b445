#include "tools/runsbx/server.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "platform/list.h"
#include "tools/runsbx/fork.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/supervise.h"

/* More wait in the listener's queue. */
#define MAX_CONNECTIONS 4096

#define EVENTS_PER_STEP 16

struct server {
	struct run *run;
	int folder, listener, epoll;
	ino_t claim;
	struct list connections;
	size_t connection_count, busy_count;
	int64_t idle_since;
	time_t created;
	enum sandbox_state state;
	bool deleted, forced;
	bool saving;       /* a connection for a checkpoint is open */
	struct buf ending; /* the payload of CONTROL_ENDED, once there is one */
};

struct connection {
	struct list link;
	int fd;
	const struct request_route *route; /* NULL until the request's type is known */
	struct control_message request;
	/* Once the request has been taken up, only the hang-up is awaited. */
	bool served;
	bool postponed; /* until server_proceed() */
};

struct request_route {
	/*
	 * Gets the whole request, and answers it; returns true if the connection is to stay until
	 * either side hangs up or the sandbox ends. With `to_sentry` it is optional, comes before
	 * the request is read, and returns false if it has refused it.
	 */
	bool (*serve)(struct run *run, struct control_message *request, int connection);
	enum control_type type;
	bool to_sentry;
	bool only_looks; /* so the sandbox stays idle */
};

static bool refuse(const struct run *run, int connection, const char *reason)
{
	autofree char *text = xasprintf("sandbox '%s' %s", run->id, reason);
	autobuf struct buf payload = { 0 };

	control_encode_failure(&payload, &(struct command_failure){ EXIT_RUNSBX_FAILED, text });
	(void)control_send(connection, CONTROL_FAILED, &payload, NULL, 0);
	return false;
}

static bool refuse_stopped(const struct run *run, int connection)
{
	return refuse(
		run, connection,
		"has stopped, since its command ended; delete it, and run one with no command");
}

static bool admit_exec(struct run *run, struct control_message *request, int connection)
{
	autobuf struct buf payload = { 0 };

	if (run->server->state == SANDBOX_STOPPED)
		return refuse_stopped(run, connection);
	if (run->server->state == SANDBOX_PAUSED)
		return refuse(run, connection, "is paused; let it go on with runsbx resume");
	buf_put_u64(&payload, run->options->max_output ? run->options->max_output : UINT64_MAX);
	/* This fails if the client has given up, whose command must then not start. */
	return control_send(connection, CONTROL_ADMITTED, &payload, NULL, 0) == 0;
}

static bool admit_checkpoint(struct run *run, struct control_message *request, int connection)
{
	autobuf struct buf description = { 0 };

	if (run->server->state == SANDBOX_STOPPED)
		return refuse(run, connection,
			      "has stopped, so it has no processes to save; take its files with "
			      "runsbx tar, or fork it without --memory");
	description_encode(&description, run);
	/* This fails if the client has given up. */
	return control_send(connection, CONTROL_DESCRIBE, &description, NULL, 0) == 0;
}

static bool note_pause(struct run *run, struct control_message *request, int connection)
{
	if (run->server->state == SANDBOX_STOPPED)
		return refuse_stopped(run, connection);
	run->server->state = request->type == CONTROL_PAUSE ? SANDBOX_PAUSED : SANDBOX_RUNNING;
	return true;
}

static bool tell_status(struct run *run, struct control_message *request, int connection)
{
	autobuf struct buf payload = { 0 };
	const struct sandbox_status status = {
		.state = run->server->state,
		.exit_status = run->server->ending.length ? outcome_exit_status(&run->outcome) : 0,
		.created = (uint64_t)run->server->created,
	};

	control_encode_status(&payload, &status);
	/* Bounded, so that the answer fits the socket whether or not anybody reads it. */
	for (char *const *word = run->command; *word; word++) {
		if (payload.length + strlen(*word) > CONTROL_MAX_TEXT)
			break;
		buf_put_string(&payload, *word);
	}
	(void)control_send(connection, CONTROL_STATUS, &payload, NULL, 0);
	return false;
}

static int64_t last_use(const struct server *server)
{
	return MAX(server->idle_since, server->run->start);
}

static bool tell_traffic(struct run *run, struct control_message *request, int connection)
{
	const struct server *server = run->server;
	autobuf struct buf payload = { 0 };

	if (!egress_tally(&run->egress))
		return refuse(run, connection, "has a relay that does not answer; try again");
	buf_put_u64(&payload,
		    server->busy_count ? 0 : (uint64_t)(monotonic_ns() - last_use(server)));
	buf_put_u64(&payload, run->egress.connections_made);
	buf_put_u64(&payload, run->egress.connections_open);
	(void)control_send(connection, CONTROL_DONE, &payload, NULL, 0);
	return false;
}

static bool await_end(struct run *run, struct control_message *request, int connection)
{
	if (run->server->state != SANDBOX_STOPPED)
		return true;
	(void)control_send(connection, CONTROL_ENDED, &run->server->ending, NULL, 0);
	return false;
}

/* The client hears of the end when the id is free again. */
static bool begin_deletion(struct run *run, struct control_message *request, int connection)
{
	struct server *server = run->server;
	struct reader reader = reader_of(request->payload.data, request->payload.length);
	const uint32_t flags = reader_u32(&reader);
	const bool force = flags & DELETE_FORCE;
	autobuf struct buf was_running = { 0 };

	server->deleted = true;
	/* One that has just been saved is not stuck, however long it takes to die. */
	server->forced |= force && !(flags & DELETE_CHECKPOINTED);
	run->outcome.checkpointed |= flags & DELETE_CHECKPOINTED;
	audit_deletion(connection);
	if (server->state != SANDBOX_STOPPED)
		child_tell(&run->sentry, force ? CONTROL_KILL : CONTROL_TERMINATE, NULL);
	buf_put_u32(&was_running, server->state != SANDBOX_STOPPED);
	(void)control_send(connection, CONTROL_DONE, &was_running, NULL, 0);
	return true;
}

static bool vet_command(struct run *run, struct control_message *request, int connection)
{
	autobuf struct buf why = { 0 };
	struct command_spec spec;

	if (control_decode_command(&request->payload, &spec) < 0)
		return refuse(run, connection, "cannot read the command; pass fewer variables");
	buf_printf(&why, "keeps secrets, and ");
	if (secrets_check(&run->secrets, spec.envp, spec.argv, &why) < 0)
		refuse(run, connection, why.data);
	else
		(void)control_send(connection, CONTROL_DONE, NULL, NULL, 0);
	command_spec_free(&spec);
	return false;
}

static const struct request_route routes[] = {
	{ .type = CONTROL_VET, .serve = vet_command },
	{ .type = CONTROL_EXEC, .to_sentry = true, .serve = admit_exec },
	{ .type = CONTROL_PAUSE, .to_sentry = true, .serve = note_pause },
	{ .type = CONTROL_RESUME, .to_sentry = true, .serve = note_pause },
	{ .type = CONTROL_EXPORT, .to_sentry = true },
	{ .type = CONTROL_CHECKPOINT, .to_sentry = true, .serve = admit_checkpoint },
	{ .type = CONTROL_IMPORT, .to_sentry = true },
	{ .type = CONTROL_APPLIED, .to_sentry = true },
	{ .type = CONTROL_DESCRIBE, .serve = fork_describe },
	{ .type = CONTROL_AUDIT, .serve = audit_admit },
	{ .type = CONTROL_USAGE, .to_sentry = true, .only_looks = true },
	{ .type = CONTROL_ACTIVITY, .to_sentry = true, .only_looks = true },
	{ .type = CONTROL_TRAFFIC, .serve = tell_traffic },
	{ .type = CONTROL_NARROW, .serve = egress_narrow },
	{ .type = CONTROL_STATUS, .serve = tell_status },
	{ .type = CONTROL_WAIT, .serve = await_end },
	{ .type = CONTROL_DELETE, .serve = begin_deletion },
};

static const struct request_route *find_route(enum control_type type)
{
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		if (routes[i].type == type)
			return &routes[i];
	}
	return NULL;
}

/* `connection` is NULL for the listener. */
static int watch(const struct server *server, int operation, struct connection *connection,
		 uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = connection };

	return check(epoll_ctl(server->epoll, operation,
			       connection ? connection->fd : server->listener, &event));
}

void server_proceed(struct server *server)
{
	if (!server)
		return;
	list_for_each(connection, &server->connections, struct connection, link) {
		if (connection->postponed)
			(void)watch(server, EPOLL_CTL_MOD, connection, EPOLLIN);
		connection->postponed = false;
	}
}

static void drop(struct server *server, struct connection *connection)
{
	if (connection->served && connection->route->type == CONTROL_CHECKPOINT) {
		server->saving = false;
		server_proceed(server);
	}
	if (connection->served && connection->route->to_sentry && !connection->route->only_looks) {
		server->busy_count--;
		server->idle_since = monotonic_ns();
	}
	/* The sentry's copy would keep it in the set. */
	(void)watch(server, EPOLL_CTL_DEL, connection, 0);
	close_fd(&connection->fd);
	control_message_reset(&connection->request);
	list_remove(&connection->link);
	free(connection);
	server->connection_count--;
	(void)watch(server, EPOLL_CTL_MOD, NULL, EPOLLIN);
}

/* The request stays unread, with its descriptors. */
static bool hand_to_sentry(struct server *server, struct connection *connection)
{
	struct run *run = server->run;
	const struct request_route *route = connection->route;

	connection->request.type = route->type;
	if (route->serve && !route->serve(run, &connection->request, connection->fd))
		return false;
	if (control_send(run->sentry.socket, CONTROL_CONNECT, NULL, &connection->fd, 1) < 0)
		return refuse(run, connection->fd, "has lost its files; delete it");
	server->busy_count += !route->only_looks;
	server->saving = route->type == CONTROL_CHECKPOINT;
	return true;
}

/* Returns false once the connection is done with. */
static bool attend(struct server *server, struct connection *connection)
{
	if (connection->served || connection->postponed)
		return false;
	if (!connection->route) {
		enum control_type type;
		const int err = control_peek(connection->fd, &type);

		if (err < 0)
			return err == -EAGAIN;
		connection->route = find_route(type);
	}

	const struct request_route *route = connection->route;
	if (!route)
		return refuse(server->run, connection->fd,
			      "does not know this request; use the runsbx that started it");
	/* A sentry whose guests are frozen would refuse it. */
	connection->postponed =
		route->to_sentry && (server->saving || restore_is_pending(&server->run->restore));
	if (connection->postponed)
		return watch(server, EPOLL_CTL_MOD, connection, 0) == 0;

	const int err =
		route->to_sentry ? 0 : control_receive(connection->fd, &connection->request);
	if (err < 0)
		return err == -EAGAIN;
	connection->served =
		route->to_sentry ? hand_to_sentry(server, connection)
				 : route->serve(server->run, &connection->request, connection->fd);
	control_message_reset(&connection->request);
	/* A hang-up is reported without being asked for. */
	return connection->served && watch(server, EPOLL_CTL_MOD, connection, 0) == 0;
}

static struct connection *accept_next(struct server *server)
{
	autoclose int fd = -EMFILE;

	if (server->connection_count < MAX_CONNECTIONS) {
		/* cppcheck-suppress nullPointer ; the address is optional */
		fd = check(accept4(server->listener, NULL, NULL, SOCK_CLOEXEC));
	}
	/* Until another has left. */
	if (fd == -EMFILE && server->connection_count > 0)
		(void)watch(server, EPOLL_CTL_MOD, NULL, 0);
	if (fd < 0 || state_peer(fd) < 0)
		return NULL;

	struct connection *connection = xcalloc(1, sizeof(*connection));
	connection->fd = take_fd(&fd);
	list_append(&server->connections, &connection->link);
	server->connection_count++;
	return connection;
}

static void admit(struct server *server)
{
	struct connection *connection = accept_next(server);

	if (connection &&
	    (watch(server, EPOLL_CTL_ADD, connection, EPOLLIN) < 0 || !attend(server, connection)))
		drop(server, connection);
}

int server_fd(const struct server *server)
{
	return server ? server->epoll : -1;
}

void server_step(struct server *server)
{
	struct epoll_event events[EVENTS_PER_STEP];
	const int count = server ? epoll_wait(server->epoll, events, EVENTS_PER_STEP, 0) : 0;

	for (int i = 0; i < count; i++) {
		struct connection *connection = events[i].data.ptr;

		if (!connection)
			admit(server);
		else if (!attend(server, connection))
			drop(server, connection);
	}
}

int64_t server_idle_deadline(const struct server *server)
{
	if (!server || !server->run->options->idle_timeout_ns || server->busy_count > 0 ||
	    server->state == SANDBOX_PAUSED)
		return NEVER;
	return last_use(server) + server->run->options->idle_timeout_ns;
}

bool server_was_forced(const struct server *server)
{
	return server && server->forced;
}

int server_open(struct run *run, struct buf *why)
{
	int err = state_check_id(run->id, why);
	if (err < 0)
		return err;

	struct server *server = run->server = xcalloc(1, sizeof(*server));
	*server = (struct server){ .run = run, .listener = -1, .epoll = -1, .created = time(NULL) };
	server->state = run->options->paused ? SANDBOX_PAUSED : SANDBOX_RUNNING;
	server->folder = state_open(true, why);
	if (server->folder < 0)
		return server->folder;
	err = server->listener = state_claim(server->folder, run->id, &server->claim);
	if (err == -EEXIST)
		return explain(why, err,
			       "sandbox '%s' already exists; delete it, or choose another id",
			       run->id);
	if (err >= 0)
		err = server->epoll = check(epoll_create1(EPOLL_CLOEXEC));
	if (err >= 0)
		err = watch(server, EPOLL_CTL_ADD, NULL, EPOLLIN);
	if (err < 0)
		return explain(why, err,
			       "cannot make the control socket of sandbox '%s': %s; set "
			       "RUNSBX_STATE_DIR to a local folder that you can write",
			       run->id, strerror(-err));
	return 0;
}

static void announce_end(struct server *server, struct connection *connection)
{
	struct pollfd slot = { .fd = connection->fd, .events = POLLOUT };

	if (server->ending.length && poll(&slot, 1, 0) > 0)
		(void)control_send(connection->fd, CONTROL_ENDED, &server->ending, NULL, 0);
	(void)shutdown(connection->fd, SHUT_RDWR);
	drop(server, connection);
}

static void linger(struct server *server)
{
	list_for_each(connection, &server->connections, struct connection, link) {
		if (connection->served && (connection->route->type == CONTROL_WAIT ||
					   connection->route->type == CONTROL_EXEC))
			announce_end(server, connection);
	}
	while (!server->deleted) {
		const int64_t deadline = MIN(server->run->deadline, server_idle_deadline(server));
		struct pollfd slot = { .fd = server->epoll, .events = POLLIN };

		if (monotonic_ns() >= deadline || poll_until(&slot, 1, deadline) < 0)
			return;
		server_step(server);
	}
}

void server_finish(struct server *server, const char *text)
{
	if (!server)
		return;

	const struct run *run = server->run;
	const struct outcome *outcome = &run->outcome;
	autofree char *shown = xasprintf("%.*s", CONTROL_MAX_TEXT, text);
	const struct sandbox_ending ending = {
		.exit_status = outcome_exit_status(outcome),
		.failed = outcome->failure != 0,
		.limit = outcome->command.limit,
		.text = shown,
	};

	control_encode_ending(&server->ending, &ending);
	server->state = SANDBOX_STOPPED;
	if (run->options->detach && outcome->started && !server->deleted && !run->told_to_end &&
	    outcome->command.limit != LIMIT_TIMEOUT)
		linger(server);
}

void server_close(struct server *server)
{
	if (!server)
		return;
	if (server->listener >= 0) {
		state_release(server->folder, server->run->id, server->claim);
		/* Those in the queue are to learn how it ended, too. It is too late to serve them.
		 */
		while (accept_next(server))
			continue;
	}
	list_for_each(connection, &server->connections, struct connection, link)
		announce_end(server, connection);
	close_fd(&server->listener);
	close_fd(&server->epoll);
	close_fd(&server->folder);
	buf_free(&server->ending);
	free(server);
}
