#include "platform/x86_64/stub_abi.h"

#include <asm/unistd.h>

	.text
	.globl _start
_start:
	mov %rsp, %rdi
	/* Leaves room for stub_main() to move the kernel's vectors down. */
	sub $(STUB_MAX_STRINGS + 256), %rsp
	call stub_main

	/* It returns the program's stack in %rax and its entry point in %rdx. */
	mov %rax, %rsp
	mov %rdx, %rsi
	mov $STUB_LAST_FD, %edi
	mov $__NR_close, %eax
	syscall

	mov %rsi, %r11
	xor %eax, %eax
	xor %ecx, %ecx
	xor %edx, %edx
	xor %esi, %esi
	xor %edi, %edi
	xor %r8d, %r8d
	xor %r9d, %r9d
	xor %r10d, %r10d
	jmp *%r11

	.section .note.GNU-stack, "", @progbits
