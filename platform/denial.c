#include "platform/denial.h"

static struct list listeners;
static struct tracee *caller;
static uint64_t count;

void deny(struct denial denial)
{
	count += !denial.harmless;
	if (!denial.tracee)
		denial.tracee = caller;
	list_for_each(listener, &listeners, struct denial_listener, link)
		listener->hear(&denial);
}

uint64_t denial_count(void)
{
	return count;
}

const char *denial_kind_name(enum denial_kind kind)
{
	static const char *const names[DENIAL_KINDS] = {
		[DENIAL_CALL] = "syscall",        [DENIAL_HIDDEN] = "hidden",
		[DENIAL_READ_ONLY] = "read-only", [DENIAL_INERT] = "inert",
		[DENIAL_NETWORK] = "network",     [DENIAL_SIGNAL] = "signal",
	};

	return names[kind];
}

void denial_listen(struct denial_listener *listener)
{
	if (!list_linked(&listener->link))
		list_append(&listeners, &listener->link);
}

struct tracee *denial_caller(void)
{
	return caller;
}

void denial_set_caller(struct tracee *tracee)
{
	caller = tracee;
}
