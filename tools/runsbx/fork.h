/* What a fork takes from its parent besides files. */
#pragma once

#include "tools/runsbx/run.h"

/* Answers CONTROL_DESCRIBE, as a row of server.c's table. */
bool fork_describe(struct run *run, struct control_message *request, int connection);
