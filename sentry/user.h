/* Who the command runs as. */
#pragma once

#include "fs/cred.h"
#include "sentry/control.h"

struct account {
	struct cred *cred;
	char *name, *home; /* NULL if the image has no entry for the user */
};

/*
 * Resolves NAME or UID, with an optional :GROUP, in the image's /etc/passwd and /etc/group. ""
 * means the caller. Ends the sandbox on failure.
 */
struct account user_resolve(int image_fd, const struct command_spec *spec);
