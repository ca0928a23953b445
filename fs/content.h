/*
 * The bytes of files in memory: one memfd each, however low RLIMIT_NOFILE is.
 *
 * When the sentry's descriptor table fills up, its memfds are parked in the table of a thread that
 * does nothing else, and are reached through /proc from then on.
 */
#pragma once

#include "platform/util.h"

#include <sys/stat.h>

#define CONTENT_PATH_SIZE 64

struct content;

/* Sizes the tables from the sentry's RLIMIT_NOFILE. */
void content_init(uint64_t descriptor_limit);

int content_new(struct content **out);

/* Takes over `fd`, a memfd or an O_PATH descriptor, even on failure. */
int content_adopt(int fd, struct content **out);

void content_free(struct content *content); /* takes NULL */

/*
 * Whether any open file or mapping of a memfd is left, or with `writers_only`, any that can write.
 * Negative if the host cannot tell.
 */
int content_in_use(const struct content *content, bool writers_only);

/* A new open file, with an offset of its own. */
int content_open(const struct content *content, int flags);

/*
 * For each content that is not NULL, replaces the -1 in `fds` with a descriptor that is good only
 * to be adopted. Many times quicker than content_open(). After a failure some may have been made.
 */
int content_duplicate(const struct content *const *contents, size_t count, int *fds);

int content_stat(const struct content *content, struct stat *st);

/* Fills and returns `path`, which leads to the memfd until another content is made or freed. */
const char *content_path(const struct content *content, char path[CONTENT_PATH_SIZE]);
