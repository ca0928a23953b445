/* The fast path's ways in, and its ways to the program's memory. All have fixed addresses. */
#include "platform/x86_64/stub_abi.h"

#define RED_ZONE 128

	.section .fixed, "ax"
	/* Not "self", which has no program once the first thread has exited. */
	.asciz "/proc/thread-self/exe"

/*
 * A trampoline comes here with all set for a syscall, and that instruction's address in %r11. The
 * stub goes on there, or past it with the result. Like a syscall, it changes only %rax, %rcx and
 * %r11.
 */
	.org STUB_ENTER_GO - STUB_START
	/* Go's stacks are small, and do not grow here. Their lower bound is at (%r14). */
	lea -RED_ZONE(%rsp), %rsp
	pushfq
	call may_answer
	jz 2f
	lea -STUB_STACK_NEEDED(%rsp), %rcx
	cmp (%r14), %rcx
	jb 2f
	jmp 1f

	.org STUB_ENTER - STUB_START
	lea -RED_ZONE(%rsp), %rsp
	pushfq
	call may_answer
	jz 2f
1:	push %r11
	push %rbp
	/* A struct request. */
	push %r9
	push %r8
	push %r10
	push %rdx
	push %rsi
	push %rdi
	push %rax
	mov %rsp, %rbp
	mov %rsp, %rdi
	and $-16, %rsp
	cld
	call fast_answer
	mov %rbp, %rsp
	movzbl %al, %ecx
	pop %rax
	pop %rdi
	pop %rsi
	pop %rdx
	pop %r10
	pop %r8
	pop %r9
	pop %rbp
	pop %r11
	lea (%r11, %rcx, 2), %r11
2:	popfq
	lea RED_ZONE(%rsp), %rsp
	jmp *%r11

/* Clears the zero flag if the call in %rax is worth a try. */
may_answer:
	xor %ecx, %ecx
	cmp $STUB_CALL_LIMIT, %rax
	jae 1f
	movzbl fast_calls(%rax), %ecx
1:	test %ecx, %ecx
	ret

/* At a fault from here on, the sentry moves the thread to STUB_FAULTED, and sends no signal. */
	.org STUB_GUARDED - STUB_START
	.globl guarded_length
guarded_length:
	xor %eax, %eax
	test %rdi, %rdi
	jz faulted
1:	cmpb $0, (%rdi, %rax)
	je 2f
	inc %rax
	cmp %rsi, %rax
	jb 1b
	jmp faulted
2:	ret

	.globl guarded_copy
guarded_copy:
	test %rdi, %rdi
	jz faulted
	mov %rdx, %rcx
	rep movsb
	xor %eax, %eax
	ret

	.org STUB_FAULTED - STUB_START
faulted:
	mov $-1, %rax
	ret

	.text
	.globl memcpy
memcpy:
	mov %rdi, %rax
	mov %rdx, %rcx
	rep movsb
	ret

	.globl memset
memset:
	mov %rdi, %r8
	mov %esi, %eax
	mov %rdx, %rcx
	rep stosb
	mov %r8, %rax
	ret

	.section .note.GNU-stack, "", @progbits
