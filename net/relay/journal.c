#include "net/relay/journal.h"

#include "net/relay/relay.h"
#include "platform/record.h"

static struct journey sender;
static uint64_t last_number;

static void stop_relay(void)
{
	_exit(EXIT_FAILURE);
}

void journal_start(int socket)
{
	record_open(socket, stop_relay);
}

int journal_set_sender(struct reader *fields)
{
	sender.job = reader_u64(fields);
	sender.pid = (pid_t)(reader_u32(fields) & INT32_MAX);
	return reader_finish(fields);
}

struct journey journey_new(void)
{
	return sender;
}

void journal_begin(struct buf *record, const char *event, const struct journey *journey,
		   const struct destination *to)
{
	char text[INET6_ADDRSTRLEN];

	record_begin(record, event, journey->job);
	if (record->length == 0)
		return;
	if (journey->pid)
		record_number(record, "pid", (uint64_t)journey->pid);
	if (journey->number)
		record_number(record, "connection", journey->number);
	record_text(record, "host", to->name[0] ? to->name : NULL);
	record_text(record, "address", to->has_ip ? ip_format(&to->at.ip, text) : NULL);
	if (!to->at.port)
		return;
	record_number(record, "port", to->at.port);
	record_text(record, "protocol", to->udp ? "udp" : "tcp");
}

static void send_verdict(struct buf *record, const char *verdict, struct decision decision,
			 const struct destination *to)
{
	autobuf struct buf rule = { 0 };

	if (record->length == 0)
		return;
	decision_describe(decision, to, &rule);
	record_text(record, "verdict", verdict);
	record_text(record, "rule", rule.data);
	record_send(record);
}

void journal_lookup(const char *name, uint16_t type, struct decision decision)
{
	autobuf struct buf record = { 0 };
	struct destination to = { 0 };

	format_into(to.name, sizeof(to.name), "%s", name);
	journal_begin(&record, "lookup", &sender, &to);
	record_number(&record, "query_type", type);
	send_verdict(&record,
		     decision_allows(decision)       ? "allow"
		     : decision.ground == GROUND_ASK ? "ask"
						     : "deny",
		     decision, &to);
}

void journal_allowed(struct journey *journey, const struct destination *to,
		     struct decision decision)
{
	autobuf struct buf record = { 0 };

	if (!journey->number)
		journey->number = ++last_number;
	journal_begin(&record, "connection", journey, to);
	if (decision.ground == GROUND_ADDRESS)
		record_flag(&record, "by_address", true);
	send_verdict(&record, "allow", decision, to);
}

void journal_denied(const struct journey *journey, const struct destination *to)
{
	autobuf struct buf record = { 0 };

	journal_begin(&record, "connection", journey, to);
	if (record.length == 0)
		return;

	const struct decision decision = policy_admit(&relay.policy, to);
	if (!decision_allows(decision) && decision.ground != GROUND_ASK) {
		send_verdict(&record, "deny", decision, to);
		return;
	}
	record_text(&record, "verdict", "deny");
	record_text(&record, "rule",
		    journey->number ? "the connection names another site, or is malformed"
		    : decision.ground == GROUND_ASK ? "not approved"
						    : "no rule allows where it leads");
	record_send(&record);
}

void journal_incoming(struct journey *journey, uint16_t port)
{
	autobuf struct buf record = { 0 };

	*journey = (struct journey){ .number = ++last_number };
	journal_begin(&record, "incoming", journey, &(struct destination){ .at.port = port });
	record_send(&record);
}

void journal_close(const struct journey *journey, const struct destination *to)
{
	autobuf struct buf record = { 0 };

	if (!journey->number)
		return;
	journal_begin(&record, "close", journey, to);
	record_number(&record, "sent", journey->sent);
	record_number(&record, "received", journey->received);
	record_error(&record, journey->error);
	record_send(&record);
}
