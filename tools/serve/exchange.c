#include "tools/serve/exchange.h"

#include "tools/serve/connection.h"
#include "tools/serve/lock.h"
#include "tools/serve/request.h"
#include "tools/serve/router.h"

/*
 * Most clients send all of a body before they read the reply, and see only a reset if the server
 * hangs up first. So this much of one that was refused is read and dropped.
 */
#define MAX_DRAINED_BYTES (64u << 20)

#define STREAM_BLOCK_BYTES 65536

static atomic_size_t control_requests;

size_t exchange_control_requests(void)
{
	return control_requests;
}

void exchange_note_connection(void *unused, struct MHD_Connection *peer, void **context,
			      enum MHD_ConnectionNotificationCode event)
{
	if (event == MHD_CONNECTION_NOTIFY_STARTED)
		*context = connection_open(
			MHD_get_connection_info(peer, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd);
	else if (*context)
		connection_close(take_ptr(context));
}

static struct connection *connection_of(struct MHD_Connection *peer)
{
	return MHD_get_connection_info(peer, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

size_t exchange_unescape(void *unused, struct MHD_Connection *peer, char *text)
{
	const size_t length = MHD_http_unescape(text);

	connection_of(peer)->target_has_nul |= strlen(text) != length;
	return length;
}

static enum MHD_Result copy_value(void *context, enum MHD_ValueKind kind, const char *name,
				  size_t name_size, const char *value, size_t value_size)
{
	struct request *request = context;
	struct strlist *pairs = kind == MHD_HEADER_KIND ? &request->headers : &request->query;

	if (strlen(name) != name_size || (value && strlen(value) != value_size))
		request->has_nul = true;
	strlist_add(pairs, xstrdup(name));
	strlist_add(pairs, xstrdup(value ?: ""));
	return MHD_YES;
}

static void request_free(struct request *request)
{
	free(request->method);
	free(request->path);
	free(request->parameter);
	strlist_free(&request->headers);
	strlist_free(&request->query);
	strlist_free(&request->reply_headers);
	buf_free(&request->reply_body);
	pthread_cond_destroy(&request->changed);
	pthread_mutex_destroy(&request->lock);
	free(request);
}

static void *run_handler(void *context)
{
	struct request *request = context;

	router_dispatch(request);

	HOLD(&request->lock);
	request->handled = true;
	pthread_cond_broadcast(&request->changed);
	return NULL;
}

static struct request *request_start(struct MHD_Connection *peer, const char *method,
				     const char *path)
{
	struct connection *connection = connection_of(peer);
	struct request *request = xcalloc(1, sizeof(*request));
	pthread_attr_t attributes;

	*request = (struct request){
		.method = xstrdup(method),
		.path = xstrdup(path),
		.has_nul = connection->target_has_nul,
		.connection = connection,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	connection->target_has_nul = false;
	random_digits(request->id, RANDOM_DIGITS);
	http_add_header(request, REQUEST_ID_HEADER, request->id);
	MHD_get_connection_values_n(peer, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, copy_value,
				    request);

	control_requests += !http_header(request, SANDBOX_HEADER);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	request->has_thread =
		pthread_create(&request->thread, &attributes, run_handler, request) == 0;
	pthread_attr_destroy(&attributes);
	if (!request->has_thread)
		http_fail(request, HTTP_UNAVAILABLE,
			  "the host allows the server no more threads; try again");
	return request;
}

static ssize_t pull_reply(void *context, uint64_t offset, char *data, size_t size)
{
	struct request *request = context;
	HOLD(&request->lock);

	connection_stop_clock(request->connection);
	while (!request->out.left && !request->handled && !request->aborted)
		pthread_cond_wait(&request->changed, &request->lock);
	connection_await_client(request->connection);
	if (request->out.left)
		return (ssize_t)request_take(request, &request->out, data, size);
	if (request->aborted || request->stream_length != HTTP_UNKNOWN_LENGTH)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	return MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result queue_reply(struct MHD_Connection *peer, struct request *request)
{
	const struct strlist *headers = &request->reply_headers;
	struct MHD_Response *response =
		request->streams ? MHD_create_response_from_callback(request->stream_length,
								     STREAM_BLOCK_BYTES, pull_reply,
								     request, NULL)
				 : MHD_create_response_from_buffer(request->reply_body.length,
								   request->reply_body.data,
								   MHD_RESPMEM_PERSISTENT);

	if (!response)
		return MHD_NO;
	for (size_t i = 0; i < headers->count; i += 2)
		(void)MHD_add_response_header(response, headers->items[i], headers->items[i + 1]);

	const enum MHD_Result result = MHD_queue_response(peer, request->status, response);
	MHD_destroy_response(response);
	connection_await_client(request->connection);
	return result;
}

/* These three wait for the handler, and return the reply's status if there is one by then. */

static unsigned await_interest(struct request *request)
{
	HOLD(&request->lock);

	while (!request->wants_body && !request->status)
		pthread_cond_wait(&request->changed, &request->lock);
	return request->status;
}

static unsigned lend_body(struct request *request, const char *data, size_t size)
{
	HOLD(&request->lock);

	request->in = (struct loan){ data, size };
	pthread_cond_broadcast(&request->changed);
	while (request->in.left && !request->status)
		pthread_cond_wait(&request->changed, &request->lock);
	request->drained += request->in.left;
	request->in = (struct loan){ 0 };
	return request->status;
}

static unsigned await_reply(struct request *request)
{
	HOLD(&request->lock);

	request->body_ended = true;
	pthread_cond_broadcast(&request->changed);
	while (!request->status)
		pthread_cond_wait(&request->changed, &request->lock);
	return request->status;
}

/* A reply can be sent only now, which ends the connection, or else after all of the body. */
static enum MHD_Result take_headers(struct MHD_Connection *peer, struct request *request)
{
	const uint64_t length = request_body_length(request);

	connection_stop_clock(request->connection);
	if (length > 0 && await_interest(request) &&
	    (http_header(request, "Expect") || request_is_ambiguous(request) ||
	     (length != HTTP_UNKNOWN_LENGTH && length > MAX_DRAINED_BYTES)))
		return queue_reply(peer, request);
	connection_await_client(request->connection);
	return MHD_YES;
}

/* What is dropped buys the client no more time. */
static enum MHD_Result take_body(struct request *request, const char *data, size_t size)
{
	const int64_t deadline = request->connection->deadline;

	connection_stop_clock(request->connection);
	if (!lend_body(request, data, size) || request->heard_out) {
		connection_await_client(request->connection);
		return MHD_YES;
	}
	request->connection->deadline = MIN(deadline, monotonic_ns() + STRANGER_PATIENCE_NS);
	return request->drained <= MAX_DRAINED_BYTES ? MHD_YES : MHD_NO;
}

enum MHD_Result exchange_step(void *unused, struct MHD_Connection *peer, const char *path,
			      const char *method, const char *version, const char *data,
			      size_t *size, void **context)
{
	struct request *request = *context;
	const size_t length = *size;

	if (!request)
		return take_headers(peer, *context = request_start(peer, method, path));
	*size = 0;
	if (length > 0)
		return take_body(request, data, length);
	connection_stop_clock(request->connection);
	(void)await_reply(request);
	return queue_reply(peer, request);
}

static void tell_gone(struct request *request)
{
	HOLD(&request->lock);

	request->gone = true;
	pthread_cond_broadcast(&request->changed);
}

void exchange_end(void *unused, struct MHD_Connection *peer, void **context,
		  enum MHD_RequestTerminationCode outcome)
{
	struct request *request = take_ptr(context);

	if (!request)
		return;
	tell_gone(request);
	/* For a handler in http_wait(). */
	if (outcome != MHD_REQUEST_TERMINATED_COMPLETED_OK)
		(void)shutdown(request->connection->fd, SHUT_RDWR);
	if (request->has_thread)
		pthread_join(request->thread, NULL);
	connection_await_client(request->connection);
	control_requests -= !http_header(request, SANDBOX_HEADER);
	request_free(request);
}
