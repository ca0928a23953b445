#include "tools/serve/fields.h"

#include "tools/runsbx/message.h"

json_t *field_get(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

int field_required(const json_t *object, const char *name, struct buf *why)
{
	return field_get(object, name) ? 0 : explain(why, -EINVAL, "%s is missing", name);
}

int field_bool(const json_t *object, const char *name, bool *out, struct buf *why)
{
	const json_t *value = field_get(object, name);

	if (value && !json_is_boolean(value))
		return explain(why, -EINVAL, "%s must be true or false", name);
	if (value)
		*out = json_is_true(value);
	return 0;
}

int field_string(const json_t *object, const char *name, const char **out, struct buf *why)
{
	const json_t *value = field_get(object, name);

	if (value && !json_is_string(value))
		return explain(why, -EINVAL, "%s must be a string", name);
	if (value)
		*out = json_string_value(value);
	return 0;
}

int field_object(const json_t *object, const char *name, json_t **out, struct buf *why)
{
	json_t *value = field_get(object, name);

	if (value && !json_is_object(value))
		return explain(why, -EINVAL, "%s must be an object", name);
	if (value)
		*out = value;
	return 0;
}

int field_integer(const json_t *object, const char *name, int64_t least, int64_t most, int64_t *out,
		  struct buf *why)
{
	const json_t *value = field_get(object, name);
	const double number = json_number_value(value);

	if (!value)
		return 0;
	if (!json_is_number(value) || number < (double)least || number > (double)most ||
	    number != (double)(int64_t)number)
		return explain(why, -EINVAL, "%s must be a whole number from %jd to %jd", name,
			       (intmax_t)least, (intmax_t)most);
	*out = (int64_t)number;
	return 0;
}

size_t strings_size(json_t *strings)
{
	size_t size = 0;

	for (void *at = json_object_iter(strings); at; at = json_object_iter_next(strings, at))
		size += strlen(json_object_iter_key(at)) + strlen("=\n") +
			json_string_length(json_object_iter_value(at));
	return size;
}

int field_strings(const json_t *object, const char *name, size_t limit, json_t **out,
		  struct buf *why)
{
	json_t *strings = NULL;
	const int err = field_object(object, name, &strings, why);

	if (err < 0)
		return err;
	for (void *at = json_object_iter(strings); at; at = json_object_iter_next(strings, at)) {
		if (!json_is_string(json_object_iter_value(at)))
			return explain(why, -EINVAL, "'%.100s' in %s must be a string",
				       json_object_iter_key(at), name);
	}
	if (strings_size(strings) > limit)
		return explain(why, -E2BIG, "%s is over the limit of %zu bytes", name, limit);
	*out = strings ? json_incref(strings) : json_object();
	return 0;
}

int field_unsupported(const json_t *object, const char *name, const char *remedy, struct buf *why)
{
	const json_t *value = field_get(object, name);

	if (!value || (json_is_array(value) && json_array_size(value) == 0) ||
	    (json_is_object(value) && json_object_size(value) == 0))
		return 0;
	return explain(why, -ENOTSUP, "runsbx does not offer %s; %s", name, remedy);
}
