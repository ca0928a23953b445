/*
 * A request's network rules, which become a value of --narrow-net and so can open nothing. A record
 * keeps them as an object with any of "allowOut", "denyOut" and "allow_internet_access".
 */
#pragma once

#include "tools/serve/http.h"

/*
 * Makes that object of the lists in `rules`, which may be NULL, and of "allow_internet_access" in
 * `body`. Fails with -EINVAL, -E2BIG or -ENOTSUP.
 */
int network_parse(const json_t *body, const json_t *rules, json_t **network, struct buf *why);

/* The value of the flag, for the caller to free. */
char *network_narrowing(const json_t *network);
