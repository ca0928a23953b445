/*
 * The kernel's side of netlink. NETLINK_ROUTE describes the loopback interface and refuses changes.
 * NETLINK_KOBJECT_UEVENT never has news.
 */
#pragma once

#include "net/datagram.h"

int netlink_connect(struct socket *socket, const struct address *address);

/* `to` may be NULL. The answers are queued before this returns. */
int netlink_send(struct socket *socket, const struct address *to, const struct datagram *datagram);
