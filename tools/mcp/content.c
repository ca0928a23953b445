#include "tools/mcp/content.h"

#include <stdarg.h>
#include <stdio.h>

#include "tools/agent/text.h"

#define HALF (MAX_CLIP_BYTES / 2)
#define MAX_NOTE_BYTES 512

void clip_add(struct clip *clip, const char *data, size_t size)
{
	const size_t first = MIN(size, HALF - clip->head.length);
	const size_t last = MIN(size - first, HALF);
	struct buf *tail = &clip->tail;

	clip->length += size;
	buf_append(&clip->head, data, first);
	buf_append(tail, data + size - last, last);
	if (tail->length > HALF) {
		memmove(tail->data, tail->data + tail->length - HALF, HALF);
		buf_truncate(tail, HALF);
	}
}

void clip_free(struct clip *clip)
{
	buf_free(&clip->head);
	buf_free(&clip->tail);
}

static void start_line(struct buf *text)
{
	if (text->length && text->data[text->length - 1] != '\n')
		buf_printf(text, "\n");
}

void content_note(struct content *content, const char *format, ...)
{
	char note[MAX_NOTE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
	start_line(&content->text);
	buf_printf(&content->text, "[%s]\n", note);
}

void content_add_clip(struct content *content, const char *heading, const struct clip *clip)
{
	const struct buf *head = &clip->head, *tail = &clip->tail;
	const bool is_cut = clip->length > MAX_CLIP_BYTES;
	size_t skipped = 0;

	if (clip->length == 0)
		return;
	if (heading)
		content_note(content, "%s", heading);

	/* No character is cut in two. */
	const size_t kept = is_cut ? text_whole_length(head->data, head->length) : head->length;
	while (is_cut && skipped < 3 && (tail->data[skipped] & 0xc0) == 0x80)
		skipped++;
	buf_append(&content->text, head->data, kept);
	if (is_cut)
		content_note(content, "%ju bytes left out",
			     (uintmax_t)(clip->length - kept - (tail->length - skipped)));
	buf_append(&content->text, tail->data + skipped, tail->length - skipped);
}

void content_add_picture(struct content *content, const char *type, json_t *base64)
{
	const size_t size = json_string_length(base64) / 4 * 3;

	if (json_array_size(content->pictures) == MAX_PICTURES ||
	    size > MAX_PICTURE_BYTES - content->picture_bytes) {
		content->pictures_left_out++;
		return;
	}
	if (!content->pictures)
		content->pictures = json_array();
	content->picture_bytes += size;
	json_array_append_new(content->pictures, json_pack("{sssssO}", "type", "image", "mimeType",
							   type, "data", base64));
}

void content_fail(struct content *content, const char *cause)
{
	start_line(&content->text);
	buf_printf(&content->text, "%s", cause ?: "the call has failed");
	content->failed = true;
}

json_t *content_finish(struct content *content)
{
	json_t *items = content->pictures ?: json_array();
	const struct buf *text = &content->text;

	if (content->pictures_left_out)
		content_note(content,
			     "pictures left out: %zu. A call returns %d, of %d bytes in all",
			     content->pictures_left_out, MAX_PICTURES, MAX_PICTURE_BYTES);
	/* Some models refuse an empty text. */
	if (!text->length && !content->pictures)
		content_note(content, "no output");
	if (text->length)
		json_array_insert_new(items, 0,
				      json_pack("{ssso}", "type", "text", "text",
						text_json(text->data, text->length)));
	buf_free(&content->text);
	return json_pack("{sosb}", "content", items, "isError", content->failed);
}
