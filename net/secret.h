/* Secrets and identities as users name them, and what runsbx and the relay both do with values. */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

#define SECRET_MAX_COUNT 64
#define SECRET_MAX_HOSTS 64
#define SECRET_MAX_SIZE (16u << 10)

/* Random hexadecimal digits follow, so a placeholder needs no quoting in a URL or a shell. */
#define PLACEHOLDER_PREFIX "runsbx-secret-"

#define HTTPS_PORT 443

enum secret_source {
	SOURCE_VARIABLE,
	SOURCE_FILE,
	SOURCE_COMMAND,
	SOURCE_IDENTITY,
};

struct secret_spec {
	char *name; /* of the variable, or a SPIFFE ID */
	enum secret_source source;
	const char *argument;  /* the path or the command; lives in `name`'s memory */
	const char *host_list; /* as it was written; the same */
	struct pattern *hosts; /* names, subdomains and single addresses */
	size_t host_count;
};

/* NAME[=file:PATH|=cmd:COMMAND]@HOST[,HOST]. Free `spec` whatever the result. */
int secret_parse(const char *text, struct secret_spec *spec);

/* SPIFFE-ID@HOST[,HOST]. Each host is an audience, so none is a wildcard. */
int identity_parse(const char *text, struct secret_spec *spec);

void secret_spec_free(struct secret_spec *spec);
#define autospec __attribute__((cleanup(secret_spec_free)))

/* Trims the space around `value`. Returns what makes it unfit for a header, or NULL. */
const char *secret_tidy(struct buf *value);

struct secret_command {
	const char *text;
	char *const *envp;
	const char *folder; /* or NULL for the current one */
	/*
	 * With a deadline, on monotonic_ns(), it runs apart from the terminal and without standard
	 * error. Its process group is killed then, or as soon as the socket `caller` closes.
	 */
	int64_t deadline;
	int caller;
};

/* Runs it under /bin/sh, with no input. Returns its wait status, -ETIMEDOUT, -EFBIG or the like. */
int secret_command_run(const struct secret_command *command, struct buf *output);
