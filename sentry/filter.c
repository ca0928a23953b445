#include "sentry/filter.h"

#include "filters.h"
#include "platform/channel.h"
#include "platform/util.h"

struct sock_fprog filter_for_notify(void)
{
	return (struct sock_fprog){ ARRAY_SIZE(notify_filter), notify_filter };
}

struct sock_fprog filter_for_ptrace(int channel_fd)
{
	for (size_t i = 0; i < ARRAY_SIZE(ptrace_filter); i++) {
		if (ptrace_filter[i].k == CHANNEL_FD_PLACEHOLDER)
			ptrace_filter[i].k = (uint32_t)channel_fd;
	}
	return (struct sock_fprog){ ARRAY_SIZE(ptrace_filter), ptrace_filter };
}

struct sock_fprog filter_for_sentry(void)
{
	return (struct sock_fprog){ ARRAY_SIZE(sentry_filter), sentry_filter };
}
