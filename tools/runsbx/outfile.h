/* A file of the user's that is replaced in one step, or not at all. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/dest.h"

struct outfile {
	const char *path; /* as the user gave it */
	int fd;           /* to write to, after outfile_begin() */
	/* Where it goes. Both are unset for a pipe or a device, which is written as it is. */
	int folder;
	char *name;
	char temporary[DEST_TEMPORARY_SIZE];
	/* Set before outfile_begin(): the file is to be its writer's alone, whatever it replaces.
	 */
	bool confidential;
};

#define OUTFILE_NONE                   \
	{                              \
		.fd = -1, .folder = -1 \
	}

/*
 * Settles where `path` leads, so that nothing that happens later can redirect the write, and makes
 * sure that it can be written. "-" is standard output. Changes nothing.
 */
int outfile_open(struct outfile *file, const char *path, struct buf *why);

int outfile_begin(struct outfile *file, struct buf *why);

/* Puts what was written on the disk, and then in the file's place. */
int outfile_commit(struct outfile *file, struct buf *why);

/* Discards what was not committed. */
void outfile_close(struct outfile *file);
#define autooutfile __attribute__((cleanup(outfile_close)))

struct options;

/* Refuses flags that would write over one of the files `kept`, of which any may be NULL. */
int outputs_spare(const struct options *options, const char *const *kept, size_t count,
		  const char *what, struct buf *why);
