#include "tools/serve/envd/proto.h"

#include <ctype.h>
#include <nettle/base64.h>

#include "tools/agent/text.h"

json_t *proto_find(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	autobuf struct buf snake = { 0 };

	for (const char *letter = name; !value && *letter; letter++)
		buf_printf(&snake, "%s%c", isupper((unsigned char)*letter) ? "_" : "",
			   tolower((unsigned char)*letter));
	value = value ?: json_object_get(object, snake.data);
	return json_is_null(value) ? NULL : value;
}

void proto_refuse(const char *name, const char *expected, struct buf *why)
{
	if (why->length == 0)
		buf_printf(why, "'%.100s' must be %s", name, expected);
}

int proto_check(const struct buf *why)
{
	return why->length ? -EINVAL : 0;
}

static json_t *proto_of_type(const json_t *object, const char *name, json_type type,
			     const char *expected, struct buf *why)
{
	json_t *value = proto_find(object, name);

	if (!value || json_typeof(value) == type)
		return value;
	proto_refuse(name, expected, why);
	return NULL;
}

json_t *proto_object(const json_t *object, const char *name, struct buf *why)
{
	return proto_of_type(object, name, JSON_OBJECT, "an object", why);
}

json_t *proto_array(const json_t *object, const char *name, struct buf *why)
{
	return proto_of_type(object, name, JSON_ARRAY, "an array", why);
}

const char *proto_string(const json_t *object, const char *name, struct buf *why)
{
	return json_string_value(proto_of_type(object, name, JSON_STRING, "a string", why)) ?: "";
}

const char *proto_required(const json_t *object, const char *name, struct buf *why)
{
	const char *text = proto_string(object, name, why);

	if (!text[0])
		proto_refuse(name, "given", why);
	return text;
}

bool proto_flag(const json_t *object, const char *name, struct buf *why)
{
	const json_t *value = proto_find(object, name);

	if (value && !json_is_boolean(value))
		proto_refuse(name, "true or false", why);
	return json_is_true(value);
}

uint32_t proto_number(const json_t *object, const char *name, uint32_t most, struct buf *why)
{
	const json_t *value = proto_find(object, name);
	const double number = json_is_string(value)   ? parse_index(json_string_value(value))
			      : json_is_number(value) ? json_number_value(value)
			      : value                 ? -1
						      : 0;

	if (number >= 0 && number <= most && number == (uint32_t)number)
		return (uint32_t)number;

	autofree char *expected = xasprintf("a whole number from 0 to %u", most);
	proto_refuse(name, expected, why);
	return 0;
}

int decode_base64(const char *text, struct buf *bytes)
{
	const size_t start = bytes->length, length = strcspn(text, "=");
	uint8_t *room = buf_extend(bytes, BASE64_DECODE_LENGTH(length));
	struct base64_decode_ctx decoder;
	size_t size = 0;

	if (strpbrk(text, "-_"))
		base64url_decode_init(&decoder);
	else
		base64_decode_init(&decoder);

	const bool is_valid = length % 4 != 1 && !text[length + strspn(text + length, "=")] &&
			      base64_decode_update(&decoder, &size, room, length, text);
	buf_truncate(bytes, start + (is_valid ? size : 0));
	return is_valid ? 0 : -EINVAL;
}

void proto_bytes(const json_t *object, const char *name, struct buf *bytes, struct buf *why)
{
	if (decode_base64(proto_string(object, name, why), bytes) < 0)
		proto_refuse(name, "in base64", why);
}

json_t *json_of_name(const char *text)
{
	return text_json(text, strlen(text));
}

json_t *json_of_pairs(struct reader pairs)
{
	json_t *object = json_object();

	while (pairs.left > 0) {
		const char *pair = reader_string(&pairs), *value = strchr(pair, '=');
		json_t *key = text_json(pair, (size_t)(value - pair));

		json_object_set_new(object, json_string_value(key), json_of_name(value + 1));
		json_decref(key);
	}
	return object;
}
