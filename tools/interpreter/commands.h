/*
 * How the outside reaches a context: operations of runsbx-inside. Each answers in frames on
 * standard output. A context is known by its abstract socket alone, so it leaves no file.
 */
#pragma once

#define MAX_CONTEXTS 64

/* ID LANGUAGE FOLDER: makes the context unless it exists, and describes it once it is ready. */
void context_start(char **arguments);

/* ID: joins standard input and output to the context's keeper, until that has answered. */
void context_call(char **arguments);

/* Describes each context. */
void context_list(char **arguments);
