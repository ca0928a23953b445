#include "platform/x86_64/site.h"

#include "platform/x86_64/stub_abi.h"

#define JUMP_OPCODE 0xe9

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

_Static_assert(SITE_MAX_CODE - SITE_SYSCALL_SIZE + sizeof(struct way_in) <= SITE_MAX_TRAMPOLINE,
	       "SITE_MAX_TRAMPOLINE is too small");

bool site_is_sound(const struct site *site)
{
	return site->length >= SITE_JUMP_SIZE + SITE_SYSCALL_SIZE &&
	       site->length <= SITE_MAX_CODE && site->offset <= INT64_MAX &&
	       memcmp(site->code + site->length - SITE_SYSCALL_SIZE, "\x0f\x05", 2) == 0;
}

bool site_link(const struct site *site, uint64_t address, struct buf *page, uint64_t page_address,
	       uint8_t jump[SITE_JUMP_SIZE])
{
	uint64_t run = site->length - SITE_SYSCALL_SIZE, trampoline = page_address + page->length;
	int64_t distance = (int64_t)(trampoline - address);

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
	const int32_t displacement = (int32_t)(distance - SITE_JUMP_SIZE);

	buf_append(page, site->code, run);
	buf_append(page, &way_in, sizeof(way_in));
	jump[0] = JUMP_OPCODE;
	memcpy(jump + 1, &displacement, sizeof(displacement));
	return true;
}
