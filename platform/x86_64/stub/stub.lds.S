#include "platform/x86_64/stub_abi.h"

ENTRY(_start)

PHDRS {
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
	stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
	. = STUB_START;
	.text : {
		KEEP(*(.fixed))
		. = STUB_PUPPET_CODE - STUB_START;
		KEEP(*(.puppet)) *(.text*) *(.rodata*)
	} :text
	ASSERT(. <= STUB_END, "the stub has outgrown the range that the filter guards")

	.state : { *(.data*) *(.bss*) }
	ASSERT(SIZEOF(.state) == 0, "the stub keeps its state on the stack")

	. = STUB_DATA;
	.scratch (NOLOAD) : { . += STUB_SCRATCH - STUB_DATA + STUB_SCRATCH_SIZE; } :data

	/DISCARD/ : { *(.note*) *(.eh_frame*) *(.comment) }
}
