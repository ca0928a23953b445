/* The tools read_file, write_file and list_files. */
#include "tools/agent/files.h"

#include <nettle/base64.h>
#include <sys/stat.h>

#include "tools/agent/text.h"
#include "tools/mcp/rpc.h"
#include "tools/mcp/tool.h"
#include "tools/runsbx/message.h"

#define USUAL_LINES 2000
#define MAX_ENTRIES 1000
#define MAX_DEPTH 10

#define PATH_RULE "Absolute, or from the working folder."

enum {
	READ_PATH,
	READ_OFFSET,
	READ_LIMIT
};

/* The lines of a file that one call returns. */
struct page {
	struct buf *text;
	int64_t first, count;
	int64_t line;      /* that the next byte is on */
	size_t line_start; /* in `text` */
	bool full;
};

static void fill_page(struct page *page, const char *data, size_t size)
{
	for (const char *end = data + size; data < end && !page->full;) {
		const char *newline = memchr(data, '\n', (size_t)(end - data));
		const size_t length = (size_t)((newline ? newline + 1 : end) - data);
		const size_t room = MAX_PAGE_BYTES - page->text->length;

		if (page->line - page->first >= page->count) {
			page->full = true;
		} else if (page->line >= page->first) {
			buf_append(page->text, data, MIN(length, room));
			page->full = length > room;
		}
		if (newline && !page->full) {
			page->line++;
			page->line_start = page->text->length;
		}
		data += length;
	}
}

static void close_page(const struct page *page, struct content *content)
{
	struct buf *text = page->text;

	if (page->full && page->line_start > 0) {
		buf_truncate(text, page->line_start);
		content_note(content, "the file goes on: read from offset %jd",
			     (intmax_t)page->line);
	} else if (page->full) {
		buf_truncate(text, text_whole_length(text->data, text->length));
		content_note(content, "line %jd is cut here; use run_command for the rest of it",
			     (intmax_t)page->line);
	} else if (text->length == 0) {
		content_note(content, page->first == 1 ? "the file is empty"
						       : "the file ends before that offset");
	}
}

/* A file can grow as fast as it is read, so the time is bounded too. */
static ssize_t next_piece(struct agent_channel *channel, const void **data, int64_t deadline,
			  struct buf *why)
{
	return monotonic_ns() > deadline ? agent_explain(why, -ETIMEDOUT)
					 : agent_download_next(channel, data, why);
}

static int read_picture(struct agent_channel *channel, const char *type, const void *data,
			ssize_t size, struct content *content, struct buf *why)
{
	const int64_t deadline = agent_deadline(channel->call);
	autobuf struct buf picture = { 0 };

	for (; size > 0; size = next_piece(channel, &data, deadline, why)) {
		buf_append(&picture, data, (size_t)size);
		if (picture.length > MAX_PICTURE_BYTES)
			return explain(why, -EFBIG,
				       "the picture is larger than %d bytes; read a smaller copy",
				       MAX_PICTURE_BYTES);
	}
	if (size < 0)
		return (int)size;

	autojson json_t *base64 = text_base64(picture.data, picture.length);
	content_add_picture(content, type, base64);
	return 0;
}

static int read_file(const struct agent_call *call, const struct argument *arguments,
		     struct content *content, struct buf *why)
{
	const int64_t deadline = agent_deadline(call);
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	struct page page = { &content->text, arguments[READ_OFFSET].number,
			     arguments[READ_LIMIT].number, .line = 1 };
	struct agent_entry entry;
	const void *data = "";
	const int err = agent_download_open(&channel, call, arguments[READ_PATH].text, &entry, why);
	ssize_t size = err < 0 ? err : next_piece(&channel, &data, deadline, why);

	if (size < 0)
		return (int)size;

	const char *type = text_picture_type(data, (size_t)size);
	if (type)
		return read_picture(&channel, type, data, size, content, why);
	if (size > 0 && memchr(data, '\0', (size_t)size))
		return explain(why, -EINVAL,
			       "this is a binary file of %ju bytes; look at it with run_command or "
			       "run_code",
			       (uintmax_t)entry.size);
	for (; size > 0; size = next_piece(&channel, &data, deadline, why)) {
		fill_page(&page, data, (size_t)size);
		if (page.full)
			break;
	}
	if (size >= 0)
		close_page(&page, content);
	return (int)MIN(size, 0);
}

const struct tool read_file_tool = {
	.name = "read_file",
	.title = "Read a file",
	.description = "Reads a file in the sandbox. A PNG, JPEG, GIF or WebP file comes back as an "
		       "image. Text comes back as it is, up to " TEXT_OF(MAX_PAGE_BYTES)
		       " bytes at a time, with a last line in brackets if there is more.",
	.parameters = {
		[READ_PATH] = { "path", PATH_RULE, PARAMETER_STRING, .required = true },
		[READ_OFFSET] = { "offset", "The number of the first line to return.",
				  PARAMETER_INTEGER, .usual = 1, .most = INT32_MAX },
		[READ_LIMIT] = { "limit", "How many lines to return at most.", PARAMETER_INTEGER,
				 .usual = USUAL_LINES, .most = INT32_MAX },
	},
	.read_only = true,
	.run = read_file,
};

enum {
	WRITE_PATH,
	WRITE_CONTENT,
	WRITE_ENCODING
};

static int decode_base64(const struct argument *text, struct buf *bytes, struct buf *why)
{
	size_t length = BASE64_DECODE_LENGTH(text->length);
	struct base64_decode_ctx decoder;

	base64_decode_init(&decoder);
	if (!base64_decode_update(&decoder, &length, buf_extend(bytes, length), text->length,
				  text->text) ||
	    !base64_decode_final(&decoder))
		return explain(why, -EINVAL, "'content' is not base64 with its padding");
	buf_truncate(bytes, length);
	return 0;
}

static int write_file(const struct agent_call *call, const struct argument *arguments,
		      struct content *content, struct buf *why)
{
	const struct argument *given = &arguments[WRITE_CONTENT];
	autobuf struct buf bytes = { 0 };
	int err = 0;

	if (streq(arguments[WRITE_ENCODING].text, "base64"))
		err = decode_base64(given, &bytes, why);
	else
		buf_append(&bytes, given->text, given->length);
	if (err == 0)
		err = agent_write_file(call, arguments[WRITE_PATH].text, bytes.data, bytes.length,
				       why);
	if (err == 0)
		content_note(content, "wrote %zu bytes", bytes.length);
	return err;
}

const struct tool write_file_tool = {
	.name = "write_file",
	.title = "Write a file",
	.description = "Creates a file in the sandbox, or replaces all of its content. Missing folders "
		       "above it are made.",
	.parameters = {
		[WRITE_PATH] = { "path", PATH_RULE, PARAMETER_STRING, .required = true },
		[WRITE_CONTENT] = { "content", "All that the file is to hold.", PARAMETER_BYTES,
				    .required = true },
		[WRITE_ENCODING] = { "encoding", "Give a binary file's content in base64.",
				     PARAMETER_STRING,
				     .choices = (const char *const[]){ "utf-8", "base64", NULL } },
	},
	.idempotent = true,
	.run = write_file,
};

enum {
	LIST_PATH,
	LIST_DEPTH
};

struct listing {
	struct buf *text;
	size_t count;
	size_t prefix; /* the length of the folder's path, which the first entry gives away */
};

static int list_entry(void *context, const struct agent_entry *entry)
{
	struct listing *listing = context;
	autobuf struct buf line = { 0 };

	if (listing->count++ == 0)
		listing->prefix = strlen(entry->path) - strlen(entry->name);
	append_escaped(&line, entry->path + MIN(listing->prefix, strlen(entry->path)));
	if (S_ISDIR(entry->mode)) {
		buf_printf(&line, "/");
	} else if (S_ISLNK(entry->mode)) {
		buf_printf(&line, " -> ");
		append_escaped(&line, entry->target);
	} else if (S_ISREG(entry->mode)) {
		buf_printf(&line, "\t%ju", (uintmax_t)entry->size);
	}
	if (listing->count > MAX_ENTRIES || listing->text->length + line.length >= MAX_PAGE_BYTES)
		return -EMSGSIZE;
	buf_printf(listing->text, "%s\n", line.data);
	return 0;
}

static int list_files(const struct agent_call *call, const struct argument *arguments,
		      struct content *content, struct buf *why)
{
	struct listing listing = { .text = &content->text };
	const int err = agent_list(call, arguments[LIST_PATH].text ?: ".",
				   (uint32_t)arguments[LIST_DEPTH].number,
				   (struct agent_visitor){ list_entry, &listing }, why);

	if (err == -EMSGSIZE)
		content_note(content, "there is more: list a folder further down, or less deeply");
	else if (err == 0 && listing.count == 0)
		content_note(content, "the folder is empty");
	return err == -EMSGSIZE ? 0 : err;
}

const struct tool list_files_tool = {
	.name = "list_files",
	.title = "List files",
	.description = "Lists a folder in the sandbox, hidden files too, up to " TEXT_OF(MAX_ENTRIES)
		       " entries. A folder ends with /, a symlink shows -> and its target, and a file "
		       "is followed by its size in bytes.",
	.parameters = {
		[LIST_PATH] = { "path", PATH_RULE " The default is that folder itself.",
				PARAMETER_STRING },
		[LIST_DEPTH] = { "depth", "How many levels of folders to show.", PARAMETER_INTEGER,
				 .usual = 1, .most = MAX_DEPTH },
	},
	.read_only = true,
	.run = list_files,
};
