/*
 * A language's process, with a small program of ours in it.
 *
 * The program comes on descriptor 242, so it is in no file. It writes frames (frame.h) to 241:
 * `ready` once, and then for each cell that it reads from 240 the results, at most one error, and
 * `done`. Its standard output and error are pipes. SIGINT ends a cell, and is otherwise ignored.
 */
#pragma once

#include "tools/interpreter/frame.h"
#include "tools/interpreter/language.h"

enum interpreter_pipe {
	PIPE_STDOUT,
	PIPE_STDERR,
	PIPE_EVENTS,
	PIPE_CELLS,
	INTERPRETER_PIPES
};

struct interpreter {
	const struct language *language;
	char *program; /* the language's, as found on PATH */
	char *folder;
	pid_t pid;                    /* also of its process group; 0 if it does not run */
	int pipes[INTERPRETER_PIPES]; /* none blocks; -1 once closed */
	struct frames events;
	struct buf unsent;
};

/* Finds the program and enters the folder, or fails with -ENOENT. "" is the current folder. */
int interpreter_init(struct interpreter *interpreter, const struct language *language,
		     const char *folder, struct buf *why);

int interpreter_start(struct interpreter *interpreter);
void interpreter_interrupt(struct interpreter *interpreter);
bool interpreter_has_ended(const struct interpreter *interpreter);

/* Kills it and its process group, if it runs. Returns its wait status. */
int interpreter_stop(struct interpreter *interpreter);
