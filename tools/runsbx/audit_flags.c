#include "tools/runsbx/audit_flags.h"

#include <ctype.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/options.h"
#include "tools/runsbx/values.h"

#define HASH_DIGITS 64

int set_audit(struct options *options, const char *value)
{
	options->audit.file = value;
	return 0;
}

int set_audit_key(struct options *options, const char *value)
{
	options->audit.key_file = value;
	return 0;
}

int set_audit_limit(struct options *options, const char *value)
{
	return parse_size_limit(value, &options->audit.limit);
}

int set_audit_io(struct options *options, const char *value)
{
	return parse_size(value, &options->audit.io_limit);
}

int set_expected_hash(struct options *options, const char *value)
{
	options->audit.expected_hash = value;
	return strspn(value, "0123456789abcdefABCDEF") == HASH_DIGITS && !value[HASH_DIGITS]
		       ? 0
		       : -EINVAL;
}

static bool is_utf8(const char *text)
{
	uint32_t code;

	for (size_t length; *text && (length = utf8_decode(text, SIZE_MAX, &code));)
		text += length;
	return !*text;
}

int add_label(struct options *options, const char *value)
{
	struct strlist *labels = &options->audit.labels;
	const char *end = value;

	while (isalnum((unsigned char)*end) || (*end && strchr("_-./:", *end)))
		end++;
	if (end == value || *end != '=' || strlen(value) > MAX_LABEL_SIZE || !is_utf8(value))
		return -EINVAL;
	for (size_t i = 0; i < labels->count; i++) {
		if (labels_share_key(labels->items[i], value)) {
			free(labels->items[i]);
			labels->items[i] = xstrdup(value);
			return 0;
		}
	}
	if (labels->count == MAX_LABELS)
		return -E2BIG;
	strlist_add(labels, xstrdup(value));
	return 0;
}
