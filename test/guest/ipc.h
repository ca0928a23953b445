/* What the System V IPC cases share. */
#pragma once

#include "test/guest/guest.h"

#include <sys/ipc.h>

/* These note an id, which they return, for removal when the case ends, even by a failure. */
int own_segment(int id);
int own_semaphores(int id);
int own_queue(int id);

/* Waits until a child sleeps, once it has posted `about_to_block`. */
void await_sleep(pid_t child, struct event about_to_block);
