#include "net/relay/mediation.h"

#include <netinet/tcp.h>
#include <openssl/err.h>

#include "net/relay/relay.h"
#include "net/relay/side.h"
#include "net/relay/tls.h"
#include "net/relay/vault.h"
#include "platform/record.h"

/* Each has buffers, which a guest can fill. */
#define MAX_MEDIATIONS 2048

/* How many buffers one connection moves before the others get a turn. */
#define TURN_LENGTH 16

/* How long a guest may go on with a request that has been answered for good. */
#define LINGER_NS (5 * NS_PER_SEC)

struct mediation {
	struct passage *passage;
	char host[HOST_NAME_SIZE];
	struct side guest, server;
	struct watch guest_watch, server_watch;
	struct timer resume, linger;
	bool guest_left;

	/* Nothing is lent, or sent to the server, until it has proved to be `host`. */
	bool verified;
	struct buf failure;

	struct rewriter rewriter;
	struct lender lender;
	struct borrower borrower;
};

static size_t count;

static void finish(struct mediation *mediation)
{
	watch_stop(&mediation->guest_watch);
	watch_stop(&mediation->server_watch);
	timer_stop(&mediation->resume);
	timer_stop(&mediation->linger);
	vault_leave(&mediation->borrower);
	mediation->passage->journey.sent = mediation->server.total_written;
	mediation->passage->journey.received = mediation->server.total_read;
	side_free(&mediation->guest);
	side_free(&mediation->server);
	if (mediation->rewriter.state == REWRITE_BROKEN)
		passage_reset(mediation->passage);
	else
		passage_close(mediation->passage);
	rewriter_free(&mediation->rewriter);
	buf_free(&mediation->failure);
	free(mediation);
	count--;
}

static int lend(struct lender *lender, struct loan *loan, struct mask *mask, struct buf *why)
{
	struct mediation *mediation = container_of(lender, struct mediation, lender);

	if (mediation->failure.length) {
		buf_printf(why, "%s", mediation->failure.data);
		return -EPROTO;
	}
	if (!mediation->verified)
		return -EAGAIN;
	return vault_lend(&mediation->borrower, vault_clock(), loan, mask, why);
}

static void rejected(struct lender *lender)
{
	vault_rejected(&container_of(lender, struct mediation, lender)->borrower);
}

static void used(struct lender *lender, const char *name, const char *method, const char *target)
{
	const struct passage *passage = container_of(lender, struct mediation, lender)->passage;
	autobuf struct buf record = { 0 };

	journal_begin(&record, "secret", &passage->journey, &passage->to);
	record_text(&record, "name", name);
	record_text(&record, "method", method);
	/* A query may hold credentials of the guest's own. */
	record_bytes(&record, FIELD_BYTES, "target", target, strcspn(target, "?"));
	record_send(&record);
}

static void verify_server(struct mediation *mediation)
{
	SSL *tls = mediation->server.tls;

	if (mediation->verified || mediation->failure.length)
		return;
	ERR_clear_error();

	const int error = SSL_get_error(tls, SSL_do_handshake(tls));
	if (error == SSL_ERROR_NONE)
		mediation->verified = true;
	else if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
		tls_describe_failure(tls, mediation->host, &mediation->failure);
	ERR_clear_error();
}

static bool move_requests(struct mediation *mediation)
{
	struct rewriter *rewriter = &mediation->rewriter;
	struct side *guest = &mediation->guest, *server = &mediation->server;
	bool moved = side_read(guest);
	const size_t left = guest->input.left;

	rewrite_requests(rewriter, &guest->input);
	if (rewriter->misdirected)
		relay_report_denial(&mediation->passage->journey, &mediation->passage->to);
	moved |= guest->input.left < left;
	moved |= side_write(server, &rewriter->to_server);
	if (guest->ended && !guest->input.left && !rewriter->to_server.length &&
	    mediation->verified && rewriter->exchange.request != REQUEST_HELD)
		moved |= side_shut(server);
	return moved;
}

static bool move_replies(struct mediation *mediation)
{
	struct rewriter *rewriter = &mediation->rewriter;
	struct side *server = &mediation->server;
	bool moved = mediation->verified && side_read(server);
	const size_t left = server->input.left;

	rewrite_replies(rewriter, &server->input);
	moved |= server->input.left < left;
	if (server->ended && !server->input.left)
		rewrite_server_end(rewriter, server->orderly);
	return side_write(&mediation->guest, &rewriter->to_guest) || moved;
}

/* A guest that is still sending would fail at a write, and never read the last reply. */
static bool wind_down(struct mediation *mediation)
{
	struct side *guest = &mediation->guest;
	bool moved = side_write(guest, &mediation->rewriter.to_guest);

	if (!mediation->rewriter.to_guest.length && mediation->rewriter.state == REWRITE_FINISHED)
		moved |= side_shut(guest);
	if (guest->shut && !timer_pending(&mediation->linger))
		timer_start(&mediation->linger, monotonic_ns() + LINGER_NS);
	guest->input.left = 0;
	return side_read(guest) || moved;
}

static bool move(struct mediation *mediation)
{
	if (rewriter_has_ended(&mediation->rewriter))
		return wind_down(mediation);
	verify_server(mediation);

	const bool requests = move_requests(mediation), replies = move_replies(mediation);
	return requests || replies || rewriter_has_ended(&mediation->rewriter);
}

/* Asked when nothing moves. */
static bool is_over(const struct mediation *mediation)
{
	const struct rewriter *rewriter = &mediation->rewriter;
	const struct side *guest = &mediation->guest;

	if (rewriter->state == REWRITE_BROKEN)
		return !rewriter->to_guest.length;
	if (rewriter->state == REWRITE_FINISHED)
		return guest->shut && guest->ended;
	if (guest->ended && !guest->input.left && rewriter->state == REWRITE_HTTP &&
	    rewriter->exchange.request == REQUEST_AWAITED)
		return !rewriter->to_guest.length && !rewriter->to_server.length;
	return mediation->guest_left && !rewriter->to_server.length;
}

/* The watches are edge-triggered, so this goes on until nothing moves, or has itself resumed. */
static void pump(struct mediation *mediation)
{
	bool moved = true;

	for (int turn = 0; moved && turn < TURN_LENGTH; turn++)
		moved = move(mediation);
	if (mediation->guest.deaf || (!moved && is_over(mediation)))
		finish(mediation);
	else if (moved)
		timer_start(&mediation->resume, 0);
}

static void guest_ready(struct watch *watch, uint32_t events)
{
	struct mediation *mediation = container_of(watch, struct mediation, guest_watch);

	mediation->guest_left |= (events & EPOLLHUP) != 0;
	pump(mediation);
}

static void server_ready(struct watch *watch, uint32_t events)
{
	pump(container_of(watch, struct mediation, server_watch));
}

static void resume(struct timer *timer)
{
	pump(container_of(timer, struct mediation, resume));
}

static void stop_lingering(struct timer *timer)
{
	finish(container_of(timer, struct mediation, linger));
}

static bool start_tls(struct mediation *mediation)
{
	mediation->guest.tls = tls_toward_guest(mediation->guest.fd, mediation->host);
	mediation->server.tls = tls_toward_server(mediation->server.fd, mediation->host);
	return mediation->guest.tls && mediation->server.tls;
}

void mediate(struct passage *passage, const char *host, bool tls)
{
	const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLET;

	if (count == MAX_MEDIATIONS) {
		passage_reset(passage);
		return;
	}
	count++;

	struct mediation *mediation = xcalloc(1, sizeof(*mediation));

	*mediation = (struct mediation){
		.passage = passage,
		.guest.fd = passage->guest,
		.server.fd = passage->server,
		.guest_watch = { .fd = passage->guest, .ready = guest_ready },
		.server_watch = { .fd = passage->server, .ready = server_ready },
		.resume.fire = resume,
		.linger.fire = stop_lingering,
		.verified = !tls,
		.lender = { lend, rejected, used },
		.borrower = { .to = &passage->to,
			      .may_carry = tls || vault_allows_cleartext(&passage->to),
			      .wake = &mediation->resume },
	};
	format_into(mediation->host, sizeof(mediation->host), "%s", host);
	rewriter_init(&mediation->rewriter, mediation->host, &mediation->lender);
	passage_unmark(passage);
	(void)setsockopt(passage->server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if ((tls && !start_tls(mediation)) || watch_start(&mediation->guest_watch, events) < 0 ||
	    watch_start(&mediation->server_watch, events) < 0)
		finish(mediation);
}
