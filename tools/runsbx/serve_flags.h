/* The flags of runsbx serve: their setters, for the table in flags.c. */
#pragma once

#include <netinet/in.h>

#include "tools/runsbx/strlist.h"

#define SERVE_HELPER "runsbx-serve"
#define MAX_REPLICA_LENGTH 56
#define MAX_TEMPLATE_NAME_LENGTH 64
#define SAVE_NEVER INT64_MAX

struct options;

union listen_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* What was not given is zero. */
struct serve_options {
	union listen_address address;
	const char *key_file, *tls_cert, *tls_key, *replica;
	struct strlist templates; /* NAME=[POLICY][,IMAGE] */
	uint32_t max_sandboxes, max_snapshots, max_connections, max_rate;
	uint64_t max_saved;
	int64_t save_idle_ns; /* or SAVE_NEVER */
	bool has_max_saved, save_on_exit;
};

int set_listen(struct options *options, const char *value);
int set_api_key_file(struct options *options, const char *value);
int set_tls_cert(struct options *options, const char *value);
int set_tls_key(struct options *options, const char *value);
int set_replica(struct options *options, const char *value);
int add_template(struct options *options, const char *value);
int set_max_sandboxes(struct options *options, const char *value);
int set_max_snapshots(struct options *options, const char *value);
int set_max_connections(struct options *options, const char *value);
int set_max_rate(struct options *options, const char *value);
int set_max_saved(struct options *options, const char *value);
int set_save_idle(struct options *options, const char *value);

/* How much of `text` could be the name of a template or a snapshot. */
size_t template_name_length(const char *text);
