/* The network flags: their setters, for the table in flags.c, and the settings that they make. */
#pragma once

#include "net/policy.h"

struct options;

/* Zeroed, it grants nothing. */
struct net_options {
	struct buf settings;   /* as net/settings.h has them */
	const char *narrowing; /* or NULL */
	bool allow_egress, ask;
	bool always;            /* for approve and deny */
	bool allows, publishes; /* whether `settings` does */
	int64_t ask_timeout_ns; /* 0 for the default */
};

int add_allowed_net(struct options *options, const char *value);
int add_denied_net(struct options *options, const char *value);
int set_narrowing(struct options *options, const char *value);
int add_pinned_host(struct options *options, const char *value);
int add_name_server(struct options *options, const char *value);
int add_publication(struct options *options, const char *value);
int set_ask_timeout(struct options *options, const char *value);

/* Whether the flags may let a guest out. */
static inline bool net_grants_egress(const struct net_options *net)
{
	return net->allows || net->allow_egress || net->ask;
}

/* Adds the settings of all these flags. */
void net_add_settings(const struct net_options *net, struct buf *settings);

/* The rules that the flags make. Zero `policy` first, and free it whatever the result. */
int net_build_policy(const struct net_options *net, struct policy *policy, struct buf *why);
