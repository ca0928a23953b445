/* Virtual capabilities, and prctl(), which is mostly about them. */
#include "sentry/fast/path.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#ifndef PR_SET_MDWE
#define PR_SET_MDWE 65
#define PR_GET_MDWE 66
#endif

/* Returns how many 32-bit words each set has in the guest's version. */
static int read_header(const struct task *task, guest_addr from, pid_t *pid)
{
	const uint32_t newest = _LINUX_CAPABILITY_VERSION_3;
	struct __user_cap_header_struct header;

	if (task_read(task, from, &header, sizeof(header)) < 0)
		return -EFAULT;
	*pid = header.pid;
	if (header.version == _LINUX_CAPABILITY_VERSION_1)
		return _LINUX_CAPABILITY_U32S_1;
	if (header.version == _LINUX_CAPABILITY_VERSION_2 || header.version == newest)
		return _LINUX_CAPABILITY_U32S_3;
	return task_write(task, from, &newest, sizeof(newest)) < 0 ? -EFAULT : -EINVAL;
}

long sys_capget(struct task *task, const struct syscall *call)
{
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3];
	pid_t pid;
	int words = read_header(task, call->arg[0], &pid);

	if (words < 0 || !call->arg[1])
		return !call->arg[1] && words != -EFAULT ? 0 : words;
	const struct task *target = task_by_guest_id(task, pid);
	if (!target)
		return pid < 0 ? -EINVAL : -ESRCH;

	const struct cred *cred = target->actor.cred;
	for (int i = 0; i < words; i++) {
		data[i].effective = (uint32_t)(cred->cap_effective >> 32 * i);
		data[i].permitted = (uint32_t)(cred->cap_permitted >> 32 * i);
		data[i].inheritable = (uint32_t)(cred->cap_inheritable >> 32 * i);
	}
	return task_write(task, call->arg[1], data, (size_t)words * sizeof(data[0]));
}

/* The task's credentials, as a copy of its own that may be changed. */
static struct cred *edit_cred(struct task *task)
{
	task_set_cred(task, cred_copy(task->actor.cred));
	return task->actor.cred;
}

static uint64_t join(uint32_t low, uint32_t high)
{
	return ((uint64_t)high << 32 | low) & CRED_ALL_CAPS;
}

long sys_capset(struct task *task, const struct syscall *call)
{
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct cred *old = task->actor.cred;
	pid_t pid;
	int words = read_header(task, call->arg[0], &pid);

	if (words < 0)
		return words;
	if (task_by_guest_id(task, pid) != task)
		return -EPERM;
	if (task_read(task, call->arg[1], data, (size_t)words * sizeof(data[0])) < 0)
		return -EFAULT;

	uint64_t effective = join(data[0].effective, data[1].effective);
	uint64_t permitted = join(data[0].permitted, data[1].permitted);
	uint64_t inheritable = join(data[0].inheritable, data[1].inheritable);
	uint64_t may_inherit = old->cap_bounding;
	if (!cred_capable(old, CAP_SETPCAP))
		may_inherit &= old->cap_permitted;
	if (permitted & ~old->cap_permitted || effective & ~permitted ||
	    inheritable & ~(old->cap_inheritable | may_inherit))
		return -EPERM;

	struct cred *cred = edit_cred(task);
	cred->cap_effective = effective;
	cred->cap_permitted = permitted;
	cred->cap_inheritable = inheritable;
	cred->cap_ambient &= permitted & inheritable;
	return 0;
}

static long change_ambient(struct task *task, const struct syscall *call)
{
	const struct cred *cred = task->actor.cred;
	uint64_t operation = call->arg[1], capability = call->arg[2];

	if (call->arg[3] || call->arg[4] || capability > CRED_LAST_CAP ||
	    (operation == PR_CAP_AMBIENT_CLEAR_ALL && capability))
		return -EINVAL;

	uint64_t bit = 1ULL << capability;
	switch (operation) {
	case PR_CAP_AMBIENT_IS_SET:
		return (cred->cap_ambient & bit) != 0;
	case PR_CAP_AMBIENT_RAISE:
		if (!(cred->cap_permitted & cred->cap_inheritable & bit) ||
		    cred->securebits & SECBIT_NO_CAP_AMBIENT_RAISE)
			return -EPERM;
		edit_cred(task)->cap_ambient |= bit;
		return 0;
	case PR_CAP_AMBIENT_LOWER:
		edit_cred(task)->cap_ambient &= ~bit;
		return 0;
	case PR_CAP_AMBIENT_CLEAR_ALL:
		edit_cred(task)->cap_ambient = 0;
		return 0;
	default:
		return -EINVAL;
	}
}

static long drop_bounding(struct task *task, uint64_t capability)
{
	if (!cred_capable(task->actor.cred, CAP_SETPCAP))
		return -EPERM;
	if (capability > CRED_LAST_CAP)
		return -EINVAL;
	edit_cred(task)->cap_bounding &= ~(1ULL << capability);
	return 0;
}

/* Each odd bit locks the one below it. */
static long set_securebits(struct task *task, uint64_t bits)
{
	unsigned int old = task->actor.cred->securebits, locks = old & SECURE_ALL_LOCKS;

	if (bits & ~(uint64_t)(SECURE_ALL_BITS | SECURE_ALL_LOCKS) ||
	    (bits ^ old) & (locks | locks >> 1))
		return -EPERM;
	edit_cred(task)->securebits = (unsigned int)bits;
	return 0;
}

static long set_keep_caps(struct task *task, uint64_t keep)
{
	uint64_t others = task->actor.cred->securebits & ~(unsigned int)SECBIT_KEEP_CAPS;

	return keep > 1 ? -EINVAL : set_securebits(task, others | (keep ? SECBIT_KEEP_CAPS : 0));
}

static bool is_harmless(int option)
{
	static const int harmless[] = {
		PR_GET_SECCOMP,
		PR_GET_CHILD_SUBREAPER,
		PR_SET_CHILD_SUBREAPER,
		PR_GET_TIMERSLACK,
		PR_SET_TIMERSLACK,
		PR_GET_THP_DISABLE,
		PR_SET_THP_DISABLE,
		PR_GET_TID_ADDRESS,
		PR_GET_TSC,
		PR_SET_TSC,
		PR_GET_TIMING,
		PR_MCE_KILL,
		PR_MCE_KILL_GET,
		PR_GET_MDWE,
		PR_SET_MDWE,
		PR_GET_SPECULATION_CTRL,
		PR_SET_SPECULATION_CTRL,
	};

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++) {
		if (option == harmless[i])
			return true;
	}
	return false;
}

long sys_prctl(struct task *task, const struct syscall *call)
{
	const struct cred *cred = task->actor.cred;
	uint64_t value = call->arg[1];

	switch (int_arg(call, 0)) {
	case PR_GET_DUMPABLE:
		return task->process->dumpable;
	case PR_SET_DUMPABLE:
		/* On the host, that would hide the process from the sentry. */
		if (value > 1)
			return -EINVAL;
		task->process->dumpable = value;
		return 0;
	case PR_SET_SECCOMP:
		fast_path_bar(task);
		return trap_continue(&task->tracee, TRAP_PROMPT);
	case PR_SET_PTRACER:
		/* Guests may trace each other without it. */
		return 0;
	case PR_CAPBSET_READ:
		return value > CRED_LAST_CAP ? -EINVAL : (long)(cred->cap_bounding >> value & 1);
	case PR_CAPBSET_DROP:
		return drop_bounding(task, value);
	case PR_CAP_AMBIENT:
		return change_ambient(task, call);
	case PR_GET_KEEPCAPS:
		return (cred->securebits & SECBIT_KEEP_CAPS) != 0;
	case PR_SET_KEEPCAPS:
		return set_keep_caps(task, value);
	case PR_GET_SECUREBITS:
		return cred->securebits;
	case PR_SET_SECUREBITS:
		return cred_capable(cred, CAP_SETPCAP) ? set_securebits(task, value) : -EPERM;
	default:
		return is_harmless(int_arg(call, 0)) ? trap_continue(&task->tracee, TRAP_PROMPT)
						     : -EINVAL;
	}
}

long sys_seccomp(struct task *task, const struct syscall *call)
{
	int operation = int_arg(call, 0);

	if (operation != SECCOMP_GET_ACTION_AVAIL &&
	    (operation != SECCOMP_SET_MODE_FILTER ||
	     call->arg[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER))
		return -EINVAL;
	/* With no filter, it only asks whether the flags are known. */
	if (operation == SECCOMP_SET_MODE_FILTER && call->arg[2])
		fast_path_bar(task);
	return trap_continue(&task->tracee, TRAP_PROMPT);
}
