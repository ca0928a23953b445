/* GET and POST /files. The bytes pass through in pieces. */
#include <ctype.h>
#include <limits.h>
#include <strings.h>

#include "tools/agent/files.h"
#include "tools/runsbx/message.h"
#include "tools/serve/envd/body.h"
#include "tools/serve/envd/call.h"
#include "tools/serve/envd/proto.h"
#include "tools/serve/envd/routes.h"

#define MAX_PARTS 10000
#define MAX_METADATA_BYTES 4096
#define METADATA_HEADER "X-Metadata-"
#define MULTIPART_TYPE "multipart/form-data"
#define BYTES_TYPE "application/octet-stream"

/* A browser that follows a signed link is to save a guest's file, and never to show it. */
static void offer_as_download(struct request *request, const char *name)
{
	autobuf struct buf value = { 0 };

	buf_printf(&value, "attachment; filename*=UTF-8''");
	for (size_t i = 0; i < NAME_MAX && name[i]; i++) {
		const unsigned char byte = (unsigned char)name[i];

		if (isalnum(byte) || strchr("-._", byte))
			buf_printf(&value, "%c", byte);
		else
			buf_printf(&value, "%%%02X", byte);
	}
	http_add_header(request, "Content-Disposition", value.data);
	http_add_header(request, "X-Content-Type-Options", "nosniff");
}

static int handle_download(struct request *request)
{
	autocall struct envd_call call = { 0 };
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const char *path = http_query(request, "path") ?: "";
	struct agent_entry entry;
	const void *data = NULL;

	if (envd_call_begin(&call, request) < 0)
		return -EIO;
	if (!path[0])
		return http_fail(request, HTTP_BAD_REQUEST, "the query needs a path");

	const int err = agent_download_open(&channel, &call.agent, path, &entry, &call.why);
	if (err < 0)
		return envd_fail(&call, err == -ENOTDIR ? -ENOENT : err);
	offer_as_download(request, entry.name);
	/* The file may grow or shrink meanwhile, and one in /proc has no size. */
	http_begin(request, HTTP_OK, BYTES_TYPE, HTTP_UNKNOWN_LENGTH);
	for (ssize_t size; (size = agent_download_next(&channel, &data, &call.why)) != 0;) {
		if (size < 0)
			return envd_fail(&call, (int)size);
		if (http_write(request, data, (size_t)size) < 0)
			return -EPIPE;
	}
	return 0;
}

struct upload {
	struct envd_call *call;
	struct agent_channel *channel;
	struct byte_source source;
	const char *path; /* the query's, or "" */
	struct envd_list *written;
};

static int commit(const struct upload *upload)
{
	struct agent_entry entry;
	const int err = agent_upload_commit(upload->channel, &entry, &upload->call->why);

	if (err < 0)
		return err;
	return envd_list_add(upload->written,
			     json_pack("{so ss so so*}", "name", json_of_name(entry.name), "type",
				       "file", "path", json_of_name(entry.path), "metadata",
				       entry.metadata.left ? json_of_pairs(entry.metadata) : NULL));
}

static int upload_body(const struct upload *upload)
{
	struct buf *why = &upload->call->why;
	autofree char *piece = xcalloc(WIRE_CHUNK, 1);

	if (!upload->path[0])
		return explain(why, -EINVAL, "the query needs a path");
	for (int err = agent_upload_begin(upload->channel, upload->path, why);;) {
		const ssize_t size =
			err ?: upload->source.read(upload->source.context, piece, WIRE_CHUNK, why);

		if (size <= 0)
			return size < 0 ? (int)size : commit(upload);
		err = agent_upload_add(upload->channel, piece, (size_t)size, why);
	}
}

static int upload_part(const struct upload *upload, struct multipart *parser)
{
	const char *path = upload->path[0] ? upload->path : parser->filename;
	struct buf *why = &upload->call->why;
	const void *data = NULL;

	if (upload->path[0] && upload->written->count > 0)
		return explain(
			why, -EINVAL,
			"the query's path is for one file; give several their own filenames");
	if (!path || !path[0])
		return explain(why, -EINVAL, "a part has no filename, and the query no path");
	for (int err = agent_upload_begin(upload->channel, path, why);;) {
		const ssize_t size = err ?: multipart_read(parser, &data, why);

		if (size <= 0)
			return size < 0 ? (int)size : commit(upload);
		err = agent_upload_add(upload->channel, data, (size_t)size, why);
	}
}

static int upload_parts(const struct upload *upload, const char *type)
{
	automultipart struct multipart parser = { 0 };
	struct buf *why = &upload->call->why;
	int err = multipart_open(&parser, type, upload->source, why);

	for (size_t count = 0; err == 0 && (err = multipart_next(&parser, why)) > 0; count++) {
		if (count == MAX_PARTS)
			return explain(why, -EMSGSIZE, "the body has more than %d parts",
				       MAX_PARTS);
		err = streq(parser.name, "file") ? upload_part(upload, &parser) : 0;
	}
	if (err == 0 && upload->written->count == 0)
		return explain(why, -EINVAL, "the body has no part with the name 'file'");
	return err;
}

static int read_metadata(const struct request *request, struct strlist *pairs, struct buf *why)
{
	const char *name, *value;
	size_t total = 0;

	for (size_t i = 0; http_header_at(request, i, &name, &value); i++) {
		if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;

		char *pair = xasprintf("%s=%s", name + strlen(METADATA_HEADER), value);
		for (char *letter = pair; *letter != '='; letter++)
			*letter = (char)tolower((unsigned char)*letter);
		strlist_add(pairs, pair);
		total += strlen(pair);
		if (pair[0] == '=' || total > MAX_METADATA_BYTES)
			return explain(why, -EINVAL,
				       "metadata need names, and at most %d bytes in all",
				       MAX_METADATA_BYTES);
	}
	strlist_add(pairs, NULL);
	return 0;
}

static bool is_type(const char *header, const char *type)
{
	return strcspn(header, "; \t") == strlen(type) &&
	       strncasecmp(header, type, strlen(type)) == 0;
}

static int handle_upload(struct request *request)
{
	const char *type = http_header(request, "Content-Type") ?: BYTES_TYPE;
	autocall struct envd_call call = { 0 };
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	autobody struct body body = { 0 };
	autolist struct strlist metadata = { 0 };
	autobuf struct buf text = { 0 };
	struct upload upload = {
		.call = &call,
		.channel = &channel,
		.path = http_query(request, "path") ?: "",
		.written = &(struct envd_list){ .text = &text, .why = &call.why },
	};

	if (!is_type(type, MULTIPART_TYPE) && !is_type(type, BYTES_TYPE))
		return http_fail(request, HTTP_BAD_MEDIA_TYPE,
				 "the Content-Type must be " MULTIPART_TYPE " or " BYTES_TYPE);
	if (envd_call_begin(&call, request) < 0)
		return -EIO;
	http_hear_out(request);
	buf_printf(&text, "[");

	int err = body_open(&body, request, &upload.source, &call.why);
	if (err == 0)
		err = read_metadata(request, &metadata, &call.why);
	if (err == 0)
		err = agent_upload_open(&channel, &call.agent, (const char *const *)metadata.items,
					&call.why);
	if (err == 0)
		err = is_type(type, BYTES_TYPE) ? upload_body(&upload)
						: upload_parts(&upload, type);
	if (err < 0)
		return envd_fail(&call, err);
	buf_printf(&text, "]");
	return http_reply(request, HTTP_OK, "application/json", text.data, text.length);
}

const struct http_route transfer_routes[] = {
	{ "GET", "/files", handle_download, .access = ACCESS_SANDBOX, .signed_for = "read" },
	{ "POST", "/files", handle_upload, .access = ACCESS_SANDBOX, .signed_for = "write" },
	{ 0 },
};
