/*
 * Where requests under --ask-net can be answered from. Each such sandbox, named or not, has a
 * socket in a subfolder of the state folder, which its relay serves. A request is called
 * TOKEN-NUMBER, after that socket and the relay's number for it.
 */
#pragma once

#include "net/request.h"

#define TOKEN_SIZE sizeof("a1b2c3")

/* As state_open(). */
int approvals_open_folder(bool create, struct buf *why);

int approvals_send_answer(int relay, uint32_t number, enum net_answer answer);

/* Adds the destination, and what kind of address it is unless that is a public one. */
void approvals_describe(const struct destination *to, struct buf *text);
