/* The body of an upload, without its Content-Encoding. */
#pragma once

#include <zlib.h>

#include "tools/serve/envd/multipart.h"
#include "tools/serve/http.h"

/* Zero it first. */
struct body {
	struct request *request;
	bool compressed, within_member;
	z_stream inflater;
	unsigned char input[16 << 10];
};

/* The source ends only once all of the body has come and, with gzip, has been verified. */
int body_open(struct body *body, struct request *request, struct byte_source *source,
	      struct buf *why);

void body_close(struct body *body);
#define autobody __attribute__((cleanup(body_close)))
