/*
 * The tree that every case starts in. It belongs to the user who runs the case. Files have mode
 * 0644 and folders 0755 unless noted, and everything is dated OLD_TIME.
 *
 *   file          FILE_TEXT; has the xattr user.origin = "fixture"
 *   no-xattrs     exists only where the file system took no xattr
 *   other         OTHER_TEXT
 *   empty
 *   readonly      FILE_TEXT, mode 0444
 *   big           BIG_SIZE bytes of big_byte()
 *   hard1, hard2  two names for one file, which holds FILE_TEXT
 *   link -> file, abslink -> /.../file, dirlink -> dir, sublink -> dir/sub,
 *   dangling -> missing, loop -> loop
 *   dir/          inner ("inner"), up -> ../file, sub/deep ("deep"); has the xattr too
 *   emptydir/
 *   many/         MANY_COUNT empty files named 0, 1, ...
 *   exe           the probe program, mode 0755
 *   script        a shell script that prints "script" and its arguments, mode 0755
 */
#pragma once

#include <stddef.h>

#define FILE_TEXT "0123456789"
#define OTHER_TEXT "other"
#define BIG_SIZE 70001
#define MANY_COUNT 40
#define OLD_TIME 1000000000

static inline char big_byte(size_t offset)
{
	return (char)('a' + offset % 23);
}

/* Makes the tree in the working folder. */
void fixture_make(void);
