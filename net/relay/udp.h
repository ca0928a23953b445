/* Outward UDP: a connected socket of the host's for each flow, so that only its peer can answer. */
#pragma once

#include "platform/buf.h"

#define MAX_UDP_FLOWS 256

/* Acts on a TRUNK_DATAGRAM, and fails only for a malformed one. */
int udp_relay(struct reader *fields);

/* Ends every flow. */
void udp_stop(void);
