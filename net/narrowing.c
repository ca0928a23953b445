#include "net/narrowing.h"

static int add_item(struct policy *policy, const char *text)
{
	struct net_rule item = { .denies = text[0] == '!' };

	if (pattern_parse(text + item.denies, &item.pattern) < 0 ||
	    (item.denies && pattern_is_for_names(&item.pattern)))
		return -EINVAL;
	item.source = xasprintf("--narrow-net %s", text);
	policy->narrowing =
		xreallocarray(policy->narrowing, policy->narrowing_count + 1, sizeof(item));
	policy->narrowing[policy->narrowing_count++] = item;
	return 0;
}

int narrowing_set(struct policy *policy, const char *text)
{
	__attribute__((cleanup(narrowing_free))) struct policy parsed = { 0 };
	autofree char *copy = xstrdup(text);

	if (strlen(text) > MAX_NARROWING_BYTES)
		return -ERANGE;
	for (char *rest = copy; rest;) {
		const char *item = strsep(&rest, ",");
		const int err = add_item(&parsed, item + strspn(item, " "));

		if (err < 0)
			return err;
	}
	narrowing_free(policy);
	policy->narrowing = take_ptr(&parsed.narrowing);
	policy->narrowing_count = parsed.narrowing_count;
	parsed.narrowing_count = 0;
	return 0;
}

void narrowing_free(struct policy *policy)
{
	while (policy->narrowing_count > 0)
		free(policy->narrowing[--policy->narrowing_count].source);
	free(take_ptr(&policy->narrowing));
}

const struct net_rule *narrowing_find(const struct policy *policy,
				      const struct destination *destination)
{
	const struct net_rule *refusal = NULL, *exception = NULL;

	for (size_t i = 0; i < policy->narrowing_count; i++) {
		const struct net_rule *item = &policy->narrowing[i];

		if (item->denies && !refusal && rule_denies(item, destination))
			refusal = item;
		/* One by address is the wider: it does not keep the guest to a site. */
		if (!item->denies && pattern_matches(&item->pattern, destination) &&
		    (!exception || !pattern_is_for_names(&item->pattern)))
			exception = item;
	}
	return refusal && exception ? exception : refusal;
}
