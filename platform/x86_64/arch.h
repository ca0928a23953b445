/* Registers and syscall numbers of x86-64. */
#pragma once

#include "platform/x86_64/syscall_nr.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#ifndef __x86_64__
#error "runsbx runs on x86-64 only"
#endif

#define GUEST_ELF_MACHINE EM_X86_64
#define GUEST_AUDIT_ARCH AUDIT_ARCH_X86_64
#define GUEST_PAGE_SIZE 4096ULL
#define GUEST_ADDRESS_END 0x7ffffffff000ULL

#define SYSCALL_INSTRUCTION "\x0f\x05"
#define SYSCALL_INSTRUCTION_SIZE 2

/* A function may keep this much below the stack pointer. */
#define STACK_RED_ZONE 128

struct syscall {
	int nr;
	uint64_t arg[6];
};

#define SYSCALL(name, ...) ((struct syscall){ .nr = __NR_##name, .arg = { __VA_ARGS__ } })

struct regs {
	struct user_regs_struct user;
};

/* Of a thread in a ptrace stop. */
int regs_load(pid_t tid, struct regs *regs);
int regs_store(pid_t tid, const struct regs *regs);

/* The call that the thread is in. Its number is negative if it is in none. */
struct syscall regs_call(const struct regs *regs);
long regs_result(const struct regs *regs);

/* The address of the next instruction. */
uint64_t regs_instruction(const struct regs *regs);
void regs_jump(struct regs *regs, uint64_t address);
uint64_t regs_stack(const struct regs *regs);

/* At a stop before a call: makes it `call` instead. */
void regs_set_call(struct regs *regs, const struct syscall *call);

/* At a stop before a call: skips it, and has it return `result`. */
void regs_skip_call(struct regs *regs, long result);

/* At a stop after a call. */
void regs_set_result(struct regs *regs, long result);

/* At a stop after a call: backs up to the syscall instruction, so that `call` comes next. */
void regs_reenter(struct regs *regs, const struct syscall *call);

/* At the stop after the stub's last call: makes it look like an exec that returns to `entry`. */
void regs_start_program(struct regs *regs, uint64_t entry);

/* At any stop: makes the stub's puppet loop come next, with `count` orders at `orders`. */
void regs_start_puppet(struct regs *regs, uint64_t orders, size_t count);

/* Whether a thread that is in no call has been backed up to make restart_syscall(). */
bool regs_is_about_to_restart(pid_t tid, const struct regs *regs);

/* Whether the NT_* register set holds only what a thread can change by itself. */
bool regset_is_plain(uint64_t type);

bool syscall_equal(const struct syscall *a, const struct syscall *b);
