/*
 * Linked into a sentry, gives every task a spare id. No host process can have one, so an id that
 * reaches the host untranslated fails there, and harms nobody.
 */
#include "sentry/pids.h"

void real_note_birth(pid_t host) __asm__("__real_pids_note_birth");
void note_birth(pid_t host) __asm__("__wrap_pids_note_birth");

__attribute__((constructor)) static void translate(void)
{
	pids_translate();
	pids_alias(getpid(), pids_spare());
}

void note_birth(pid_t host)
{
	real_note_birth(host);
	pids_alias(host, pids_spare());
}
