/* The flags for secrets, identity and trust: their setters, for the table in flags.c. */
#pragma once

#include "tools/runsbx/strlist.h"

struct options;

/* Zeroed, it has none. The lists hold flags' values, which parse. */
struct secret_options {
	struct strlist secrets, identities, ca_files;
	const char *identity_key, *ca_key;
	int64_t refresh_ns; /* 0 for the default */
};

int add_secret(struct options *options, const char *value);
int set_secret_refresh(struct options *options, const char *value);
int add_identity(struct options *options, const char *value);
int set_identity_key(struct options *options, const char *value);
int set_ca_key(struct options *options, const char *value);
int add_ca_file(struct options *options, const char *value);

void secret_options_free(struct secret_options *options);
