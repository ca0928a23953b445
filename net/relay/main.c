/* runsbx-relay: started by runsbx for a sandbox with egress or a published port. */
#include "net/narrowing.h"
#include "net/relay/ask.h"
#include "net/relay/dial.h"
#include "net/relay/intercept.h"
#include "net/relay/journal.h"
#include "net/relay/names.h"
#include "net/relay/passage.h"
#include "net/relay/proxy.h"
#include "net/relay/publish.h"
#include "net/relay/relay.h"
#include "net/relay/resolver.h"
#include "net/relay/udp.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "relay_filter.h"

#define MAX_PASSAGES 16384
/* Descriptors for all but passages: flows, listeners, pipes, the resolver's and clients. */
#define RESERVED_FDS (MAX_UDP_FLOWS + 256)

static bool sandbox_ended;

/* The libraries' exit handlers would only run into the filter. */
static _Noreturn void leave(void)
{
	_exit(EXIT_SUCCESS);
}

static int apply(enum setting kind, const char *text, struct buf *why)
{
	switch (kind) {
	case SETTING_VERSION:
		return streq(text, RUNSBX_VERSION) ? 0 : -EINVAL;
	case SETTING_ASK:
		return ask_set_patience(text);
	case SETTING_SANDBOX:
		ask_set_sandbox(text);
		return 0;
	case SETTING_DNS:
		return resolver_add_server(text);
	case SETTING_PUBLISH:
		return publish_add(text, why);
	case SETTING_PROXY:
		return proxy_set(text, why);
	case SETTING_NO_PROXY:
		proxy_set_exceptions(text);
		return 0;
	default:
		return 0;
	}
}

static int configure(int fd, struct buf *why)
{
	autobuf struct buf settings = { 0 };
	int err = buf_read_all(&settings, fd, MAX_SETTINGS_SIZE);
	struct reader reader = reader_of(settings.data, settings.length);
	enum setting kind;
	const char *text;

	while (err == 0 && settings_next(&reader, &kind, &text)) {
		err = policy_set(&relay.policy, kind, text);
		if (err == 0)
			err = apply(kind, text, why);
		if (err == 0)
			err = intercept_set(kind, text, why);
	}
	return err < 0 ? err : reader_finish(&reader);
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);

	const size_t spare = limit.rlim_cur - MIN(RESERVED_FDS, limit.rlim_cur / 2);

	passages_set_limit(MIN(spare / 2, MAX_PASSAGES));
}

static int confine(struct buf *why)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct sock_fprog filter = { ARRAY_SIZE(relay_filter), relay_filter };

	if (chdir("/") == 0 && syscall(__NR_capset, &header, none) == 0 &&
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0)
		return 0;

	const int err = last_error();

	buf_printf(why,
		   "the relay cannot drop its privileges (%s); allow capset, prctl and seccomp",
		   strerror(-err));
	return err;
}

static int from_sentry(struct trunk *trunk, struct trunk_message *message)
{
	switch (message->type) {
	case TRUNK_CONNECT:
		return dial_connect(&message->fields);
	case TRUNK_ATTACH:
		return dial_attach(message);
	case TRUNK_CANCEL:
		return dial_cancel(&message->fields);
	case TRUNK_SENDER:
		return journal_set_sender(&message->fields);
	case TRUNK_STAND_INS:
		return names_restore(message->fd);
	case TRUNK_DATAGRAM:
		return udp_relay(&message->fields);
	default:
		return -EBADMSG;
	}
}

static void stop_serving(void)
{
	publish_stop();
	dial_cancel_all();
}

static void sentry_ended(struct trunk *trunk, int err)
{
	if (err != -EPIPE)
		fatal("the sentry sent the relay a malformed message; report this as a bug");
	stop_serving();
}

static int start(int sentry, struct buf *ready, struct buf *why)
{
	relay.sentry =
		(struct trunk){ .watch.fd = sentry, .receive = from_sentry, .ended = sentry_ended };

	int err = resolver_start(why);
	if (err == 0)
		err = intercept_prepare(ready, why);
	if (err == 0)
		err = trunk_start(&relay.sentry);
	return err < 0 ? err : confine(why);
}

static _Noreturn void give_up(int err, struct buf *why)
{
	autobuf struct buf fields = { 0 };

	if (why->length == 0 && err == -E2BIG)
		buf_printf(why, "a network flag is given too many times; use fewer");
	else if (why->length == 0)
		buf_printf(why, "the relay cannot start (%s); install it and runsbx from one build",
			   strerror(-err));
	buf_put_string(&fields, why->data);
	(void)trunk_send(RELAY_FD, TRUNK_FAILED, &fields, -1, 0);
	leave();
}

static int set_up(struct trunk_message *message, struct buf *why)
{
	autobuf struct buf ready = { 0 };

	if (message->type == TRUNK_CONFIGURE)
		return configure(message->fd, why);
	if (message->type == TRUNK_APPROVALS)
		return ask_listen(take_fd(&message->fd));
	if (message->type == TRUNK_AUDIT) {
		journal_start(take_fd(&message->fd));
		return 0;
	}
	if (message->type != TRUNK_START)
		return -EBADMSG;

	int err = start(take_fd(&message->fd), &ready, why);

	return err < 0 ? err : trunk_send(RELAY_FD, TRUNK_READY, &ready, -1, 0);
}

/* A flow of datagrams is decided again at its next one. */
static int narrow(struct trunk *trunk, struct reader *fields)
{
	autobuf struct buf answer = { 0 };
	const int err = narrowing_set(&relay.policy, reader_string(fields));

	if (err == 0) {
		passages_narrow();
		udp_stop();
	}
	buf_put_u32(&answer, (uint32_t)-err);
	trunk_post(trunk, TRUNK_DONE, &answer, -1);
	return 0;
}

static int tally(struct trunk *trunk)
{
	autobuf struct buf answer = { 0 };

	buf_put_u64(&answer, passages_made());
	buf_put_u64(&answer, passages_open());
	trunk_post(trunk, TRUNK_TALLY, &answer, -1);
	return 0;
}

static int from_runsbx(struct trunk *trunk, struct trunk_message *message)
{
	autobuf struct buf why = { 0 };

	if (message->type == TRUNK_NARROW)
		return narrow(trunk, &message->fields);
	if (message->type == TRUNK_TALLY)
		return tally(trunk);
	if (message->type == TRUNK_ANSWER) {
		/* The request may have run out a moment ago. */
		(void)ask_answer(&message->fields);
		return 0;
	}

	int err = set_up(message, &why);
	if (err < 0)
		give_up(err, &why);
	return 0;
}

/* The guests are gone, but their last words may still be on their way. */
static void runsbx_ended(struct trunk *trunk, int err)
{
	trunk_catch_up(&relay.sentry);
	stop_serving();
	sandbox_ended = true;
}

int main(void)
{
	relay.runsbx = (struct trunk){ .watch.fd = RELAY_FD,
				       .receive = from_runsbx,
				       .ended = runsbx_ended };
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || trunk_start(&relay.runsbx) < 0)
		fatal("this program is started by runsbx; run that instead");
	(void)signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();
	while (!sandbox_ended || passage_count() > 0)
		loop_turn();
	udp_stop();
	leave();
}
