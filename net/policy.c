#include "net/policy.h"

#include "net/dns.h"
#include "net/narrowing.h"
#include "net/range.h"

#define QUIC_PORT 443

static int add_rule(struct policy *policy, const char *text, bool denies, const char *flag)
{
	struct net_rule rule = { .denies = denies };

	if (pattern_parse(text ? text : "*", &rule.pattern) < 0)
		return -EINVAL;
	if (policy->rule_count == MAX_NET_RULES)
		return -E2BIG;
	rule.source = text ? xasprintf("%s %s", flag, text) : xstrdup(flag);
	policy->rules = xreallocarray(policy->rules, policy->rule_count + 1, sizeof(rule));
	policy->rules[policy->rule_count++] = rule;
	return 0;
}

int pinned_host_parse(const char *text, struct pinned_host *host)
{
	const size_t length = strcspn(text, "=:");

	if (!text[length] || host_name_set(host->name, text, length) < 0)
		return -EINVAL;
	return ip_parse(text + length + 1, &host->ip);
}

static int add_host(struct policy *policy, const char *text)
{
	struct pinned_host host;

	if (pinned_host_parse(text, &host) < 0)
		return -EINVAL;
	if (policy->host_count == MAX_NET_RULES)
		return -E2BIG;
	policy->hosts = xreallocarray(policy->hosts, policy->host_count + 1, sizeof(host));
	policy->hosts[policy->host_count++] = host;
	return 0;
}

int policy_set(struct policy *policy, enum setting kind, const char *text)
{
	switch (kind) {
	case SETTING_ALLOW:
		return add_rule(policy, text, false, "--allow-net");
	case SETTING_ALLOW_CREDENTIAL:
		return add_rule(policy, text, false, "--secret or --identity for");
	case SETTING_DENY:
		return add_rule(policy, text, true, "--deny-net");
	case SETTING_ALLOW_PUBLIC:
		return add_rule(policy, NULL, false, "--allow-egress");
	case SETTING_ADD_HOST:
		return add_host(policy, text);
	case SETTING_NARROW:
		return narrowing_set(policy, text);
	case SETTING_ASK:
		policy->asks = true;
		return 0;
	default:
		return 0;
	}
}

int policy_remember(struct policy *policy, const struct destination *destination, bool allow)
{
	char text[DESTINATION_TEXT_SIZE];

	return add_rule(policy, destination_format(destination, text), !allow, "the answer for");
}

void policy_free(struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++)
		free(policy->rules[i].source);
	free(policy->rules);
	free(policy->hosts);
	narrowing_free(policy);
	*policy = (struct policy){ 0 };
}

size_t policy_pinned(const struct policy *policy, const char *name, struct in6_addr *ips,
		     size_t room)
{
	size_t count = 0;

	for (size_t i = 0; i < policy->host_count && count < room; i++) {
		if (streq(policy->hosts[i].name, name))
			ips[count++] = policy->hosts[i].ip;
	}
	return count;
}

bool policy_is_local_name(const struct policy *policy, const char *name)
{
	struct in6_addr pin;

	return (streq(name, "localhost") || host_name_is_below(name, "localhost")) &&
	       !policy_pinned(policy, name, &pin, 1);
}

static bool is_pinned(const struct policy *policy, const struct destination *destination)
{
	for (size_t i = 0; i < policy->host_count; i++) {
		if (streq(policy->hosts[i].name, destination->name) &&
		    ip_equal(&policy->hosts[i].ip, &destination->at.ip))
			return true;
	}
	return false;
}

bool policy_names_loopback(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct pattern *pattern = &policy->rules[i].pattern;

		if (policy->rules[i].denies)
			continue;
		if (pattern->kind == PATTERN_LOCALHOST ||
		    (pattern->kind == PATTERN_BLOCK &&
		     range_of(&pattern->ip).reach == REACH_LOOPBACK))
			return true;
	}
	return false;
}

bool policy_denies_names(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++) {
		if (policy->rules[i].denies && pattern_is_for_names(&policy->rules[i].pattern))
			return true;
	}
	return false;
}

/* A proxy resolves names out of the relay's sight. */
static bool is_metadata_name(const char *name)
{
	static const char *const names[] = {
		"metadata",      "metadata.google.internal",   "metadata.goog",
		"instance-data", "instance-data.ec2.internal", "metadata.tencentyun.com",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (streq(name, names[i]))
			return true;
	}
	return false;
}

bool rule_denies(const struct net_rule *rule, const struct destination *destination)
{
	/* To deny one port is not to deny the name. */
	if (!rule->denies || (rule->pattern.port && !destination->at.port))
		return false;

	struct destination unwrapped = *destination;

	unwrapped.at.ip = ip_unwrap(&destination->at.ip);
	return pattern_matches(&rule->pattern, destination) ||
	       pattern_matches(&rule->pattern, &unwrapped);
}

static const struct net_rule *find_denial(const struct policy *policy,
					  const struct destination *destination)
{
	for (size_t i = 0; i < policy->rule_count; i++) {
		if (rule_denies(&policy->rules[i], destination))
			return &policy->rules[i];
	}
	return NULL;
}

/* How `pattern` of an allow rule covers a destination whose address, if any, is in `range`. */
static enum ground ground_of(const struct pattern *pattern, const struct destination *destination,
			     struct range range)
{
	if (!pattern_matches(pattern, destination))
		return GROUND_NO_RULE;
	/* A rule for a block that happens to hold the host's resolver must not open all of DNS. */
	if (destination->udp && destination->at.port == DNS_PORT && !pattern->port)
		return GROUND_NO_RULE;
	if (pattern_is_for_names(pattern))
		return GROUND_NAME;
	if (pattern->kind == PATTERN_ANY)
		return destination->udp ? GROUND_NO_RULE : GROUND_PUBLIC;
	/* A block such as 0.0.0.0/0 takes in the private ranges without naming them. */
	if (pattern->kind == PATTERN_BLOCK && pattern->bits < range.bits)
		return GROUND_NO_RULE;
	return GROUND_ADDRESS;
}

/* The allow rule that grants the most. */
static struct decision find_grant(const struct policy *policy,
				  const struct destination *destination, struct range range)
{
	struct decision best = { .ground = GROUND_NO_RULE, .range = range.what };

	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct net_rule *rule = &policy->rules[i];
		const enum ground ground = rule->denies
						   ? GROUND_NO_RULE
						   : ground_of(&rule->pattern, destination, range);

		if (ground < best.ground) {
			best.ground = ground;
			best.rule = rule;
		}
	}
	return best;
}

/* Of two patterns that cover one name, whether the first covers nothing that the second does not.
 */
static bool lies_within(const struct pattern *inner, const struct pattern *outer)
{
	return inner->kind == PATTERN_NAME ||
	       (outer->kind == PATTERN_SUBDOMAINS && strlen(inner->name) >= strlen(outer->name));
}

/* An exception for a name keeps the guest to that site, as a rule for one does. */
static struct decision narrow(const struct policy *policy, const struct destination *destination,
			      struct decision decision)
{
	const struct net_rule *item = narrowing_find(policy, destination);

	if (!item || (!decision_allows(decision) && decision.ground != GROUND_ASK))
		return decision;
	if (item->denies)
		return (struct decision){ GROUND_NARROWED, item, decision.range };
	if (decision.ground == GROUND_ASK || !pattern_is_for_names(&item->pattern))
		return decision;
	if (decision.ground != GROUND_NAME ||
	    (decision.rule && !lies_within(&decision.rule->pattern, &item->pattern)))
		return (struct decision){ GROUND_NAME, item, decision.range };
	return decision;
}

struct decision policy_decide(const struct policy *policy, const struct destination *destination,
			      bool approved)
{
	const bool named = destination->name[0];
	const struct range range = destination->has_ip ? range_of(&destination->at.ip)
						       : (struct range){ .reach = REACH_PUBLIC };

	if (range.reach == REACH_NEVER)
		return (struct decision){ .ground = GROUND_FORBIDDEN, .range = range.what };
	if (is_metadata_name(destination->name))
		return (struct decision){ .ground = GROUND_FORBIDDEN,
					  .range = "a cloud metadata service" };

	const struct net_rule *denial = find_denial(policy, destination);
	if (denial)
		return (struct decision){ GROUND_DENY_RULE, denial, range.what };

	struct decision decision = find_grant(policy, destination, range);
	if (approved && !named)
		decision.ground = GROUND_ADDRESS;
	else if (approved && decision.ground == GROUND_NO_RULE)
		decision.ground = GROUND_NAME;

	if (decision_allows(decision) && decision.ground != GROUND_ADDRESS &&
	    range.reach != REACH_PUBLIC && !is_pinned(policy, destination))
		decision.ground = named ? GROUND_PRIVATE : GROUND_NO_RULE;
	/* A loopback address that nothing listens on is most often a guest's own, and a mere probe.
	 */
	if (decision.ground == GROUND_NO_RULE && policy->asks && !destination->udp &&
	    (named || range.reach != REACH_LOOPBACK))
		decision.ground = GROUND_ASK;
	decision = narrow(policy, destination, decision);
	if (decision.ground == GROUND_NAME && destination->udp && destination->at.port == QUIC_PORT)
		decision.ground = GROUND_QUIC;
	return decision;
}

void policy_pin(const struct policy *policy, struct destination *destination)
{
	if (destination->has_ip)
		return;
	for (size_t i = 0; i < policy->host_count; i++) {
		if (!streq(policy->hosts[i].name, destination->name))
			continue;
		destination->has_ip = true;
		destination->at.ip = policy->hosts[i].ip;
		if (decision_allows(policy_decide(policy, destination, false)))
			return;
	}
}

struct decision policy_admit(const struct policy *policy, const struct destination *destination)
{
	struct destination pinned = *destination;

	policy_pin(policy, &pinned);
	return policy_decide(policy, &pinned, false);
}

void decision_describe(struct decision decision, const struct destination *destination,
		       struct buf *text)
{
	const struct destination address = { .has_ip = true, .at = destination->at };
	char whole[DESTINATION_TEXT_SIZE], bare[DESTINATION_TEXT_SIZE];

	destination_format(destination, whole);
	destination_format(&address, bare);
	switch (decision.ground) {
	case GROUND_ADDRESS:
	case GROUND_PUBLIC:
	case GROUND_NAME:
	case GROUND_DENY_RULE:
	case GROUND_NARROWED:
		buf_printf(text, "%s", decision.rule ? decision.rule->source : "approved");
		break;
	case GROUND_NO_RULE:
		if (decision.range && !destination->name[0])
			buf_printf(text, "%s is %s, and ", bare, decision.range);
		buf_printf(text, "no rule names it; add --allow-net %s", whole);
		break;
	case GROUND_FORBIDDEN:
		buf_printf(text, "%s is %s, which no rule can open",
			   destination->has_ip ? bare : whole, decision.range);
		break;
	case GROUND_PRIVATE:
		buf_printf(text, "%s is %s, and no rule names it; add --allow-net %s", bare,
			   decision.range, bare);
		break;
	case GROUND_QUIC:
		buf_printf(text, "QUIC would hide the server's name; allow its address instead");
		break;
	case GROUND_ASK:
		buf_printf(text, "no rule names it, so --ask-net would ask");
		break;
	}
}

struct refusal_ground policy_explain_refusal(const struct policy *policy,
					     const struct destination *destination)
{
	struct destination to = *destination;
	struct refusal_ground ground = { "", "" };
	autobuf struct buf rule = { 0 };

	policy_pin(policy, &to);

	const struct decision decision = policy_decide(policy, &to, false);

	if (decision_allows(decision)) {
		buf_printf(&rule, "the connection named another site, or was malformed");
	} else if (decision.ground == GROUND_NO_RULE || decision.ground == GROUND_ASK) {
		buf_printf(&rule, "no rule names it");
		destination_format(&to, ground.remedy);
	} else if (decision.ground == GROUND_PRIVATE) {
		buf_printf(&rule, "it is %s, and no rule names that", decision.range);
		to.name[0] = '\0';
		destination_format(&to, ground.remedy);
	} else {
		decision_describe(decision, &to, &rule);
	}
	format_into(ground.rule, sizeof(ground.rule), "%s", rule.data);
	return ground;
}
