/* Noticing, at no cost meanwhile, when guests that are all asleep start to use a processor again.
 */
#pragma once

#include <stdbool.h>

/*
 * If no guest has run since the last call, has `woken` called once one of today's processes does,
 * and returns true. The host checks that at its clock ticks, so a brief run may go unnoticed.
 */
bool idle_begin(void (*woken)(void));

/* Forgets that request. */
void idle_end(void);
