/*
 * The HTTP/1 conversation between a guest and a secret's host, as a state machine that does no I/O.
 * It puts credentials into requests and masks them in replies.
 *
 * Nothing is passed on as it came: each message is parsed and written anew, with framing of the
 * rewriter's own, so the server cannot find a request where the rewriter saw none. One request is
 * under way at a time; pipelined ones wait in the caller's input.
 */
#pragma once

#include "net/relay/http.h"
#include "net/relay/span.h"
#include "net/relay/websocket.h"
#include "net/secret.h"

/* Carries the identity token where Authorization carries a secret. */
#define IDENTITY_HEADER "X-Runsbx-Identity"

/* No more input is taken for an output that has grown to this size. */
#define REWRITE_HIGH_WATER (64u << 10)

struct swap {
	const char *placeholder, *value, *name;
	bool used;
};

/* What one request may carry. The strings need only last until the rewriter returns. */
struct loan {
	struct swap swaps[SECRET_MAX_COUNT];
	size_t swap_count;
	const char *token, *identity; /* or NULL */
};

struct lender {
	/*
	 * Fills a zeroed `loan`, and adds to `mask` all that the reply must not show. After -EAGAIN
	 * it is asked again at the next rewrite_requests(). Another error sends the guest `why`.
	 */
	int (*lend)(struct lender *lender, struct loan *loan, struct mask *mask, struct buf *why);
	/* The server answered 401 to a request that carried a secret. */
	void (*rejected)(struct lender *lender);
	/* If set: the request that is about to be sent carries the credential called `name`. */
	void (*used)(struct lender *lender, const char *name, const char *method,
		     const char *target);
};

enum rewrite_state {
	REWRITE_HTTP,
	REWRITE_WEBSOCKET,
	/* In these two, send what is left in `to_guest`, and close. */
	REWRITE_FINISHED,
	REWRITE_BROKEN, /* the guest must not take it for an orderly end */
};

enum request_stage {
	REQUEST_AWAITED,
	REQUEST_HELD, /* its head waits for the lender */
	REQUEST_IN_BODY,
	REQUEST_SENT,
};

enum reply_stage {
	REPLY_NOT_DUE,
	REPLY_AWAITED,
	REPLY_INTERIM,
	REPLY_IN_BODY,
};

/* One request and its reply. */
struct exchange {
	enum request_stage request;
	enum reply_stage reply;
	bool carries, answered, closes, upgrades, old_guest, ranged;
	enum http_framing framing; /* of the reply, as the guest gets it */
	struct span span;
	struct mask mask;
	struct mask_stream stream;
	struct inflater *inflater;
};

struct rewriter {
	enum rewrite_state state;
	struct buf to_server, to_guest; /* the caller empties these */
	bool misdirected;               /* it ended at a request for another host */

	const char *host;
	struct lender *lender;
	struct http_reader requests, replies;
	struct exchange exchange;
	struct websocket websocket;
};

/* `host` and `lender` must outlast the rewriter. */
void rewriter_init(struct rewriter *rewriter, const char *host, struct lender *lender);
void rewriter_free(struct rewriter *rewriter);

/* Each takes what it can. Offer the rest again after any other progress. */
void rewrite_requests(struct rewriter *rewriter, struct reader *input);
void rewrite_replies(struct rewriter *rewriter, struct reader *input);

/* The server has closed, and all of its bytes were taken. */
void rewrite_server_end(struct rewriter *rewriter, bool orderly);

static inline bool rewriter_has_ended(const struct rewriter *rewriter)
{
	return rewriter->state == REWRITE_FINISHED || rewriter->state == REWRITE_BROKEN;
}
