/*
 * The sentry's side of traffic that leaves the sandbox, or enters it by a published port. The relay
 * decides and connects; the sentry only hands it the wire of the guest's socket.
 */
#pragma once

#include "net/dns.h"
#include "net/socket.h"

/*
 * Takes over the trunk to the relay. Without `outward`, it serves published ports only. With
 * `host_loopback`, a loopback port that no guest serves may be the host's.
 */
int egress_start(int trunk, bool outward, bool host_loopback);

/* Takes in the denials that the relay has reported so far. */
void egress_catch_up(void);

/* Tells the relay, before any guest runs, of the stand-ins that a checkpoint has brought. */
int egress_restore_stand_ins(void);

/* The first destination denied that is worth telling the user about, or "". Not to be trusted. */
const char *egress_first_denied(void);

/* The rest is for net/ alone. */

void egress_note_denial(const struct destination *destination);

/* Whether what no guest receives at `to` is for the relay. */
bool egress_takes(const struct endpoint *to);

/* Leaves `client` connecting. Returns as stream_connect() does, but 0 if it needs no padding. */
int egress_connect(struct socket *client, const struct flow *flow);
void egress_padded(struct socket *client, size_t size);

/* Gives up the attempt to connect, if there is one. */
void egress_detach(struct socket *socket);

void egress_send(const struct socket *socket, const struct flow *flow, const void *data,
		 size_t size);

/* Has the relay told whose each connection and datagram is, for the audit log. */
void egress_name_senders(uint64_t (*job_of)(pid_t pid));
