/* A connection that waits for a person's answer, as the relay tells of it. */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

struct net_request {
	uint32_t number;     /* from 1, and never used again by the same relay */
	const char *sandbox; /* its name, or "" */
	struct destination to;
	uint32_t seconds_left;
};

enum net_answer {
	ANSWER_DENY,
	ANSWER_DENY_ALWAYS,
	ANSWER_ALLOW,
	ANSWER_ALLOW_ALWAYS,
};

static inline void net_request_encode(struct buf *fields, const struct net_request *request)
{
	char text[DESTINATION_TEXT_SIZE];

	buf_put_u32(fields, request->number);
	buf_put_string(fields, request->sandbox);
	buf_put_string(fields, destination_format(&request->to, text));
	buf_put_u32(fields, request->seconds_left);
}

/* `request->sandbox` points into the reader's data. */
static inline int net_request_decode(struct reader *fields, struct net_request *request)
{
	request->number = reader_u32(fields);
	request->sandbox = reader_string(fields);

	const int err = destination_parse(reader_string(fields), &request->to);

	request->seconds_left = reader_u32(fields);
	return err < 0 ? -EBADMSG : reader_finish(fields);
}
