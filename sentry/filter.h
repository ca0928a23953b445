/* The guests' seccomp filters, compiled from the table at build time. */
#pragma once

#include <linux/filter.h>

struct sock_fprog filter_for_notify(void);

/* `channel_fd` is where guests hold the channel (platform/channel.h). Call it once. */
struct sock_fprog filter_for_ptrace(int channel_fd);
