/* The interpreters' programs: a table of a language's name and its text, which NULL ends. */

	.macro language name
	.section .rodata
1:	.asciz "\name"
2:
	.pushsection .data.rel.ro
	.quad 1b, 2b
	.popsection
	.endm

	.macro source name, file
	language \name
	.incbin "\file"
	.byte 0
	.endm

	.section .data.rel.ro, "aw"
	.balign 8
	.globl interpreter_sources
interpreter_sources:
	source javascript, tools/interpreter/javascript.js
	source bash, tools/interpreter/bash.sh
	source r, tools/interpreter/r.R

	/* Its name and its text for each module, after those that it imports: see language.c. */
	language python
	.irp module, runsbx_channel, runsbx_results, runsbx_evaluate, runsbx_magics, runsbx_main
	.ascii "\f\module\f"
	.incbin "tools/interpreter/python/\module\().py"
	.endr
	.byte 0

	.section .data.rel.ro
	.quad 0, 0

	.section .note.GNU-stack, "", @progbits
