/* Making processes and threads, and running programs. */
#include "platform/denial.h"
#include "platform/x86_64/stub_abi.h"
#include "sentry/exec.h"
#include "sentry/handlers.h"
#include "sentry/limits.h"
#include "sentry/sys/args.h"

#include <linux/sched.h>
#include <sched.h>

#define NAMESPACE_FLAGS                                                                \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET)

static long refuse_namespaces(const char *call)
{
	deny((struct denial){ DENIAL_CALL, call, .rule = "No namespaces" });
	return -EPERM;
}

static long start_clone(struct task *task, uint64_t flags)
{
	struct syscall traced = task->tracee.call;

	limits_check_tasks();
	task_begin_clone(task, flags);
	if (!(flags & CLONE_UNTRACED))
		return trap_continue(&task->tracee, TRAP_PROMPT);
	traced.arg[0] &= ~(uint64_t)CLONE_UNTRACED;
	/* TRAP_PROMPT would hold signals, and the child would inherit that mask. */
	return trap_substitute(&task->tracee, traced, TRAP_MAY_BLOCK, NULL);
}

long sys_clone(struct task *task, const struct syscall *call)
{
	if (call->arg[0] & NAMESPACE_FLAGS)
		return refuse_namespaces("clone");
	return start_clone(task, call->arg[0]);
}

long sys_fork(struct task *task, const struct syscall *call)
{
	return start_clone(task, 0);
}

long sys_vfork(struct task *task, const struct syscall *call)
{
	return start_clone(task, CLONE_VM | CLONE_VFORK);
}

long sys_unshare(struct task *task, const struct syscall *call)
{
	const uint64_t harmless =
		CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
	uint64_t flags = call->arg[0];

	if (flags & (NAMESPACE_FLAGS | CLONE_NEWTIME))
		return refuse_namespaces("unshare");
	if (flags & ~harmless)
		return -EINVAL;
	if (flags & CLONE_FS)
		task_unshare_fs(task);
	if (flags & CLONE_FILES && task->process->tasks.next != task->process->tasks.prev)
		task->process->is_entangled = true;
	if (flags & CLONE_SYSVSEM)
		sem_leave(task);
	/* The sentry's own state is all there is to those two, and containers refuse the call. */
	return flags & ~(uint64_t)(CLONE_FS | CLONE_SYSVSEM)
		       ? trap_continue(&task->tracee, TRAP_PROMPT)
		       : 0;
}

static long exec_failed(struct tracee *tracee, long result)
{
	exec_abandon(task_of(tracee), result);
	return result;
}

/* `vectors` points to the call's argv and envp, which the host copies as usual. */
static long exec_at(struct task *task, int dirfd, guest_addr name, const uint64_t *vectors,
		    int flags)
{
	struct guest_path path;

	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	exec_request_free(take_ptr(&task->exec));

	int err = task_read_path(task, dirfd, name, &path);
	if (err == 0)
		err = exec_prepare(&task->actor, &path, walk_flags_at(flags), &task->exec);
	if (err < 0) {
		audit_call("exec");
		return err;
	}
	return trap_substitute(&task->tracee,
			       SYSCALL(execve, STUB_EXEC_PATH, vectors[0], vectors[1]),
			       TRAP_MAY_BLOCK, exec_failed);
}

long sys_execve(struct task *task, const struct syscall *call)
{
	return exec_at(task, AT_FDCWD, call->arg[0], &call->arg[1], 0);
}

long sys_execveat(struct task *task, const struct syscall *call)
{
	return exec_at(task, int_arg(call, 0), call->arg[1], &call->arg[2], int_arg(call, 4));
}
