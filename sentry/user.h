/* Who the command runs as. */
#pragma once

#include "fs/node.h"
#include "sentry/sandbox.h"

struct account {
	struct cred *cred;
	char *name, *home; /* NULL if the image has no entry for the user */
};

/*
 * Resolves NAME or UID, with an optional :GROUP, in the image's /etc/passwd and /etc/group. ""
 * means the caller. Ends the sandbox on failure.
 */
struct account user_resolve(int image_fd, const struct command_spec *spec);

/* The same in the sandbox's own files, as they are now. The actor is in the root folder. */
int user_resolve_inside(const struct actor *actor, const struct command_spec *spec,
			struct account *user, struct refusal *refusal);

/* Frees all but `cred`. */
void account_free_names(struct account *user);
