/* The working folder, the root and the umask. */
#include "fs/view.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

long sys_getcwd(struct task *task, const struct syscall *call)
{
	const struct fs_context *fs = task->actor.fs;
	const char *prefix = node_is_within(fs->cwd, fs->root) ? "" : "(unreachable)";
	char path[PATH_MAX], text[PATH_MAX];

	if (fs->cwd->attr.nlink == 0)
		return -ENOENT;
	view_publish_path(fs->cwd);

	int length = node_path(fs->cwd, fs->root, path);
	if (length >= 0)
		length = format_into(text, sizeof(text), "%s%s", prefix, path);
	if (length < 0)
		return length;

	size_t size = (size_t)length + 1;
	if (size > call->arg[1])
		return -ERANGE;
	return task_write(task, call->arg[0], text, size) < 0 ? -EFAULT : (long)size;
}

static int may_enter(const struct task *task, const struct node *dir)
{
	return S_ISDIR(dir->attr.mode) ? node_permission(dir, task->actor.cred, X_OK) : -ENOTDIR;
}

static long move_to(const struct task *task, struct node **place, struct node *dir)
{
	int err = may_enter(task, dir);

	if (err < 0)
		return err;
	node_put(*place);
	*place = node_get(dir);
	return 0;
}

long sys_chdir(struct task *task, const struct syscall *call)
{
	autonode struct node *dir = NULL;
	int err = task_lookup(task, AT_FDCWD, call->arg[0], WALK_FOLLOW, &dir);

	return err < 0 ? err : move_to(task, &task->actor.fs->cwd, dir);
}

long sys_fchdir(struct task *task, const struct syscall *call)
{
	autonode struct node *dir = NULL;
	int err = node_of_fd(&task->actor, int_arg(call, 0), &dir, NULL);

	return err < 0 ? err : move_to(task, &task->actor.fs->cwd, dir);
}

long sys_chroot(struct task *task, const struct syscall *call)
{
	autonode struct node *dir = NULL;
	int err = task_lookup(task, AT_FDCWD, call->arg[0], WALK_FOLLOW, &dir);

	if (err == 0)
		err = may_enter(task, dir);
	if (err == 0 && !cred_capable(task->actor.cred, CAP_SYS_CHROOT))
		err = -EPERM;
	return err < 0 ? err : move_to(task, &task->actor.fs->root, dir);
}

long sys_umask(struct task *task, const struct syscall *call)
{
	mode_t old = task->actor.fs->umask;

	task->actor.fs->umask = call->arg[0] & ACCESSPERMS;
	return old;
}
