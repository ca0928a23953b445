/* The image's users and groups, read from its files: a static program has no name service. */
#pragma once

#include "platform/util.h"

enum user_rights {
	RIGHTS_OF_USER,
	/* E2B's daemon moves files as root, and gives what it makes to the user. */
	RIGHTS_TO_ANY_FILE,
};

/*
 * Takes on the ids, the groups, the variables and the home folder of the NAME in "UID:GID:NAME".
 *
 * Programs written for E2B count on "root" and "user", so these need no entry. The second is added
 * to the files, with /home/user. It gets UID and GID, which are the server's, so that it owns what
 * the server shares; or a free id in place of root's.
 */
void user_become(const char *who, enum user_rights rights);

/* Gives HOME, USER, LOGNAME and SHELL to the command, but for those among the `count` `given`. */
void user_set_variables(char *const *given, size_t count);

/* Where "~" is. */
const char *user_home(void);

/* The name, or else the number. It lasts until the next call. */
const char *user_name(uid_t uid);
const char *group_name(gid_t gid);
