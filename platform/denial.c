#include "platform/denial.h"

#include "platform/trap.h"

/* Most verdicts come far sooner. */
#define VERDICT_NS (100 * NS_PER_MS)

static struct list listeners;
static struct tracee *caller;
static uint64_t count;

static struct {
	pid_t tid;
	int64_t asked_at, other_asked_at;
} asker;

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

void denial_note_asker(void)
{
	if (!caller || list_empty(&listeners))
		return;
	if (caller->tid != asker.tid)
		asker.other_asked_at = asker.asked_at;
	asker.tid = caller->tid;
	asker.asked_at = monotonic_ns();
}

struct tracee *denial_sole_asker(void)
{
	if (!asker.tid || asker.asked_at - asker.other_asked_at < VERDICT_NS)
		return NULL;
	return tracee_find(asker.tid);
}
