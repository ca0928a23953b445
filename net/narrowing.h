/*
 * --narrow-net: a second list that a connection must pass, and that grants nothing. Unlike the
 * rules it has exceptions, and can be replaced while the sandbox runs.
 */
#pragma once

#include "net/policy.h"

/* It fits one message to the relay. */
#define MAX_NARROWING_BYTES 60000

/*
 * Replaces the policy's list with HOST,!HOST,...: what a !HOST covers is refused, unless a HOST
 * covers it too. A !HOST is no name. Leaves the list as it was if it fails.
 */
int narrowing_set(struct policy *policy, const char *text);

void narrowing_free(struct policy *policy);

/* The item that decides: a refusal, or the exception from one. NULL if no refusal covers it. */
const struct net_rule *narrowing_find(const struct policy *policy,
				      const struct destination *destination);

static inline bool narrowing_refuses(const struct policy *policy,
				     const struct destination *destination)
{
	const struct net_rule *item = narrowing_find(policy, destination);

	return item && item->denies;
}
