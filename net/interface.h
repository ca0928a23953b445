/* The sandbox's one interface, and the ioctls that describe it. */
#pragma once

#include <net/if.h>

#define LOOPBACK_INDEX 1
#define LOOPBACK_NAME "lo"
#define LOOPBACK_MTU 65536
#define LOOPBACK_QUEUE_LENGTH 1000
#define LOOPBACK_FLAGS (IFF_UP | IFF_LOOPBACK | IFF_RUNNING)

/* Answers a SIOCGIF* request in place. -ENOTTY for any other, or -EPERM if it asks for a change. */
int interface_ioctl(unsigned int request, struct ifreq *ifreq);
