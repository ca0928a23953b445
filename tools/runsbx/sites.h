/* Runs runsbx-sites for the sentry, which can start no program itself. */
#pragma once

#include "sentry/control.h"

/* Serves CONTROL_FIND_SITES. After a failure the sentry finds its pipe empty, and does without. */
void sites_find(const struct control_message *request);

/* After a SIGCHLD. */
void sites_reap(void);

/* Ends a search that is still going. */
void sites_stop(void);
