/* The seccomp filters, compiled at build time. Those for guests follow table_selected(). */
#pragma once

#include <linux/filter.h>

struct sock_fprog filter_for_notify(void);

/* `channel_fd` is where guests hold the channel (platform/channel.h). Call it once. */
struct sock_fprog filter_for_ptrace(int channel_fd);

/* The sentry's own, from sentry/own_calls.def. */
struct sock_fprog filter_for_sentry(void);
