/* Makes the calls of the struct stub_order array from %rbx up to %rbp. Needs no stack. */
#include "platform/x86_64/stub_abi.h"

#include <asm/unistd.h>

	.section .puppet, "ax"
	/* The sentry skips this call, and moves the thread on. */
done:	mov $__NR_execve, %eax
	syscall
	.org STUB_PUPPET_END - STUB_PUPPET_CODE
	ud2

	.org STUB_PUPPET - STUB_PUPPET_CODE
next:	cmp %rbp, %rbx
	jae done
	mov (%rbx), %rax
	mov 8(%rbx), %rdi
	mov 16(%rbx), %rsi
	mov 24(%rbx), %rdx
	mov 32(%rbx), %r10
	mov 40(%rbx), %r8
	mov 48(%rbx), %r9
	syscall
	mov %rax, 56(%rbx)
	add $64, %rbx
	jmp next

	.section .note.GNU-stack, "", @progbits
