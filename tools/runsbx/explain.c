/* runsbx explain: asks a sentry what a sandbox with these flags would allow, and runs nothing. */
#include <fcntl.h>
#include <limits.h>

#include "tools/runsbx/audit.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/supervise.h"
#include "tools/runsbx/verbs.h"

#define EXIT_DENIED 1

static int ask(int socket, const struct plan *plan, const char *path,
	       struct control_message *answer)
{
	autobuf struct buf question = { 0 };
	int err = plan_send(plan, socket);

	buf_put_string(&question, path);
	if (err == 0)
		err = control_send(socket, CONTROL_EXPLAIN, &question, NULL, 0);
	/* A sentry that has already left may have said why. */
	if (err < 0 && err != -EPIPE)
		return err;
	while ((err = control_receive(socket, answer)) == -EAGAIN)
		(void)poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, -1);
	return err;
}

static int consult(const struct plan *plan, const char *path, struct control_message *answer,
		   struct buf *why)
{
	autoclose int null_fd = check(open("/dev/null", O_RDWR | O_CLOEXEC));
	struct signals signals;
	struct child sentry;

	if (null_fd < 0 || signals_capture(&signals) < 0)
		return explain(why, last_error(),
			       "cannot prepare for the sentry: %m; see runsbx doctor");

	int err = child_start(&sentry, null_fd, signals.ignored, why);
	if (err == 0) {
		err = ask(sentry.socket, plan, path, answer);
		child_finish(&sentry, GRACE_NS);
		if (err < 0)
			explain(why, err, "the sentry gave no answer: %s; see runsbx doctor",
				strerror(-err));
	}
	signals_release(&signals);
	return err;
}

/* Returns the exit status that goes with `line`. */
static int read_verdict(const struct control_message *answer, struct buf *line, struct buf *why)
{
	struct command_failure failure;
	struct verdict verdict;

	if (answer->type == CONTROL_FAILED &&
	    control_decode_failure(&answer->payload, &failure) == 0)
		return explain(why, -EIO, "%s", failure.message);
	if (answer->type != CONTROL_VERDICT ||
	    control_decode_verdict(&answer->payload, &verdict) < 0)
		return explain(why, -EBADMSG,
			       "the sentry sent a malformed message; install runsbx and its sentry "
			       "from one build");
	buf_printf(line, "%s (", verdict.allowed ? "allow" : "deny");
	append_escaped(line, verdict.reason);
	buf_printf(line, ")\n");
	return verdict.allowed ? EXIT_SUCCESS : EXIT_DENIED;
}

static int find_subject(char *const *words, char **path, struct buf *why)
{
	if (!words[0] || !streq(words[0], "path") || !words[1] || !words[1][0] || words[2])
		return explain(why, -EINVAL,
			       "explain takes one question; write runsbx explain [FLAGS] path "
			       "PATH, or net HOST:PORT");

	int err = path_make_absolute(words[1], "explain", path, why);
	if (err == 0 && strlen(*path) >= PATH_MAX)
		return explain(why, -ENAMETOOLONG, "that path is too long; name a folder above it");
	return err;
}

static int parse_destination(const char *word, struct destination *to, struct buf *why)
{
	autofree char *text = xstrdup(word);
	char *slash = strrchr(text, '/');
	const bool udp = slash && streq(slash, "/udp");

	if (udp || (slash && streq(slash, "/tcp")))
		*slash = '\0';
	if (destination_parse(text, to) < 0)
		return explain(why, -EINVAL,
			       "'%.300s' is no destination; write NAME:PORT, ADDRESS:PORT or "
			       "[IPV6]:PORT, and /udp for UDP",
			       word);
	to->udp = udp;
	return 0;
}

/* The relay's own decision, as far as it can be made without resolving the name. */
static int explain_net(const struct options *options)
{
	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	autobuf struct buf text = { 0 };
	struct destination to;

	if (parse_destination(options->operands[1], &to, &text) < 0 ||
	    net_build_policy(&options->net, &policy, &text) < 0) {
		complain(text.data);
		return EXIT_RUNSBX_FAILED;
	}
	if (policy_is_local_name(&policy, to.name)) {
		to.name[0] = '\0';
		to.has_ip = true;
		to.at.ip = ip_from_v4((struct in_addr){ htonl(INADDR_LOOPBACK) });
	}
	policy_pin(&policy, &to);

	const struct decision decision = policy_decide(&policy, &to, false);

	buf_printf(&text, "%s (", decision_allows(decision) ? "allow" : "deny");
	decision_describe(decision, &to, &text);
	buf_printf(&text, ")\n");
	return print_result(text.data, decision_allows(decision) ? EXIT_SUCCESS : EXIT_DENIED);
}

static int explain_file(const struct options *options)
{
	__attribute__((cleanup(plan_free))) struct plan plan = { 0 };
	__attribute__((cleanup(control_message_reset))) struct control_message answer = { 0 };
	autobuf struct buf why = { 0 };
	autobuf struct buf line = { 0 };
	autofree char *path = NULL;
	int result = find_subject(options->operands, &path, &why);

	if (result == 0)
		result = plan_build(&plan, options, &why);
	if (result == 0)
		result = audit_hide(options, &plan.rules, &why);
	if (result == 0)
		result = plan_add_defaults(&plan, &why);
	if (result == 0)
		result = consult(&plan, path, &answer, &why);
	if (result == 0)
		result = read_verdict(&answer, &line, &why);
	if (result >= 0)
		return print_result(line.data, result);
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}

int verb_explain(const struct options *options)
{
	char *const *words = options->operands;

	if (words[0] && streq(words[0], "net") && words[1] && !words[2])
		return explain_net(options);
	return explain_file(options);
}
