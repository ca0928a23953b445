/*
 * What runsbx adds to an OCI layer: a note on each member, in a pax "comment" record, which every
 * reader ignores. docs/snapshots.md gives its form.
 */
#pragma once

#include "fs/change.h"

#define LAYER_VERSION 1

#define TAR_BLOCK 512
#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_NAME ".wh..wh..opq"

/*
 * libarchive has no call for comments. So the note is given to it as an extended attribute, and
 * the start of that record is then overwritten with NOTE_START, which is as long.
 */
#define NOTE_XATTR "runsbx"
#define NOTE_XATTR_START "SCHILY.xattr." NOTE_XATTR "="
#define NOTE_START "comment=runsbx-layer"

/* Adds what follows NOTE_START. */
void note_format(struct buf *text, const struct change *change);

/*
 * Sets `base` and `passage` from a member's header blocks. Returns 1, or 0 if it has no note;
 * -EPROTONOSUPPORT for a later version, and -EBADMSG for nonsense.
 */
int note_parse(const struct buf *header, struct change *change);

/* The pax record in `header` that begins with `start`, and its length without the newline. */
char *pax_find(const struct buf *header, const char *start, size_t *length);

/*
 * A file that is really named ".wh.x" must not become a whiteout. So in a member with a note, each
 * component that is ".wh." after any number of underscores has one underscore more.
 */
void note_escape_path(struct buf *out, const char *path);
void note_unescape_path(char *path);
