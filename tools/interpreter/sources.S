/* The interpreters' programs: a table of a language's name and its text, which NULL ends. */

	.macro source language, file
	.section .rodata
1:	.asciz "\language"
2:	.incbin "\file"
	.byte 0
	.section .data.rel.ro
	.quad 1b, 2b
	.endm

	.section .data.rel.ro, "aw"
	.balign 8
	.globl interpreter_sources
interpreter_sources:
	source python, tools/interpreter/python.py
	source javascript, tools/interpreter/javascript.js
	source bash, tools/interpreter/bash.sh
	source r, tools/interpreter/r.R
	.quad 0, 0

	.section .note.GNU-stack, "", @progbits
