/* UDP on the sandbox's loopback. A datagram that finds no room is lost, as on Linux. */
#pragma once

#include "net/datagram.h"

int udp_connect(struct socket *socket, const struct address *address);

/* Sends to `to`, or to the peer if that is NULL. A pending error comes first. */
int udp_send(struct socket *socket, const struct address *to, const struct datagram *datagram);

/* Sends to the peer what the guest wrote, and leaves a pending error pending. */
int udp_forward(struct socket *socket, const struct datagram *datagram);

/* What the relay has received for a guest, and a flow of a guest's that has gone nowhere. */
void udp_arrive(const struct flow *flow, const void *data, size_t size);
void udp_bounce(const struct flow *flow);
