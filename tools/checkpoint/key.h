/* The file that --key-file names. */
#pragma once

#include "platform/buf.h"

/* Reads a key into `key`, which is empty, and refuses one that is plainly weak. */
int key_read(struct buf *key, const char *path, struct buf *why);

/* Whether it may be a passphrase, and so must be slow to guess. */
bool key_needs_stretching(const struct buf *key);

void key_free(struct buf *key);
#define autokey __attribute__((cleanup(key_free)))
