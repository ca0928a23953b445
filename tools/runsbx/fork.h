/* What a fork takes from its parent besides files. */
#pragma once

#include "tools/runsbx/run.h"

/* Answers CONTROL_DESCRIBE, as a row of server.c's table. */
bool fork_describe(struct run *run, struct control_message *request, int connection);

/*
 * The parent's flags were read again, by another caller and after a guest may have planted
 * symlinks. So this gives `config` the parent's own rules, and refuses other shares or another
 * image.
 */
int fork_hold_to_parent(struct sandbox_config *config, const struct sandbox_config *parent,
			struct buf *why);
