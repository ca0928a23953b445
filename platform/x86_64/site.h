/*
 * A call site that can be patched, and its patch.
 *
 * A jump replaces one instruction in the straight run that leads to a syscall. The trampoline
 * repeats the rest of the run and enters the stub, which comes back at the syscall or just past it.
 * So the syscall instruction stays where it was, for signals, restarts and unwinders. Where no
 * instruction is long enough, a short jump leads to a long one in the padding after the function.
 */
#pragma once

#include "platform/buf.h"

#define SITE_JUMP_SIZE 5
#define SITE_SHORT_JUMP_SIZE 2
#define SITE_SYSCALL_SIZE 2
#define SITE_MAX_RUN 44
#define SITE_MAX_CODE 84
#define SITE_MAX_TRAMPOLINE 64

/* As many as one page of trampolines is sure to hold. */
#define SITES_MAX (4096 / SITE_MAX_TRAMPOLINE)

/* What runsbx-sites writes, one after another. */
struct site {
	uint64_t offset; /* of the run, in the file */
	uint8_t run;     /* its length */
	uint8_t island;  /* where in `code` the padding for the long jump is, or 0 */
	uint8_t in_go;
	/* All that the patch relies on: the run, the syscall, and on to the island's end. */
	uint8_t length, code[SITE_MAX_CODE];
};

/* Bytes to write, in this order. */
#define SITE_EDITS 2
struct site_edit {
	uint8_t at, length, bytes[SITE_JUMP_SIZE];
};

bool site_is_sound(const struct site *site);

/*
 * For a site at `address`: adds its trampoline to `page`, which is to lie at `page_address`, and
 * fills in the edits that lead there. False, with nothing added, if they are too far apart.
 */
bool site_link(const struct site *site, uint64_t address, struct buf *page, uint64_t page_address,
	       struct site_edit edits[SITE_EDITS]);
