/* A sentry's changes as an OCI layer. docs/snapshots.md gives the format. */
#pragma once

#include "tools/archive/output.h"
#include "tools/runsbx/changes.h"

/*
 * Writes all of `source` as a tar whose members lie below the name `top`, which may be empty. The
 * end mark comes only if all went well. Only the source's failures are explained in `why`.
 */
int pack_changes(struct change_source *source, const char *top, struct output *output,
		 struct buf *why);
