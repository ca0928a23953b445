#include "platform/x86_64/arch.h"

#include "platform/memory.h"
#include "platform/x86_64/stub_abi.h"

#include <elf.h>
#include <sys/ptrace.h>

#define NO_CALL (~0ULL)
#define USER_CODE_SEGMENT 0x33
#define TRAP_FLAG 0x100ULL

int regs_load(pid_t tid, struct regs *regs)
{
	return (int)check_long(ptrace(PTRACE_GETREGS, tid, NULL, &regs->user));
}

int regs_store(pid_t tid, const struct regs *regs)
{
	return (int)check_long(ptrace(PTRACE_SETREGS, tid, NULL, &regs->user));
}

struct syscall regs_call(const struct regs *regs)
{
	const struct user_regs_struct *user = &regs->user;

	return (struct syscall){
		.nr = (int)user->orig_rax,
		.arg = { user->rdi, user->rsi, user->rdx, user->r10, user->r8, user->r9 },
	};
}

long regs_result(const struct regs *regs)
{
	return (long)regs->user.rax;
}

uint64_t regs_instruction(const struct regs *regs)
{
	return regs->user.rip;
}

void regs_jump(struct regs *regs, uint64_t address)
{
	regs->user.rip = address;
}

uint64_t regs_stack(const struct regs *regs)
{
	return regs->user.rsp;
}

void regs_set_call(struct regs *regs, const struct syscall *call)
{
	struct user_regs_struct *user = &regs->user;

	user->orig_rax = (uint64_t)call->nr;
	user->rdi = call->arg[0];
	user->rsi = call->arg[1];
	user->rdx = call->arg[2];
	user->r10 = call->arg[3];
	user->r8 = call->arg[4];
	user->r9 = call->arg[5];
}

void regs_skip_call(struct regs *regs, long result)
{
	regs->user.orig_rax = NO_CALL;
	regs_set_result(regs, result);
}

void regs_set_result(struct regs *regs, long result)
{
	regs->user.rax = (uint64_t)result;
}

void regs_reenter(struct regs *regs, const struct syscall *call)
{
	regs_set_call(regs, call);
	regs->user.rax = (uint64_t)call->nr;
	regs->user.rip -= SYSCALL_INSTRUCTION_SIZE;
	/* Or the kernel's own restart logic could back up a second time. */
	regs->user.orig_rax = NO_CALL;
}

void regs_start_program(struct regs *regs, uint64_t entry)
{
	regs_set_call(regs, &SYSCALL(execve, 0));
	regs_set_result(regs, 0);
	regs->user.rcx = regs->user.r11 = 0;
	regs->user.rip = entry;
}

void regs_start_puppet(struct regs *regs, uint64_t orders, size_t count)
{
	struct user_regs_struct *user = &regs->user;

	user->orig_rax = NO_CALL;
	user->rip = STUB_PUPPET;
	user->rbx = orders;
	user->rbp = orders + count * sizeof(struct stub_order);
	user->cs = USER_CODE_SEGMENT;
	user->eflags &= ~TRAP_FLAG;
}

bool regs_is_about_to_restart(pid_t tid, const struct regs *regs)
{
	char code[SYSCALL_INSTRUCTION_SIZE];

	return regs->user.rax == __NR_restart_syscall &&
	       guest_read(tid, regs->user.rip, code, sizeof(code)) == 0 &&
	       memcmp(code, SYSCALL_INSTRUCTION, sizeof(code)) == 0;
}

bool regset_is_plain(uint64_t type)
{
	return type == NT_PRSTATUS || type == NT_PRFPREG || type == NT_X86_XSTATE;
}

bool syscall_equal(const struct syscall *a, const struct syscall *b)
{
	return a->nr == b->nr && memcmp(a->arg, b->arg, sizeof(a->arg)) == 0;
}
