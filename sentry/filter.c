#include "sentry/filter.h"

#include "platform/channel.h"
#include "platform/util.h"
#include "sentry/table.h"

/* After the others, whose macros it uses. */
#include "filters.h"

struct sock_fprog filter_for_notify(void)
{
	return notify_filters[table_selected()];
}

struct sock_fprog filter_for_ptrace(int channel_fd)
{
	const struct sock_fprog program = ptrace_filters[table_selected()];

	for (size_t i = 0; i < program.len; i++) {
		if (program.filter[i].k == CHANNEL_FD_PLACEHOLDER)
			program.filter[i].k = (uint32_t)channel_fd;
	}
	return program;
}

struct sock_fprog filter_for_sentry(void)
{
	return (struct sock_fprog){ ARRAY_SIZE(sentry_filter), sentry_filter };
}
