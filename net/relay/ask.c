#include "net/relay/ask.h"

#include "net/relay/relay.h"
#include "net/request.h"
#include "platform/record.h"

#define MAX_REQUESTS 64
#define MAX_CLIENTS 16

/* It outlives its askers: a client that gives up and tries again finds the same request. */
struct request {
	struct list link, askers;
	uint32_t number;
	struct destination to;
	struct journey journey; /* of the first asker */
	struct timer expiry;
};

static struct list requests;
static size_t request_count, client_count;
static int64_t patience_ns;
static const char *sandbox = "";

int ask_set_patience(const char *milliseconds)
{
	patience_ns = parse_index(milliseconds) * NS_PER_MS;
	return patience_ns > 0 ? 0 : -EINVAL;
}

void ask_set_sandbox(const char *name)
{
	sandbox = xstrdup(name);
}

static void post_number(struct trunk *trunk, enum trunk_type type, uint32_t number)
{
	autobuf struct buf fields = { 0 };

	buf_put_u32(&fields, number);
	trunk_post(trunk, type, &fields, -1);
}

static void post_request(struct trunk *trunk, const struct request *request)
{
	const int64_t left = MAX(request->expiry.deadline - monotonic_ns(), 0);
	const struct net_request told = { request->number, sandbox, request->to,
					  (left + NS_PER_SEC - 1) / NS_PER_SEC };
	autobuf struct buf fields = { 0 };

	net_request_encode(&fields, &told);
	trunk_post(trunk, TRUNK_REQUEST, &fields, -1);
}

static void record_answer(const struct request *request, const char *answer, bool always)
{
	autobuf struct buf record = { 0 };

	journal_begin(&record, "approval", &request->journey, &request->to);
	record_text(&record, "answer", answer);
	if (always)
		record_flag(&record, "always", true);
	record_send(&record);
}

static void settle(struct request *request, bool approved)
{
	struct asker *asker;

	timer_stop(&request->expiry);
	list_remove(&request->link);
	request_count--;
	post_number(&relay.runsbx, TRUNK_ANSWERED, request->number);
	while ((asker = list_first(&request->askers, struct asker, link))) {
		list_remove(&asker->link);
		asker->answered(asker, approved);
	}
	free(request);
}

static void expire(struct timer *timer)
{
	struct request *request = container_of(timer, struct request, expiry);

	record_answer(request, "timeout", false);
	settle(request, false);
}

static bool is_same(const struct destination *a, const struct destination *b)
{
	return streq(a->name, b->name) && endpoint_equal(&a->at, &b->at);
}

int ask_start(struct asker *asker, const struct destination *destination)
{
	static uint32_t numbers;

	list_for_each(known, &requests, struct request, link) {
		if (is_same(&known->to, destination)) {
			list_append(&known->askers, &asker->link);
			return 0;
		}
	}
	if (request_count == MAX_REQUESTS)
		return -EACCES;

	struct request *request = xcalloc(1, sizeof(*request));

	request->number = ++numbers;
	request->to = *destination;
	request->journey = journey_new();
	request->expiry.fire = expire;
	timer_start(&request->expiry, monotonic_ns() + patience_ns);
	list_append(&request->askers, &asker->link);
	list_append(&requests, &request->link);
	request_count++;
	post_request(&relay.runsbx, request);
	return 0;
}

void ask_cancel(struct asker *asker)
{
	list_remove(&asker->link);
}

int ask_answer(struct reader *fields)
{
	const uint32_t number = reader_u32(fields), answer = reader_u32(fields);
	const bool approved = answer == ANSWER_ALLOW || answer == ANSWER_ALLOW_ALWAYS;
	const bool always = answer == ANSWER_DENY_ALWAYS || answer == ANSWER_ALLOW_ALWAYS;
	int err = 0;

	if (reader_finish(fields) < 0 || answer > ANSWER_ALLOW_ALWAYS)
		return -EBADMSG;
	list_for_each(request, &requests, struct request, link) {
		if (request->number != number)
			continue;
		if (always)
			err = policy_remember(&relay.policy, &request->to, approved);
		if (err < 0)
			return err;
		record_answer(request, approved ? "allow" : "deny", always);
		settle(request, approved);
		return 0;
	}
	return -ENOENT;
}

static int serve_client(struct trunk *client, struct trunk_message *message)
{
	int err = 0;

	if (message->type == TRUNK_ANSWER) {
		err = ask_answer(&message->fields);
	} else if (message->type == TRUNK_LIST) {
		list_for_each(request, &requests, struct request, link)
			post_request(client, request);
	} else {
		return -EBADMSG;
	}
	post_number(client, TRUNK_DONE, -err);
	return 0;
}

static void client_ended(struct trunk *client, int err)
{
	client_count--;
	free(client);
}

static void accept_client(struct watch *listener, uint32_t events)
{
	/* cppcheck-suppress nullPointer */
	autoclose int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 || client_count == MAX_CLIENTS)
		return;

	struct trunk *client = xcalloc(1, sizeof(*client));

	*client = (struct trunk){ .watch.fd = fd, .receive = serve_client, .ended = client_ended };
	if (trunk_start(client) < 0) {
		free(client);
		return;
	}
	take_fd(&fd);
	client_count++;
}

int ask_listen(int fd)
{
	static struct watch listener = { .ready = accept_client };

	listener.fd = fd;
	return watch_start(&listener, EPOLLIN);
}
