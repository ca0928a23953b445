/*
 * The one way to guest memory. It respects the guest's page protections. Guests change their
 * memory at will, so copy an argument once and act on the copy.
 */
#pragma once

#include "platform/util.h"

/* An address in a guest: an integer, so that the sentry cannot dereference it. */
typedef uint64_t guest_addr;

struct guest_iovec {
	guest_addr base;
	uint64_t length;
};

/* All of it, or -EFAULT. */
int guest_read(pid_t tid, guest_addr from, void *to, size_t size);
int guest_write(pid_t tid, guest_addr to, const void *from, size_t size);

/* The same between one buffer and up to IOV_MAX `parts`, which come to `size` bytes. */
int guest_gather(pid_t tid, const struct guest_iovec *parts, size_t count, void *to, size_t size);
int guest_scatter(pid_t tid, const struct guest_iovec *parts, size_t count, const void *from,
		  size_t size);

/* Returns the length, -EFAULT, or -ENAMETOOLONG if `size` bytes hold no NUL. */
int guest_read_string(pid_t tid, guest_addr from, char *to, size_t size);
