#include "tools/serve/idle.h"

#include "tools/serve/settings.h"

#define LEAST_LOOKS 4
#define LONGEST_PERIOD_NS (15 * NS_PER_SEC)

/* A server that wakes only to poll takes well under this part of one processor. */
#define BUSY_DIVISOR 200

/* Processor time shrinks when a process ends, which is something too. */
static bool has_stirred(const struct activity *last, const struct activity *now, int64_t span_ns)
{
	return now->cpu_ns - last->cpu_ns > (uint64_t)span_ns / BUSY_DIVISOR ||
	       now->births != last->births || now->disk_bytes != last->disk_bytes ||
	       now->connections_made != last->connections_made || now->connections_open > 0 ||
	       last->connections_open > 0;
}

bool idle_look(struct idleness *idleness, const char *id, int64_t used_ns)
{
	const int64_t period_ns = MIN(settings.save_idle_ns / LEAST_LOOKS, LONGEST_PERIOD_NS);
	const int64_t now_ns = monotonic_ns();
	autobuf struct buf ignored = { 0 };
	struct activity now = { 0 };

	if (settings.save_idle_ns == SAVE_NEVER ||
	    now_ns - MAX(idleness->looked_ns, used_ns) < period_ns)
		return false;
	/* One that does not answer may be doing anything. */
	if (remote_activity(id, &now, &ignored) < 0 || !idleness->looked_ns ||
	    has_stirred(&idleness->last, &now, now_ns - idleness->looked_ns))
		idleness->since_ns = now_ns;
	idleness->last = now;
	idleness->looked_ns = now_ns;
	return now_ns - MAX(idleness->since_ns, used_ns) >= settings.save_idle_ns &&
	       now.unused_ns >= (uint64_t)settings.save_idle_ns;
}
