/*
 * The --ca-key of templates that have secrets and name none. A program that has loaded its
 * sandbox's certificate authority must find the same one after a restore.
 */
#pragma once

#include "platform/buf.h"

/* Yields its path in the store, for the caller to free. The first call there ever is makes it. */
int ca_key_provide(char **path, struct buf *why);
