#include "platform/inspect.h"

#include "platform/x86_64/stub_abi.h"

/* The kernel's own interface: libc's returns a peeked word where it would an error. */
static int request(const struct tracee *tracee, int what, uint64_t address, uint64_t data)
{
	if (!tracee->follow.held)
		return -ESRCH;
	return (int)check_long(syscall(__NR_ptrace, (long)what, (long)tracee->tid, address, data));
}

int inspect_peek(const struct tracee *tracee, guest_addr from, uint64_t *word)
{
	return request(tracee, PTRACE_PEEKDATA, from, (uintptr_t)word);
}

int inspect_poke(const struct tracee *tracee, guest_addr to, uint64_t word)
{
	/* The upper bound rules out an address that wraps around, or has a tag. */
	if (to < STUB_END || to > GUEST_ADDRESS_END - sizeof(word))
		return -EIO;
	return request(tracee, PTRACE_POKEDATA, to, word);
}

int inspect_peek_user(const struct tracee *tracee, uint64_t offset, uint64_t *word)
{
	return request(tracee, PTRACE_PEEKUSER, offset, (uintptr_t)word);
}

int inspect_poke_user(const struct tracee *tracee, uint64_t offset, uint64_t word)
{
	return request(tracee, PTRACE_POKEUSER, offset, word);
}

int inspect_get_regset(const struct tracee *tracee, uint64_t type, struct iovec *set)
{
	if (!regset_is_plain(type))
		return -EINVAL;
	return request(tracee, PTRACE_GETREGSET, type, (uintptr_t)set);
}

int inspect_set_regset(const struct tracee *tracee, uint64_t type, struct iovec *set)
{
	if (!regset_is_plain(type))
		return -EINVAL;
	return request(tracee, PTRACE_SETREGSET, type, (uintptr_t)set);
}

int inspect_get_siginfo(const struct tracee *tracee, siginfo_t *info)
{
	return request(tracee, PTRACE_GETSIGINFO, 0, (uintptr_t)info);
}

int inspect_set_siginfo(const struct tracee *tracee, siginfo_t *info)
{
	return request(tracee, PTRACE_SETSIGINFO, 0, (uintptr_t)info);
}

int inspect_get_sigmask(const struct tracee *tracee, uint64_t *mask)
{
	return request(tracee, PTRACE_GETSIGMASK, sizeof(*mask), (uintptr_t)mask);
}

int inspect_set_sigmask(const struct tracee *tracee, uint64_t mask)
{
	return request(tracee, PTRACE_SETSIGMASK, sizeof(mask), (uintptr_t)&mask);
}

int inspect_syscall_info(const struct tracee *tracee, struct __ptrace_syscall_info *info)
{
	return request(tracee, PTRACE_GET_SYSCALL_INFO, sizeof(*info), (uintptr_t)info);
}
