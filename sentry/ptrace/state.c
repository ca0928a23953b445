#include "sentry/ptrace/state.h"

#include "platform/inspect.h"

#include <elf.h>
#include <sys/wait.h>

/* Above the largest register set: the extended state with AMX takes 11 KiB. */
#define MAX_REGSET_SIZE 32768

static int put_word(const struct trace *trace, guest_addr to, uint64_t word)
{
	return task_write(trace->tracer, to, &word, sizeof(word));
}

/* Moves a register set to or from the tracer's `buffer`, whose length shrinks to what was used. */
static int move_regset(const struct trace *trace, uint64_t type, struct guest_iovec *buffer,
		       bool sets)
{
	const struct tracee *tracee = &trace->task->tracee;
	size_t size = MIN(buffer->length, MAX_REGSET_SIZE);
	autofree char *bytes = xcalloc(1, size + 1);
	struct iovec set = { bytes, size };

	/* This also finds the set's size, past which the tracer's buffer need not be readable. */
	int err = inspect_get_regset(tracee, type, &set);
	if (err < 0)
		return err;
	buffer->length = set.iov_len;
	if (!sets)
		return task_write(trace->tracer, buffer->base, bytes, set.iov_len);
	err = task_read(trace->tracer, buffer->base, bytes, set.iov_len);
	return err < 0 ? err : inspect_set_regset(tracee, type, &set);
}

static int move_whole_regset(const struct trace *trace, uint64_t type, guest_addr at, bool sets)
{
	struct guest_iovec buffer = { at, MAX_REGSET_SIZE };

	return move_regset(trace, type, &buffer, sets);
}

static int move_regset_by_iovec(const struct trace *trace, uint64_t type, guest_addr at, bool sets)
{
	struct guest_iovec buffer;
	int err = task_read(trace->tracer, at, &buffer, sizeof(buffer));

	if (err == 0)
		err = move_regset(trace, (uint32_t)type, &buffer, sets);
	if (err < 0)
		return err;
	return put_word(trace, at + offsetof(struct guest_iovec, length), buffer.length);
}

/* The SIGSTOP of an attach and the SIGTRAP of an exec are the sentry's to send. */
static void hide_sentry(const struct trace *trace, siginfo_t *info)
{
	if (info->si_code != SI_TKILL || info->si_pid != pid_to_guest(getpid()))
		return;
	bool execed = info->si_signo == SIGTRAP;

	info->si_code = execed ? SI_USER : SI_KERNEL;
	info->si_pid = execed ? pid_to_guest(trace->task->process->pid) : 0;
	info->si_uid = execed ? trace->uid : 0;
}

static int stop_siginfo(const struct trace *trace, siginfo_t *info)
{
	const struct tracee *tracee = &trace->task->tracee;
	enum stop_kind kind = tracee->follow.stop.kind;

	if (kind == STOP_GROUP && !trace->seized)
		return -EINVAL;
	if (kind == STOP_SIGNAL)
		return inspect_get_siginfo(tracee, info);
	if (kind == STOP_STEP) {
		info->si_signo = SIGTRAP;
		info->si_code = TRAP_BRKPT;
		return 0;
	}
	info->si_signo = kind == STOP_GROUP ? WSTOPSIG(trace->status) : SIGTRAP;
	info->si_code = trace->status >> 8;
	info->si_pid = pid_to_guest(trace->tid);
	info->si_uid = trace->uid;
	return 0;
}

static int get_siginfo(const struct trace *trace, guest_addr to)
{
	siginfo_t info = { 0 };
	int err = stop_siginfo(trace, &info);

	if (err < 0)
		return err;
	hide_sentry(trace, &info);
	return task_write(trace->tracer, to, &info, sizeof(info));
}

static int set_siginfo(const struct trace *trace, guest_addr from)
{
	const struct tracee *tracee = &trace->task->tracee;
	siginfo_t info;
	int err = task_read(trace->tracer, from, &info, sizeof(info));

	if (err < 0)
		return err;
	if (tracee->follow.stop.kind == STOP_GROUP && !trace->seized)
		return -EINVAL;
	return inspect_set_siginfo(tracee, &info);
}

static int move_sigmask(const struct trace *trace, uint64_t size, guest_addr at, bool sets)
{
	const struct tracee *tracee = &trace->task->tracee;
	uint64_t mask;

	if (size != sizeof(mask))
		return -EINVAL;

	int err = sets ? task_read(trace->tracer, at, &mask, sizeof(mask))
		       : inspect_get_sigmask(tracee, &mask);
	if (err < 0)
		return err;
	return sets ? inspect_set_sigmask(tracee, mask) : put_word(trace, at, mask);
}

static int get_syscall_info(const struct trace *trace, uint64_t room, guest_addr to)
{
	const struct tracee *tracee = &trace->task->tracee;
	enum stop_kind kind = tracee->follow.stop.kind;
	struct __ptrace_syscall_info info = { 0 };
	int size = inspect_syscall_info(tracee, &info);

	if (size < 0)
		return size;
	/* Some other stops are a call's return to the host. */
	if ((kind != STOP_ENTRY && kind != STOP_RETURN) ||
	    !(trace->options & PTRACE_O_TRACESYSGOOD)) {
		info.op = PTRACE_SYSCALL_INFO_NONE;
		size = offsetof(struct __ptrace_syscall_info, entry);
	}
	int err = task_write(trace->tracer, to, &info, MIN(room, MIN((size_t)size, sizeof(info))));
	return err < 0 ? err : size;
}

static int peek(const struct trace *trace, uint64_t request, guest_addr from, guest_addr to)
{
	const struct tracee *tracee = &trace->task->tracee;
	uint64_t word;
	int err = request == PTRACE_PEEKUSER ? inspect_peek_user(tracee, from, &word)
					     : inspect_peek(tracee, from, &word);

	return err < 0 ? err : put_word(trace, to, word);
}

long trace_access(const struct trace *trace, uint64_t request, guest_addr address, uint64_t data)
{
	switch (request) {
	case PTRACE_PEEKTEXT:
	case PTRACE_PEEKDATA:
	case PTRACE_PEEKUSER:
		return peek(trace, request, address, data);
	case PTRACE_POKETEXT:
	case PTRACE_POKEDATA:
		return inspect_poke(&trace->task->tracee, address, data);
	case PTRACE_POKEUSER:
		return inspect_poke_user(&trace->task->tracee, address, data);
	case PTRACE_GETREGS:
	case PTRACE_SETREGS:
		return move_whole_regset(trace, NT_PRSTATUS, data, request == PTRACE_SETREGS);
	case PTRACE_GETFPREGS:
	case PTRACE_SETFPREGS:
		return move_whole_regset(trace, NT_PRFPREG, data, request == PTRACE_SETFPREGS);
	case PTRACE_GETREGSET:
	case PTRACE_SETREGSET:
		return move_regset_by_iovec(trace, address, data, request == PTRACE_SETREGSET);
	case PTRACE_GETSIGINFO:
		return get_siginfo(trace, data);
	case PTRACE_SETSIGINFO:
		return set_siginfo(trace, data);
	case PTRACE_GETSIGMASK:
	case PTRACE_SETSIGMASK:
		return move_sigmask(trace, address, data, request == PTRACE_SETSIGMASK);
	case PTRACE_GET_SYSCALL_INFO:
		return get_syscall_info(trace, address, data);
	case PTRACE_GETEVENTMSG:
		return put_word(trace, data, trace->message);
	default:
		return -EIO;
	}
}
