/* Tells which of many paths below one folder need a look for symlinks, from one listing of it. */
#pragma once

#include "platform/util.h"

struct survey {
	int fd;
	/* By the hash of a name: what the entries with that hash may be. */
	uint8_t kinds[1024];
};

/* Cannot fail: what it could not learn, it looks up later. */
void survey_open(struct survey *survey, const char *folder);
void survey_close(struct survey *survey);

/* As path_may_have_symlink(), for a path relative to the folder. */
bool survey_may_have_symlink(const struct survey *survey, const char *path);
