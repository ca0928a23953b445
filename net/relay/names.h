/*
 * The sandbox's name server. It gives each allowed name a stand-in address, by which the relay
 * later knows what name a guest is connecting to. Guests never learn the real addresses.
 */
#pragma once

#include "net/pattern.h"

/* Answers a query, now or later. Returns false if this is none. */
bool names_answer(const struct flow *flow, const void *data, size_t size);

/* What a guest means by `at`: the name that it stands in for, or else just that address. */
struct destination names_destination(const struct endpoint *at, bool udp);

/* Takes up the stand-ins of the sandbox that this one was restored from: see TRUNK_STAND_INS. */
int names_restore(int file);
