#include "tools/serve/network.h"

#include "net/narrowing.h"
#include "tools/runsbx/message.h"
#include "tools/serve/fields.h"

#define INTERNET "allow_internet_access"

static int check_item(const char *name, const json_t *item, struct buf *why)
{
	const char *text = json_string_value(item);
	struct pattern pattern;

	if (!text)
		return explain(why, -EINVAL, "%s must be an array of strings", name);
	if (strpbrk(text, ",! ") || pattern_parse(text, &pattern) < 0)
		return explain(why, -EINVAL,
			       "'%.300s' in %s is not an address, a CIDR block, a name or *.name",
			       text, name);
	if (streq(name, "denyOut") && pattern_is_for_names(&pattern))
		return explain(
			why, -EINVAL,
			"'%.300s' in denyOut is a name; deny 0.0.0.0/0, and list what is to stay "
			"open in allowOut",
			text);
	return 0;
}

static int take_list(json_t *network, const json_t *rules, const char *name, struct buf *why)
{
	json_t *list = field_get(rules, name);

	if (!list)
		return 0;
	if (!json_is_array(list))
		return explain(why, -EINVAL, "%s must be an array of strings", name);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const int err = check_item(name, json_array_get(list, i), why);

		if (err < 0)
			return err;
	}
	json_object_set(network, name, list);
	return 0;
}

int network_parse(const json_t *body, const json_t *rules, json_t **network, struct buf *why)
{
	autojson json_t *parsed = json_object();
	bool internet = true;
	const int err =
		field_bool(body, INTERNET, &internet, why)
			?: field_unsupported(rules, "rules", "give serve a --secret for that host", why)
			?: field_unsupported(rules, "egressProxy", "start serve with HTTPS_PROXY", why)
			?: take_list(parsed, rules, "allowOut", why)
			?: take_list(parsed, rules, "denyOut", why);

	if (err < 0)
		return err;
	if (field_get(body, INTERNET))
		json_object_set_new(parsed, INTERNET, json_boolean(internet));

	autofree char *narrowing = network_narrowing(parsed);
	if (strlen(narrowing) > MAX_NARROWING_BYTES)
		return explain(why, -E2BIG, "allowOut and denyOut are over the limit of %d bytes",
			       MAX_NARROWING_BYTES);
	*network = take_ptr(&parsed);
	return 0;
}

/* To the SDKs 0.0.0.0/0 is all traffic, so it covers IPv6 and the look-up of names too. */
static void append_items(struct buf *out, const json_t *list, const char *prefix)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *item = json_string_value(json_array_get(list, i)) ?: "";

		buf_printf(out, ",%s%s", prefix, streq(item, "0.0.0.0/0") ? "*" : item);
	}
}

char *network_narrowing(const json_t *network)
{
	const json_t *allowed = json_object_get(network, "allowOut");
	const json_t *denied = json_object_get(network, "denyOut");
	autobuf struct buf list = { 0 };

	append_items(&list, allowed, "");
	append_items(&list, denied, "!");
	/* Alone, a list of what is allowed would else mean nothing. */
	if (json_is_false(json_object_get(network, INTERNET)) ||
	    (json_array_size(allowed) > 0 && json_array_size(denied) == 0))
		buf_printf(&list, ",!*");
	return xstrdup(list.length ? list.data + 1 : "*");
}
