/*
 * The egress rules, and the one function that decides by them. The relay asks it before every
 * look-up, connection and flow of datagrams, and `runsbx explain net` prints what it says.
 */
#pragma once

#include "net/settings.h"

#define MAX_NET_RULES 16384

struct net_rule {
	struct pattern pattern;
	bool denies;
	char *source; /* the flag that made it */
};

/* Whether it is a deny rule that covers the destination, in any spelling of its address. */
bool rule_denies(const struct net_rule *rule, const struct destination *destination);

struct pinned_host {
	char name[HOST_NAME_SIZE];
	struct in6_addr ip;
};

/* Zeroed, it denies everything. */
struct policy {
	struct net_rule *rules;
	struct pinned_host *hosts;
	struct net_rule *narrowing; /* see narrowing.h */
	size_t rule_count, host_count, narrowing_count;
	bool asks;
};

/* Takes in a setting, and ignores those that are not about rules. -EINVAL or -E2BIG. */
int policy_set(struct policy *policy, enum setting kind, const char *text);

/* Adds a rule for just this host and port, as a person's lasting answer does. */
int policy_remember(struct policy *policy, const struct destination *destination, bool allow);

void policy_free(struct policy *policy);

/* NAME=ADDR, or NAME:ADDR as Docker has it. */
int pinned_host_parse(const char *text, struct pinned_host *host);

/* Fills `ips` with up to `room` addresses that --add-host gives `name`, and returns how many. */
size_t policy_pinned(const struct policy *policy, const char *name, struct in6_addr *ips,
		     size_t room);

/* Whether guests get their loopback address for `name`, so that only rules for that apply. */
bool policy_is_local_name(const struct policy *policy, const char *name);

/* Whether some allow rule is for an address of the host's loopback. */
bool policy_names_loopback(const struct policy *policy);

/* Whether some deny rule is for a name. */
bool policy_denies_names(const struct policy *policy);

enum ground {
	/* Allowed. */
	GROUND_ADDRESS, /* a rule names the address */
	GROUND_PUBLIC,  /* a rule allows every public address */
	GROUND_NAME,    /* only a rule for the name does, so the guest must keep to that site */
	/* Denied. */
	GROUND_NO_RULE,
	GROUND_DENY_RULE,
	GROUND_NARROWED,  /* by --narrow-net, though the rules allow it */
	GROUND_FORBIDDEN, /* link-local, metadata and the like */
	GROUND_PRIVATE,   /* the name is allowed, but no rule names its private address */
	GROUND_QUIC,      /* under a name rule, whose check it would get round */
	/* A person is to decide. */
	GROUND_ASK,
};

struct decision {
	enum ground ground;
	const struct net_rule *rule; /* or NULL; valid until the policy changes */
	const char *range;           /* such as "a private address"; NULL for a public one */
};

static inline bool decision_allows(struct decision decision)
{
	return decision.ground <= GROUND_NAME;
}

/*
 * Without an address, says whether the name may be resolved; ask again with each address that it
 * leads to. `approved` says that a person has allowed this name, or else this address.
 */
struct decision policy_decide(const struct policy *policy, const struct destination *destination,
			      bool approved);

/* Gives a name the address that --add-host has for it, if any; an allowed one, if it can. */
void policy_pin(const struct policy *policy, struct destination *destination);

/* The decision as far as it can be made without a resolver: policy_pin(), then policy_decide(). */
struct decision policy_admit(const struct policy *policy, const struct destination *destination);

/* Adds the rule or the reason behind a decision, and for a refusal the remedy, if there is one. */
void decision_describe(struct decision decision, const struct destination *destination,
		       struct buf *text);

/* Why a destination was refused, and the value of --allow-net that would open it, if one would. */
struct refusal_ground {
	char rule[2 * DESTINATION_TEXT_SIZE], remedy[DESTINATION_TEXT_SIZE];
};

struct refusal_ground policy_explain_refusal(const struct policy *policy,
					     const struct destination *destination);
