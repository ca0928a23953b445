/*
 * The state of a sandbox's processes, as a sequence of parts on a stream socket: each is a u32
 * kind, a u32 length and that many bytes. docs/checkpoint-format.md has their fields and order.
 *
 * Parts are stored, so their numbers and fields never change. Whatever is loaded is hostile. Ids in
 * it are those that guests see. Both ends block, since every guest is frozen, but give up on a peer
 * that makes no progress.
 */
#pragma once

#include "platform/buf.h"

#define STATE_VERSION 1
#define PART_MAX_SIZE (4u << 20)

enum part_kind {
	PART_MACHINE = 1,
	PART_LINEAGE = 2,
	PART_SPACE = 3,
	PART_MAPPINGS = 4,
	PART_PAGES = 5,
	PART_PROCESS = 6,
	PART_THREAD = 7,
	PART_END = 8,

	/* Each of these areas numbers its own parts, from here up to the next. */
	PART_INODES = 0x100,
	PART_DESCRIPTORS = 0x200,
	PART_SOCKETS = 0x300,
	PART_IPC = 0x400,
};

#define PART_AREA(kind) ((kind) & ~0xffu)

/* Waits for poll() `events`, with that patience. */
int state_await(int socket, short events);

struct saver {
	int socket;
	struct buf queue;
	struct buf why; /* see state_refuse() */

	/* What a restore will need: for private pages, and for files beyond those that count now.
	 */
	struct {
		uint64_t page_bytes, file_bytes, longest_file;
	} needs;
	uint64_t searched_bytes;
};

/* A payload beyond PART_MAX_SIZE gives -EFBIG. Bulk data goes in several parts. */
int saver_put(struct saver *saver, uint32_t kind, const struct buf *payload);

/* The payload is `head` and then `size` bytes of `data`, which are not copied first. */
int saver_put_data(struct saver *saver, uint32_t kind, const struct buf *head, const void *data,
		   size_t size);
int saver_flush(struct saver *saver);
void saver_free(struct saver *saver);

struct actor;

struct loader {
	int socket;
	/* Opens what the parts name by path, with no more rights than the restoring command gives.
	 */
	const struct actor *actor;
	/* The restoring command's standard streams, or -1; and the one that is a terminal, or -1.
	 */
	int streams[3], terminal;
	struct buf why;

	/* The rest is private. */
	char *window;
	size_t start, end;
};

/* Reads the next part, whose bytes last until the next call. */
int loader_next(struct loader *loader, uint32_t *kind, struct reader *payload);

/* Waits for the end of file, which must come next. */
int loader_expect_end(struct loader *loader);
void loader_free(struct loader *loader);

/*
 * Puts the cause and the remedy in `why`, unless it has one, and returns -ECANCELED. Whoever fails
 * with another errno leaves the words to the caller: -EBADMSG stands for a malformed part.
 */
int state_refuse(struct buf *why, const char *format, ...) PRINTF_LIKE(2);

struct process;

/* The same, where the text goes on from "process 12 (python3) ". */
int state_refuse_process(struct buf *why, const struct process *process, const char *format, ...)
	PRINTF_LIKE(3);

/* Call before searching so much address space for pages. Refuses if the save would take too long.
 */
int saver_will_search(struct saver *saver, const struct process *process, uint64_t bytes);

/* The live process that guests know as `guest_pid`, or NULL. */
struct process *state_find_process(uint32_t guest_pid);
