/* How virtual capabilities follow changes of user and exec, as capabilities(7) describes. */
#pragma once

#include "fs/cred.h"

/* Adjusts `cred`, whose user ids were `old`. */
void privilege_follow_uids(struct cred *cred, const struct ids *old);

/* A new reference. Setuid bits and file capabilities never count. */
struct cred *privilege_after_exec(const struct cred *cred);
