/*
 * What passes between tools/agent/ and runsbx-inside, which runs as a guest:
 *
 *	runsbx-inside VERSION USER OPERATION ARGUMENT...
 *
 * With an empty USER it stays who and where it is. Otherwise it is started as root, and USER is as
 * for user_become(). It reads and writes frames: u32 type, u32 size, and then fields as
 * platform/buf.h makes them. Any answer may be WIRE_FAILED instead, which is the last.
 *
 * A sandbox and its keepers can outlast the server's release. So add types and operations at the
 * end, and change none.
 */
#pragma once

#include "platform/buf.h"

#define INSIDE_NAME "runsbx-inside"
#define INSIDE_PATH "/dev/" INSIDE_NAME
#define WIRE_VERSION "1"

/* Room for the longest command that exec.h takes. Plain bytes go in smaller pieces. */
#define WIRE_MAX_SIZE (2u << 20)
#define WIRE_CHUNK (60u << 10)
/* A string takes far more room in JSON than here, so these bound how many a frame holds. */
#define WIRE_MAX_METADATA (16u << 10)
#define WIRE_MAX_WORDS (128u << 10)

/* Keepers listen on these abstract names, with a process id or a watcher's after them. */
#define WIRE_PROCESS_SOCKET "runsbx/process/"
#define WIRE_WATCHER_SOCKET "runsbx/watcher/"

/*
 *	Operation and arguments			Answers
 *	stat PATH, mkdir PATH, move FROM TO	ENTRY
 *	remove PATH				DONE
 *	list PATH DEPTH				ENTRY... DONE
 *	read PATH				ENTRY DATA... DONE
 *	write [KEY=VALUE]...			ENTRY, for each FILE DATA... DONE that it reads
 *	watch PATH FLAGS [ID]			DONE EVENT...; with an ID, DONE, and a keeper stays
 *	start FLAGS COLUMNS ROWS MS TAG FOLDER COUNT NAME... COMMAND...
 *						as WIRE_ATTACH, from a keeper that stays
 *	processes				PROCESS... DONE
 *	call SOCKET				those of that keeper, to the requests that it reads
 *
 * The operations on contexts have frames of their own: see tools/interpreter/commands.h.
 *
 * MS is the time after which the command is killed, or 0. The NAMEs are the variables that were
 * set for it. The caller is attached until it closes the input, on which it sends nothing.
 */
enum wire_type {
	WIRE_FAILED = 1, /* u32 errno, and the cause in words */
	WIRE_DONE,
	WIRE_DATA, /* bytes */
	/*
	 * Path, u32 mode, u64 size, u64 and u32 mtime, owner, group, a link's target, u32 mode of
	 * that or 0; and then strings of KEY=VALUE to the end.
	 */
	WIRE_ENTRY,
	WIRE_FILE,    /* a path */
	WIRE_EVENT,   /* u32 wire_change, a path from the folder, and optionally as ENTRY */
	WIRE_STARTED, /* u32 pid */
	WIRE_STDOUT,  /* bytes, as are the next two */
	WIRE_STDERR,
	WIRE_TERMINAL,
	WIRE_EXITED,  /* u32 wait status, u32 "its time ran out" */
	WIRE_PROCESS, /* u32 pid, tag, folder, u32 count, that many NAME=VALUE, and the words */

	/* Requests to a keeper, which answers DONE unless more is said. */
	WIRE_ATTACH,   /* answered by STARTED, the output, and EXITED */
	WIRE_DESCRIBE, /* answered by PROCESS */
	WIRE_INPUT,    /* bytes */
	WIRE_CLOSE_INPUT,
	WIRE_SIGNAL, /* u32 */
	WIRE_RESIZE, /* u32 columns, u32 rows */
	WIRE_FETCH,  /* to a watcher: answered by EVENT... DONE */
	WIRE_STOP,   /* to a watcher */
};

enum wire_start_flag {
	WIRE_WITH_INPUT = 1 << 0,
	WIRE_WITH_TERMINAL = 1 << 1,
};

enum wire_watch_flag {
	WIRE_RECURSIVE = 1 << 0,
	WIRE_WITH_ENTRIES = 1 << 1,
};

enum wire_change {
	CHANGE_CREATED = 1,
	CHANGE_WRITTEN,
	CHANGE_REMOVED,
	CHANGE_RENAMED,
	CHANGE_ATTRIBUTES,
};

struct wire_frame {
	uint32_t type;
	struct reader body;
};

/* Bytes on their way to being frames. Zeroed, it is empty. */
struct wire_inbox {
	struct buf data;
	size_t taken;
};

/* Reads once, which spoils the frames that were taken. Returns how much, or 0 at the end. */
ssize_t wire_fill(struct wire_inbox *inbox, int fd);

/* Takes the next frame. -EAGAIN until it is whole, and -EBADMSG if it is too large. */
int wire_take(struct wire_inbox *inbox, struct wire_frame *frame);

/* Starts a frame, whose fields follow. Returns what wire_end() needs. */
size_t wire_begin(struct buf *out, enum wire_type type);
void wire_end(struct buf *out, size_t start);

/* Adds a whole frame. */
void wire_put(struct buf *out, enum wire_type type, const void *data, size_t size);
