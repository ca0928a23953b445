/* The flags for the audit log: their setters, for the table in flags.c. */
#pragma once

#include "tools/runsbx/strlist.h"

#define DEFAULT_AUDIT_LIMIT (1ULL << 30)
#define MAX_LABELS 32
#define MAX_LABEL_SIZE 1024

struct options;

/* Zeroed, there is no log. */
struct audit_options {
	const char *file, *key_file, *expected_hash;
	uint64_t limit, io_limit; /* 0 where not given */
	struct strlist labels;    /* KEY=VALUE, each key once */
};

int set_audit(struct options *options, const char *value);
int set_audit_key(struct options *options, const char *value);
int set_audit_limit(struct options *options, const char *value);
int set_audit_io(struct options *options, const char *value);
int set_expected_hash(struct options *options, const char *value);
int add_label(struct options *options, const char *value);

/* Whether two of KEY=VALUE have one key. */
static inline bool labels_share_key(const char *a, const char *b)
{
	return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}
