/* Taking a checkpoint. */
#pragma once

#include "sentry/requests.h"

/* The handler of CONTROL_CHECKPOINT. */
void save_serve(struct request *request);

/* Whether one is under way. Other requests would then come too late for it, or spoil it. */
bool save_is_under_way(void);

/* Lets the guests go on, whatever it has come to. */
void save_abandon(void);
