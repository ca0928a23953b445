/*
 * A call site that can be patched, and its patch.
 *
 * A jump replaces the start of the straight run of instructions that leads to a syscall. The
 * trampoline repeats the run and enters the stub, which comes back at the syscall or just past it.
 * So the syscall instruction stays where it was, for signals, restarts and unwinders.
 */
#pragma once

#include "platform/buf.h"

#define SITE_JUMP_SIZE 5
#define SITE_SYSCALL_SIZE 2
#define SITE_MAX_CODE 46
#define SITE_MAX_TRAMPOLINE (SITE_MAX_CODE + 12)

/* As many as one page of trampolines is sure to hold. */
#define SITES_MAX (4096 / SITE_MAX_TRAMPOLINE)

/* What runsbx-sites writes, one after another. */
struct site {
	uint64_t offset; /* of the run, in the file */
	uint8_t length;  /* of `code`: the run and the syscall */
	uint8_t in_go;
	uint8_t code[SITE_MAX_CODE];
};

bool site_is_sound(const struct site *site);

/*
 * For a site at `address`: adds its trampoline to `page`, which is to lie at `page_address`, and
 * fills in the jump there. False, with nothing added, if they are too far apart.
 */
bool site_link(const struct site *site, uint64_t address, struct buf *page, uint64_t page_address,
	       uint8_t jump[SITE_JUMP_SIZE]);
