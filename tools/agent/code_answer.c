#include "tools/agent/code_answer.h"

#include <limits.h>

#include "tools/agent/text.h"
#include "tools/interpreter/language.h"
#include "tools/runsbx/message.h"

#define MAX_NAME_BYTES 256
#define MAX_ERROR_BYTES (1u << 20)
#define MAX_CAUSE_BYTES 4096
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

bool code_is_context_id(const char *text)
{
	const size_t length = strspn(text, ID_CHARACTERS);

	return length > 0 && length <= MAX_CONTEXT_ID_LENGTH && !text[length];
}

void code_answer_free(struct code_answer *answer)
{
	frames_free(&answer->frames);
	json_decref(answer->result);
	json_decref(answer->error);
	json_decref(answer->context);
	buf_free(&answer->cut[0]);
	buf_free(&answer->cut[1]);
	*answer = (struct code_answer){ 0 };
}

static void set_field(json_t **object, const char *name, json_t *value)
{
	if (!*object)
		*object = json_object();
	json_object_set_new(*object, name, value);
}

static json_t *event_of(const char *type, json_t *fields)
{
	json_t *event = json_pack("{ss}", "type", type);

	if (fields)
		json_object_update_new(event, fields);
	return event;
}

/* The frame as a string, for the caller to free; or NULL if it is too long or holds a NUL. */
static char *string_of(const struct frame *frame, size_t most)
{
	if (frame->size > most || memchr(frame->data, '\0', frame->size))
		return NULL;
	return xasprintf("%.*s", (int)frame->size, frame->data);
}

static json_t *text_up_to(const struct frame *frame, size_t most)
{
	return text_json(frame->data,
			 frame->size > most ? text_whole_length(frame->data, most) : frame->size);
}

static json_t *output_event(enum frame_kind kind, struct buf *cut, size_t length)
{
	if (length == 0)
		return NULL;

	json_t *event =
		json_pack("{ssso}", "type", frame_name(kind), "text", text_json(cut->data, length));
	memmove(cut->data, cut->data + length, cut->length - length);
	buf_truncate(cut, cut->length - length);
	return event;
}

static json_t *hear_output(struct code_answer *answer, const struct frame *frame)
{
	struct buf *cut = &answer->cut[frame->kind == FRAME_STDERR];

	buf_append(cut, frame->data, frame->size);
	return output_event(frame->kind, cut, text_whole_length(cut->data, cut->length));
}

/* Clients parse by recursion, some with little room. Brackets in strings do not count. */
static bool is_shallow(const struct frame *frame)
{
	bool quoted = false;
	int depth = 0;

	for (size_t i = 0; i < frame->size && depth <= MAX_JSON_FORM_DEPTH; i++) {
		const char byte = frame->data[i];

		if (byte == '\\')
			i++;
		else if (byte == '"')
			quoted = !quoted;
		else if (!quoted)
			depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
	}
	return depth <= MAX_JSON_FORM_DEPTH;
}

static json_t *parse_json_form(const struct frame *frame)
{
	if (frame->size > MAX_JSON_FORM_BYTES || !is_shallow(frame))
		return NULL;

	json_t *value = json_loadb(frame->data, frame->size, JSON_ALLOW_NUL, NULL);
	if (frame->kind == FRAME_JSON || json_is_object(value))
		return value;
	json_decref(value);
	return NULL;
}

/* NULL if it is not what it claims to be, which an honest _repr_png_() can bring about too. */
static json_t *value_of_form(const struct frame *frame)
{
	const char *picture = text_picture_type(frame->data, frame->size) ?: "";
	bool fits;

	switch (frame->kind) {
	case FRAME_JSON:
	case FRAME_DATA:
		return parse_json_form(frame);
	case FRAME_PNG:
		fits = streq(picture, "image/png");
		break;
	case FRAME_JPEG:
		fits = streq(picture, "image/jpeg");
		break;
	case FRAME_PDF:
		fits = frame->size > strlen("%PDF") && !memcmp(frame->data, "%PDF", strlen("%PDF"));
		break;
	default:
		return text_json(frame->data, frame->size);
	}
	return fits ? text_base64(frame->data, frame->size) : NULL;
}

static void hear_form(struct code_answer *answer, const struct frame *frame)
{
	if (frame->size > MAX_RESULT_BYTES - answer->result_bytes)
		return;
	answer->result_bytes += frame->size;

	json_t *value = value_of_form(frame);
	if (value)
		set_field(&answer->result, frame_name(frame->kind), value);
}

static json_t *end_result(struct code_answer *answer, enum frame_kind kind)
{
	const bool is_main = kind == FRAME_VALUE && !answer->seen[FRAME_VALUE];

	answer->result_bytes = 0;
	if (!answer->result)
		return NULL;
	set_field(&answer->result, "is_main_result", json_boolean(is_main));
	return event_of("result", take_ptr(&answer->result));
}

/* The first error is the cell's. Clients would keep the last. */
static json_t *end_error(struct code_answer *answer)
{
	if (answer->seen[FRAME_ERROR])
		return NULL;

	json_t *event = json_pack("{ssssssss}", "type", "error", "name", "Error", "value", "",
				  "traceback", "");
	if (answer->error)
		json_object_update_new(event, take_ptr(&answer->error));
	return event;
}

static int hear_count(const struct code_answer *answer, const struct frame *frame, json_t **event)
{
	autofree char *text = string_of(frame, MAX_NAME_BYTES);
	const int count = text ? parse_index(text) : -EINVAL;

	if (count < 0 || answer->seen[FRAME_COUNT])
		return -EBADMSG;
	*event = json_pack("{sssi}", "type", "number_of_executions", "execution_count", count);
	return 0;
}

static int hear_of_cell(struct code_answer *answer, const struct frame *frame, json_t **event)
{
	switch (frame->kind) {
	case FRAME_COUNT:
		return hear_count(answer, frame, event);
	case FRAME_STDOUT:
	case FRAME_STDERR:
		*event = hear_output(answer, frame);
		return 0;
	case FRAME_TEXT ... FRAME_DATA:
		hear_form(answer, frame);
		return 0;
	case FRAME_DISPLAY:
	case FRAME_VALUE:
		*event = end_result(answer, frame->kind);
		return 0;
	case FRAME_NAME:
		set_field(&answer->error, "name", text_up_to(frame, MAX_NAME_BYTES));
		return 0;
	case FRAME_MESSAGE:
		set_field(&answer->error, "value", text_up_to(frame, MAX_ERROR_BYTES));
		return 0;
	case FRAME_TRACEBACK:
		set_field(&answer->error, "traceback", text_up_to(frame, MAX_ERROR_BYTES));
		return 0;
	case FRAME_ERROR:
		*event = end_error(answer);
		return 0;
	default:
		return -EBADMSG;
	}
}

static int hear_of_context(struct code_answer *answer, const struct frame *frame, json_t **event)
{
	enum {
		CONTEXT_FIELDS = 3
	};
	autofree char *text = string_of(frame, PATH_MAX);

	if (!text)
		return -EBADMSG;
	if (frame->kind == FRAME_ID && code_is_context_id(text))
		set_field(&answer->context, "id", json_string(text));
	else if (frame->kind == FRAME_LANGUAGE && language_named(text))
		set_field(&answer->context, "language", json_string(language_named(text)->name));
	else if (frame->kind == FRAME_FOLDER)
		set_field(&answer->context, "cwd", text_json(frame->data, frame->size));
	else if (frame->kind == FRAME_CONTEXT &&
		 json_object_size(answer->context) == CONTEXT_FIELDS)
		*event = event_of("context", take_ptr(&answer->context));
	else if (frame->kind == FRAME_ACCEPTED)
		*event = event_of("accepted", NULL);
	else
		return -EBADMSG;
	return 0;
}

static int hear_refusal(const struct frame *frame, int err, struct buf *why)
{
	autofree char *cause =
		xasprintf("%.*s", (int)MIN(frame->size, MAX_CAUSE_BYTES), frame->data);

	append_escaped(why, *cause ? cause : "the context has failed");
	return err;
}

static int hear(struct code_answer *answer, const struct frame *frame, json_t **event,
		struct buf *why)
{
	const bool in_cell = answer->seen[FRAME_ACCEPTED];

	switch (frame->kind) {
	case FRAME_DONE:
		answer->outcome = 1;
		return 0;
	case FRAME_ABSENT:
		return in_cell ? -EBADMSG : explain(why, -ESRCH, "there is no such context");
	case FRAME_MISSING:
		return hear_refusal(frame, -ENOENT, why);
	case FRAME_BUSY:
		return hear_refusal(frame, -EBUSY, why);
	case FRAME_FAILED:
		return hear_refusal(frame, -EIO, why);
	default:
		return in_cell ? hear_of_cell(answer, frame, event)
			       : hear_of_context(answer, frame, event);
	}
}

int code_answer_next(struct code_answer *answer, json_t **event, struct buf *why)
{
	struct frame frame;

	for (*event = NULL; !*event && !answer->outcome;) {
		int err = frames_next(&answer->frames, &frame);

		if (err == -EAGAIN)
			return err;
		err = err < 0 ? -EBADMSG : hear(answer, &frame, event, why);
		if (err == -EBADMSG)
			explain(why, err, "the context's answer is malformed; restart the context");
		if (err < 0)
			answer->outcome = err;
		else
			answer->seen[frame.kind] = true;
	}
	if (answer->outcome < 0)
		return answer->outcome;
	/* What was held back at the end will never be a character. */
	if (!*event)
		*event = output_event(FRAME_STDOUT, &answer->cut[0], answer->cut[0].length);
	if (!*event)
		*event = output_event(FRAME_STDERR, &answer->cut[1], answer->cut[1].length);
	return *event != NULL;
}
