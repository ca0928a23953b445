#include "net/egress.h"

#include "net/name.h"
#include "net/policy.h"
#include "net/stand_ins.h"
#include "net/stream.h"
#include "net/trunk.h"
#include "net/udp.h"
#include "net/wire.h"
#include "platform/alias.h"
#include "platform/denial.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

/* Padding is kernel memory. Past this much, a client looks connected while it waits. */
#define MAX_PADDING_IN_ALL (256 << 20)

/* With a smaller send buffer, the write that holds the marker could keep it from emptying. */
#define LEAST_MARKED_BUFFER (192 << 10)

struct attempt {
	struct hash_link link;
	struct list in_order;
	uint64_t id;
	struct socket *client;
	size_t reserved, padding;
	bool padding_due, answered;
	int result;
};

static struct trunk relay;
static bool reaches_host_loopback;
static struct hash_table by_id;
static struct list attempts;
static size_t padding_in_all;
static uint64_t (*find_job)(pid_t pid);
static char first_denied[DESTINATION_TEXT_SIZE];

static void note_denial(const char *text, struct denial denial)
{
	const char *rest = skip_prefix(first_denied, text);

	denial.kind = DENIAL_NETWORK;
	denial.tracee = denial_caller() ? denial_caller() : denial_sole_asker();
	denial.flag = denial.value[0] ? "--allow-net" : NULL;
	/* Many programs look up the machine's own name, and do without. */
	denial.harmless = !strpbrk(text, ".:");
	deny(denial);
	/* A resolver may try a name with each search domain before it tries the name itself. */
	if (first_denied[0] && !(rest && rest[0] == '.'))
		return;
	format_into(first_denied, sizeof(first_denied), "%s", denial.harmless ? "" : text);
}

void egress_note_denial(const struct destination *destination)
{
	const struct refusal_ground ground =
		policy_explain_refusal(&(struct policy){ 0 }, destination);
	char text[DESTINATION_TEXT_SIZE];
	struct denial denial = {
		.subject = destination_format(destination, text),
		.rule = ground.remedy[0] ? "the network is closed" : ground.rule,
		.value = ground.remedy,
	};

	/* It is not the name server that needs a rule. */
	if (!destination->name[0] && destination->at.port == DNS_PORT)
		denial = (struct denial){ .subject = "a name look-up",
					  .rule = "the network is closed",
					  .value = "HOST" };
	note_denial(text, denial);
}

static int on_denied(struct reader *fields)
{
	struct denial denial = { 0 };

	denial.subject = reader_string(fields);
	denial.rule = reader_string(fields);
	denial.value = reader_string(fields);
	note_denial(denial.subject, denial);
	return reader_finish(fields);
}

void egress_catch_up(void)
{
	trunk_catch_up(&relay);
}

static int gather(const struct buf *fields, void *all)
{
	buf_append(all, fields->data, fields->length);
	return 0;
}

int egress_restore_stand_ins(void)
{
	autobuf struct buf all = { 0 };

	stand_ins_visit(gather, &all);
	if (!all.length || !relay.watch.active)
		return 0;

	autoclose int file = check(memfd_create("stand-ins", MFD_CLOEXEC));
	int err = file < 0 ? file : write_all(file, all.data, all.length);

	if (err == 0)
		err = check((int)lseek(file, 0, SEEK_SET));
	if (err == 0)
		trunk_post(&relay, TRUNK_STAND_INS, NULL, take_fd(&file));
	return err;
}

const char *egress_first_denied(void)
{
	return first_denied;
}

bool egress_takes(const struct endpoint *to)
{
	if (!relay.watch.active || !ip_routes_outward())
		return false;
	return ip_route(&to->ip) == ROUTE_OUTWARD || (reaches_host_loopback && !ip_is_own(&to->ip));
}

void egress_name_senders(uint64_t (*job_of)(pid_t pid))
{
	find_job = job_of;
}

static void post_sender(const struct socket *socket)
{
	autobuf struct buf fields = { 0 };

	if (!find_job)
		return;
	buf_put_u64(&fields, find_job(socket->cred.pid));
	buf_put_u32(&fields, (uint32_t)pid_to_guest(socket->cred.pid));
	trunk_post(&relay, TRUNK_SENDER, &fields, -1);
}

static void post_cancel(uint64_t id)
{
	autobuf struct buf fields = { 0 };

	buf_put_u64(&fields, id);
	trunk_post(&relay, TRUNK_CANCEL, &fields, -1);
}

static void post_attach(uint64_t id, bool marked, int fd)
{
	autobuf struct buf fields = { 0 };

	buf_put_u64(&fields, id);
	buf_put_u32(&fields, marked);
	trunk_post(&relay, TRUNK_ATTACH, &fields, fd);
}

static void drop(struct attempt *attempt)
{
	attempt->client->stream.attempt = NULL;
	padding_in_all -= attempt->reserved;
	hash_remove(&by_id, &attempt->link);
	list_remove(&attempt->in_order);
	free(attempt);
}

static void hand_over(struct socket *client, uint64_t id, size_t padding)
{
	const bool marked = padding > 0 && options_send_buffer(client) >= LEAST_MARKED_BUFFER;

	wire_discard(client, padding - marked);
	post_attach(id, marked, wire_take(client));
	client->state = SOCKET_CONNECTED;
	client->stream.relayed = true;
	waitq_wake(&client->waiters);
}

static void conclude(struct attempt *attempt)
{
	const struct attempt ended = *attempt;

	if (!ended.answered || ended.padding_due)
		return;
	drop(attempt);
	if (ended.result < 0)
		stream_fail_connect(ended.client, ended.result);
	else
		hand_over(ended.client, ended.id, ended.padding);
}

/* Throws away what the guest wrote too early, but for a byte: see stream_prepare(). */
static size_t leave_one_byte(const struct socket *client)
{
	int size;

	if (ioctl(client->wire, FIONREAD, &size) < 0 || size == 0)
		return 0;
	wire_discard(client, size - 1);
	return 1;
}

int egress_connect(struct socket *client, const struct flow *flow)
{
	static uint64_t ids;
	struct attempt *attempt = xcalloc(1, sizeof(*attempt));
	const size_t padding = stream_padding_for(client);
	autobuf struct buf fields = { 0 };

	denial_note_asker();
	attempt->id = ++ids;
	attempt->client = client;
	attempt->padding = leave_one_byte(client);
	attempt->padding_due = padding_in_all + padding <= MAX_PADDING_IN_ALL;
	attempt->reserved = attempt->padding_due ? padding : 0;
	padding_in_all += attempt->reserved;
	hash_insert(&by_id, &attempt->link, hash_number(attempt->id, 0));
	list_append(&attempts, &attempt->in_order);
	client->stream.attempt = attempt;
	client->state = SOCKET_CONNECTING;
	port_connect(client, flow);

	post_sender(client);
	buf_put_u64(&fields, attempt->id);
	buf_put_endpoint(&fields, &flow->to);
	trunk_post(&relay, TRUNK_CONNECT, &fields, -1);
	return (int)attempt->reserved;
}

void egress_padded(struct socket *client, size_t size)
{
	struct attempt *attempt = client->stream.attempt;

	attempt->padding += size;
	attempt->padding_due = false;
	conclude(attempt);
}

void egress_detach(struct socket *socket)
{
	struct attempt *attempt = socket->stream.attempt;

	if (!attempt)
		return;
	post_cancel(attempt->id);
	drop(attempt);
}

void egress_send(const struct socket *socket, const struct flow *flow, const void *data,
		 size_t size)
{
	if (!trunk_is_congested(&relay))
		post_sender(socket);
	denial_note_asker();
	trunk_post_datagram(&relay, TRUNK_DATAGRAM, flow, data, size);
}

static void answer(struct attempt *attempt, int result)
{
	attempt->answered = true;
	attempt->result = result;
	conclude(attempt);
}

static int on_connected(struct reader *fields)
{
	const uint64_t id = reader_u64(fields);
	const uint32_t error = reader_u32(fields);

	/* The higher numbers mean more than an error to the handlers. */
	if (reader_finish(fields) < 0 || error >= ERESTARTSYS)
		return -EBADMSG;
	hash_for_each_match(attempt, &by_id, hash_number(id, 0), struct attempt, link) {
		if (attempt->id == id) {
			answer(attempt, -(int)error);
			break;
		}
	}
	return 0;
}

/* A development server may listen on either family's loopback address alone. */
static int connect_inward(uint16_t port)
{
	const struct in6_addr ips[] = { ip_from_v4((struct in_addr){ htonl(INADDR_LOOPBACK) }),
					in6addr_loopback, ip_own() };
	int end = -ECONNREFUSED;

	wire_catch_up();
	for (size_t i = 0; i < ARRAY_SIZE(ips) && end == -ECONNREFUSED; i++)
		end = stream_connect_for_host(&(struct endpoint){ ips[i], port });
	return end;
}

static int on_incoming(struct reader *fields)
{
	const uint64_t id = reader_u64(fields);
	const uint16_t port = reader_u32(fields);

	if (reader_finish(fields) < 0)
		return -EBADMSG;

	const int end = connect_inward(port);

	if (end < 0)
		post_cancel(id);
	else
		post_attach(id, false, end);
	return 0;
}

static int on_datagram(enum trunk_type type, struct reader *fields)
{
	const struct flow flow = reader_flow(fields);

	if (fields->failed)
		return -EBADMSG;
	if (type == TRUNK_DATAGRAM)
		udp_arrive(&flow, fields->next, fields->left);
	else
		udp_bounce(&flow);
	return 0;
}

static int receive(struct trunk *trunk, struct trunk_message *message)
{
	switch (message->type) {
	case TRUNK_CONNECTED:
		return on_connected(&message->fields);
	case TRUNK_INCOMING:
		return on_incoming(&message->fields);
	case TRUNK_DENIED:
		return on_denied(&message->fields);
	case TRUNK_STAND_IN:
		return stand_ins_note(&message->fields);
	case TRUNK_DATAGRAM:
	case TRUNK_REFUSED:
		return on_datagram(message->type, &message->fields);
	default:
		return -EBADMSG;
	}
}

/* The sandbox goes on as one without egress, and runsbx says why. */
static void relay_ended(struct trunk *trunk, int err)
{
	ip_set_outward(false);
	list_for_each(attempt, &attempts, struct attempt, in_order)
		answer(attempt, -ENETUNREACH);
}

int egress_start(int trunk, bool outward, bool host_loopback)
{
	if (relay.receive)
		return -EBUSY;
	relay = (struct trunk){ .watch.fd = trunk, .receive = receive, .ended = relay_ended };
	reaches_host_loopback = host_loopback;
	ip_set_outward(outward);
	return trunk_start(&relay);
}
