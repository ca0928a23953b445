/* The linked stub, as data of the sentry. */
#include <cet.h>

	.section .rodata
	.globl stub_image, stub_image_size
stub_image:
	.incbin "stub"
stub_image_end:
	.balign 8
stub_image_size:
	.quad stub_image_end - stub_image

	.section .note.GNU-stack, "", @progbits
