/* Helpers for the cases about /proc, /sys and terminals. */
#pragma once

#include "platform/buf.h"
#include "test/guest/guest.h"

const char *proc_path(pid_t pid, const char *name);

/* The rest of the line of `text` that starts with `prefix`, or "absent". */
const char *line_after(const char *text, const char *prefix);
const char *status_value(pid_t pid, const char *key);

/* Every byte of a file, NULs too. */
struct buf bytes_of(const char *path);

/* A child that has run `prepare`, if it is not NULL, and sleeps until its parent ends. */
pid_t idle_child(void (*prepare)(void));
