/* Virtual users and groups. The calls for each share their rules. */
#include "sentry/handlers.h"
#include "sentry/privilege.h"
#include "sentry/sys/args.h"

#define UNCHANGED UINT32_MAX

enum id_kind {
	USER,
	GROUP,
};

static const struct ids *current(const struct task *task, enum id_kind kind)
{
	return kind == USER ? &task->actor.cred->uid : &task->actor.cred->gid;
}

static bool may_set_any(const struct task *task, enum id_kind kind)
{
	return cred_capable(task->actor.cred, kind == USER ? CAP_SETUID : CAP_SETGID);
}

static bool holds(const struct ids *ids, uint32_t id)
{
	return id == UNCHANGED || id == ids->real || id == ids->effective || id == ids->saved;
}

static uint32_t or_keep(uint32_t id, uint32_t old)
{
	return id == UNCHANGED ? old : id;
}

static long commit(struct task *task, enum id_kind kind, struct ids ids)
{
	const struct ids old = *current(task, kind);
	struct cred *cred = cred_copy(task->actor.cred);

	*(kind == USER ? &cred->uid : &cred->gid) = ids;
	if (kind == USER)
		privilege_follow_uids(cred, &old);
	if (ids.effective != old.effective || ids.fs != old.fs)
		task->process->dumpable = false;
	task_set_cred(task, cred);
	return 0;
}

static long set_id(struct task *task, const struct syscall *call, enum id_kind kind)
{
	struct ids ids = *current(task, kind);
	uint32_t id = (uint32_t)call->arg[0];

	if (id == UNCHANGED)
		return -EINVAL;
	if (may_set_any(task, kind))
		ids.real = ids.saved = id;
	else if (id != ids.real && id != ids.saved)
		return -EPERM;
	ids.effective = ids.fs = id;
	return commit(task, kind, ids);
}

static long set_two(struct task *task, const struct syscall *call, enum id_kind kind)
{
	const struct ids *old = current(task, kind);
	uint32_t real = (uint32_t)call->arg[0], effective = (uint32_t)call->arg[1];
	struct ids ids = { or_keep(real, old->real), or_keep(effective, old->effective), old->saved,
			   or_keep(effective, old->effective) };

	if (!may_set_any(task, kind) &&
	    ((ids.real != old->real && ids.real != old->effective) || !holds(old, effective)))
		return -EPERM;
	if (real != UNCHANGED || (effective != UNCHANGED && effective != old->real))
		ids.saved = ids.effective;
	return commit(task, kind, ids);
}

static long set_three(struct task *task, const struct syscall *call, enum id_kind kind)
{
	const struct ids *old = current(task, kind);
	uint32_t effective = or_keep((uint32_t)call->arg[1], old->effective);
	const struct ids ids = { or_keep((uint32_t)call->arg[0], old->real), effective,
				 or_keep((uint32_t)call->arg[2], old->saved), effective };

	if (!may_set_any(task, kind) &&
	    !(holds(old, ids.real) && holds(old, ids.effective) && holds(old, ids.saved)))
		return -EPERM;
	return commit(task, kind, ids);
}

static long set_fs(struct task *task, const struct syscall *call, enum id_kind kind)
{
	struct ids ids = *current(task, kind);
	uint32_t old = ids.fs;

	ids.fs = or_keep((uint32_t)call->arg[0], old);
	if (may_set_any(task, kind) || holds(&ids, ids.fs))
		commit(task, kind, ids);
	return old;
}

static long get_real(struct task *task, const struct syscall *call, enum id_kind kind)
{
	return current(task, kind)->real;
}

static long get_effective(struct task *task, const struct syscall *call, enum id_kind kind)
{
	return current(task, kind)->effective;
}

static long get_three(struct task *task, const struct syscall *call, enum id_kind kind)
{
	const struct ids *ids = current(task, kind);
	const uint32_t values[] = { ids->real, ids->effective, ids->saved };

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		if (task_write(task, call->arg[i], &values[i], sizeof(values[i])) < 0)
			return -EFAULT;
	}
	return 0;
}

#define HANDLERS(for_user, for_group, run)                                  \
	long sys_##for_user(struct task *task, const struct syscall *call)  \
	{                                                                   \
		return run(task, call, USER);                               \
	}                                                                   \
	long sys_##for_group(struct task *task, const struct syscall *call) \
	{                                                                   \
		return run(task, call, GROUP);                              \
	}

HANDLERS(getuid, getgid, get_real)
HANDLERS(geteuid, getegid, get_effective)
HANDLERS(getresuid, getresgid, get_three)
HANDLERS(setuid, setgid, set_id)
HANDLERS(setreuid, setregid, set_two)
HANDLERS(setresuid, setresgid, set_three)
HANDLERS(setfsuid, setfsgid, set_fs)

long sys_getgroups(struct task *task, const struct syscall *call)
{
	const struct cred *cred = task->actor.cred;
	int room = int_arg(call, 0);

	if (room < 0 || (room && (size_t)room < cred->group_count))
		return -EINVAL;
	if (room && task_write(task, call->arg[1], cred->groups, cred->group_count * sizeof(gid_t)))
		return -EFAULT;
	return (long)cred->group_count;
}

long sys_setgroups(struct task *task, const struct syscall *call)
{
	size_t count = (unsigned int)call->arg[0];

	if (!may_set_any(task, GROUP))
		return -EPERM;
	if (count > NGROUPS_MAX)
		return -EINVAL;
	autofree gid_t *groups = xcalloc(count, sizeof(gid_t));
	if (task_read(task, call->arg[1], groups, count * sizeof(gid_t)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++) {
		if (groups[i] == UNCHANGED)
			return -EINVAL;
	}

	struct cred *cred = cred_copy(task->actor.cred);
	cred_set_groups(cred, groups, count);
	task_set_cred(task, cred);
	return 0;
}
