/* Call sites for test/unit/sites.c. */
#include <asm/unistd.h>

.macro FUNCTION name
	.globl \name
	.hidden \name
\name:	.cfi_startproc
.endm

.macro END
	ret
	.cfi_endproc
.endm

	.text
FUNCTION site_plain
	mov $__NR_stat, %eax
	syscall
END

FUNCTION site_with_moves
	mov $__NR_newfstatat, %eax
	mov %ecx, %r10d
	syscall
END

FUNCTION site_wrapper
	mov 8(%rsp), %r9
	mov %rdi, %rax
	syscall
END

FUNCTION site_of_another_call
	mov $__NR_write, %eax
	syscall
END

FUNCTION site_within_a_constant
	movabs $0x050f00000004b890, %rax
END

FUNCTION site_after_a_relative_load
	mov $__NR_stat, %eax
	lea site_plain(%rip), %rdi
	syscall
END

FUNCTION site_after_a_load
	mov $__NR_stat, %eax
	mov (%rdi), %rdi
	syscall
END

FUNCTION site_that_allows_cancellation
	call site_plain
	mov $__NR_openat, %eax
	syscall
END

FUNCTION site_that_tests_for_cancellation
	test %edi, %edi
	jnz 1f
	mov 8(%rsp), %r9
	mov %rsi, %rax
	syscall
1:
END

FUNCTION site_without_room
	mov %rdi, %rax
	mov %rsi, %rdi
	syscall
END

	.globl site_without_a_table
site_without_a_table:
	mov $__NR_stat, %eax
	syscall
	ret

	.section .note.GNU-stack, "", @progbits
