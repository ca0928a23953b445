/* Templates: the operator's flags for a sandbox, under a name. They are fixed at the start. */
#pragma once

#include "tools/runsbx/options.h"

#define DEFAULT_TEMPLATE "base"

struct template
{
	char *name;
	/* Serve's own flags, and then the template's policy and image. `spelled` has them all. */
	struct options options;
	/* The longest that one of its sandboxes lives, with or without a server. */
	int64_t lifetime_ms;
	uint32_t cpus;
	uint64_t memory_bytes, disk_bytes;
};

/* Also tries each one's flags, and so unpacks its image. `given` must last. */
int templates_load(const struct options *given, struct buf *why);

/* Or NULL. The SDKs' default names lead to DEFAULT_TEMPLATE, unless they have one of their own. */
const struct template *template_find(const char *name);

/* Whether a --secret of the template sets that variable. */
bool template_has_secret(const struct template *template, const char *name);
