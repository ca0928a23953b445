/* The format of --env-file, which docs/usage.md describes. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

/* Linux's MAX_ARG_STRLEN: the most that "NAME=VALUE" and its NUL can take in an exec. */
#define ENV_MAX_ENTRY (128u << 10)

/*
 * Adds "NAME=VALUE", or "NAME" alone, for each entry of `text`, which textfile_read() took from
 * `path`. `why` never gets any of the text, since even a bad name may be part of a secret.
 */
int envfile_parse(const char *path, const char *text, struct strlist *entries, struct buf *why);
