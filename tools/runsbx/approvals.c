/* runsbx approvals, approve and deny. */
#include "tools/runsbx/approvals.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "net/range.h"
#include "net/trunk.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/verbs.h"

/* No sandbox can have this id. */
#define FOLDER ".approvals"
#define PATIENCE_S 5

int approvals_open_folder(bool create, struct buf *why)
{
	autoclose int state = state_open(create, why);

	if (state < 0)
		return state;
	if (create)
		(void)mkdirat(state, FOLDER, S_IRWXU);

	int folder = check(openat(state, FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	if (folder >= 0 || (folder == -ENOENT && !create))
		return folder;
	return explain(why, folder,
		       "cannot use " FOLDER " in the state folder: %s; remove it, or set "
		       "RUNSBX_STATE_DIR to another folder",
		       strerror(-folder));
}

int approvals_send_answer(int relay, uint32_t number, enum net_answer answer)
{
	autobuf struct buf fields = { 0 };

	buf_put_u32(&fields, number);
	buf_put_u32(&fields, answer);
	return trunk_send(relay, TRUNK_ANSWER, &fields, -1, MSG_DONTWAIT);
}

void approvals_describe(const struct destination *to, struct buf *text)
{
	const char *range = to->has_ip ? range_of(&to->at.ip).what : NULL;
	char where[DESTINATION_TEXT_SIZE];

	buf_printf(text, "%s", destination_format(to, where));
	if (range)
		buf_printf(text, " (%s)", range);
}

static int connect_to_relay(int folder, const char *token)
{
	const struct timeval patience = { .tv_sec = PATIENCE_S };
	const int relay = state_connect_as(folder, token, SOCK_SEQPACKET);

	if (relay >= 0)
		(void)setsockopt(relay, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	return relay;
}

static int receive(int relay, struct trunk_message *message)
{
	int err = trunk_receive(relay, message, 0);

	close_fd(&message->fd);
	return err;
}

static void add_row(const char *token, const struct net_request *request, bool json,
		    struct buf *out)
{
	autofree char *name = xasprintf("%s-%u", token, request->number);
	char ip[INET6_ADDRSTRLEN];

	if (!json) {
		buf_printf(out, "%-10s  ", name);
		approvals_describe(&request->to, out);
		buf_printf(out, "  %s  %us left\n", request->sandbox[0] ? request->sandbox : "-",
			   request->seconds_left);
		return;
	}
	buf_printf(out, "%s{\"request\": \"%s\", \"sandbox\": ", out->length ? ", " : "", name);
	append_json_string(out, request->sandbox[0] ? request->sandbox : NULL);
	buf_printf(out, ", \"host\": \"%s\", \"port\": %u, \"seconds_left\": %u}",
		   request->to.has_ip ? ip_format(&request->to.at.ip, ip) : request->to.name,
		   request->to.at.port, request->seconds_left);
}

/* A sandbox that ends meanwhile has nothing to list. */
static void list_requests(int folder, const char *token, const struct options *options,
			  struct buf *out)
{
	const char *wanted = options->operands[0];
	autoclose int relay = connect_to_relay(folder, token);
	struct trunk_message message;
	struct net_request request;

	if (relay < 0 || trunk_send(relay, TRUNK_LIST, NULL, -1, 0) < 0)
		return;
	while (receive(relay, &message) == 0 && message.type == TRUNK_REQUEST &&
	       net_request_decode(&message.fields, &request) == 0) {
		if (!state_is_id(request.sandbox))
			request.sandbox = "";
		if (!wanted || streq(wanted, request.sandbox))
			add_row(token, &request, options->json, out);
	}
}

static int check_sandbox(const char *id, struct buf *why)
{
	autoclose int connection = client_connect(id, why);

	return MIN(connection, 0);
}

int verb_approvals(const struct options *options)
{
	autolist struct strlist tokens = { 0 };
	autobuf struct buf rows = { 0 };
	autobuf struct buf why = { 0 };
	autoclose int folder = -1;

	if (!options->operands[0] || check_sandbox(options->operands[0], &why) == 0)
		folder = approvals_open_folder(false, &why);
	if (why.length > 0) {
		complain(why.data);
		return EXIT_RUNSBX_FAILED;
	}
	if (folder >= 0)
		state_list(folder, &tokens);
	for (size_t i = 0; i < tokens.count; i++)
		list_requests(folder, tokens.items[i], options, &rows);

	autofree char *text =
		xasprintf(options->json ? "[%s]\n" : "%s", rows.length ? rows.data : "");
	return print_result(text, EXIT_SUCCESS);
}

static int deliver(const char *name, enum net_answer answer, struct buf *why)
{
	const char *hyphen = strchrnul(name, '-');
	autofree char *token = xasprintf("%.*s", (int)(hyphen - name), name);
	const int number = *hyphen ? parse_index(hyphen + 1) : -EINVAL;
	struct trunk_message message = { .fd = -1 };

	if (number < 0 || !state_is_id(token))
		return -ENOENT;

	autoclose int folder = approvals_open_folder(false, why);
	autoclose int relay = folder < 0 ? folder : connect_to_relay(folder, token);
	int err = relay < 0 ? relay : approvals_send_answer(relay, number, answer);

	if (err == 0)
		err = receive(relay, &message);
	if (err < 0)
		return err == -EPIPE ? -ENOENT : err;
	return message.type == TRUNK_DONE ? -(int)(reader_u32(&message.fields) & 0xfff) : -EBADMSG;
}

static int answer_request(const char *name, enum net_answer answer)
{
	autobuf struct buf why = { 0 };
	const int err = deliver(name, answer, &why);

	if (err == 0)
		return EXIT_SUCCESS;
	if (why.length == 0 && err == -ENOENT)
		buf_printf(&why, "no request '%.100s' waits; runsbx approvals lists those that do",
			   name);
	else if (why.length == 0)
		buf_printf(&why, "cannot answer %s: %s; try again, without --always", name,
			   strerror(-err));
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}

int verb_approve(const struct options *options)
{
	return answer_request(options->operands[0],
			      options->net.always ? ANSWER_ALLOW_ALWAYS : ANSWER_ALLOW);
}

int verb_deny(const struct options *options)
{
	return answer_request(options->operands[0],
			      options->net.always ? ANSWER_DENY_ALWAYS : ANSWER_DENY);
}
