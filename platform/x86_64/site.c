#include "platform/x86_64/site.h"

#include "platform/x86_64/stub_abi.h"

#define JUMP_OPCODE 0xe9
#define SHORT_JUMP_OPCODE 0xeb

/* Less than a 32-bit displacement reaches, by more than a page. */
#define REACH 0x7fff0000LL

/* A syscall overwrites both of these registers anyway. */
struct __attribute__((packed)) way_in {
	uint8_t lea_r11[3];
	int32_t to_syscall;
	uint8_t mov_ecx;
	uint32_t entry;
	uint8_t jmp_rcx[2];
};

_Static_assert(SITE_MAX_RUN + sizeof(struct way_in) <= SITE_MAX_TRAMPOLINE,
	       "SITE_MAX_TRAMPOLINE is too small");

bool site_is_sound(const struct site *site)
{
	size_t end = site->run + SITE_SYSCALL_SIZE;

	if (site->run > SITE_MAX_RUN || site->length > SITE_MAX_CODE || site->offset > INT64_MAX ||
	    memcmp(site->code + site->run, "\x0f\x05", SITE_SYSCALL_SIZE) != 0)
		return false;
	if (!site->island)
		return site->run >= SITE_JUMP_SIZE && site->length == end;
	return site->run >= SITE_SHORT_JUMP_SIZE && site->island >= end &&
	       site->length == site->island + SITE_JUMP_SIZE;
}

bool site_link(const struct site *site, uint64_t address, struct buf *page, uint64_t page_address,
	       struct site_edit edits[SITE_EDITS])
{
	int64_t distance = (int64_t)(page_address + page->length - address);

	if (distance < -REACH || distance > REACH)
		return false;

	/* The run is as long here as there, so it drops out of the way back. */
	const struct way_in way_in = {
		.lea_r11 = { 0x4c, 0x8d, 0x1d },
		.to_syscall = (int32_t)(-distance - (int64_t)offsetof(struct way_in, mov_ecx)),
		.mov_ecx = 0xb9,
		.entry = site->in_go ? STUB_ENTER_GO : STUB_ENTER,
		.jmp_rcx = { 0xff, 0xe1 },
	};
	const int32_t displacement = (int32_t)(distance - site->island - SITE_JUMP_SIZE);

	buf_append(page, site->code, site->run);
	buf_append(page, &way_in, sizeof(way_in));
	/* To whole words, which are the cheapest to write. */
	while (page->length % sizeof(uint64_t))
		buf_append(page, "\xcc", 1);

	edits[0] = (struct site_edit){ site->island, SITE_JUMP_SIZE, { JUMP_OPCODE } };
	memcpy(edits[0].bytes + 1, &displacement, sizeof(displacement));
	edits[1] = (struct site_edit){
		.length = site->island ? SITE_SHORT_JUMP_SIZE : 0,
		.bytes = { SHORT_JUMP_OPCODE, (uint8_t)(site->island - SITE_SHORT_JUMP_SIZE) },
	};
	return true;
}
