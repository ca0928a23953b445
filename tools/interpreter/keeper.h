/*
 * The process that is a context. It runs in the sandbox, and nothing rests on its honesty.
 *
 * It gives its interpreter one cell at a time, and passes on what comes back. It interrupts a cell
 * whose caller asks for that or has gone, and replaces an interpreter that has died. While it idles
 * it holds only its listening socket and the interpreter's pipes, all of them inner ones.
 */
#pragma once

#include "tools/interpreter/interpreter.h"

/* Serves until the context is removed, or its first interpreter has failed to start. */
void keeper_serve(const char *id, int listener, struct interpreter *interpreter);
