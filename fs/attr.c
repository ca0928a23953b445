/* Access checks, and changes of mode, owner, size and times. */
#include "fs/refusal.h"
#include "fs/vfs.h"

#include <sys/inotify.h>

int vfs_access(const struct node *node, const struct cred *cred, int want)
{
	mode_t mode = node->attr.mode;

	if (want & W_OK && node->mount->read_only &&
	    (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)))
		return -EROFS;
	return node_permission(node, cred, want);
}

static int change(const struct actor *actor, struct node *node, unsigned int fields,
		  const struct attr *attr, uint32_t event)
{
	int err = node->ops->change ? node->ops->change(node, actor, fields, attr) : -EPERM;

	if (err == 0)
		node_notify(node, event);
	return err;
}

static bool may_keep_setgid(const struct node *node, const struct cred *cred)
{
	return cred_in_group(cred, node->attr.gid) || cred_capable(cred, CAP_FSETID);
}

/* Has a change drop the bits that would hand privilege to a file's new contents or owner. */
static unsigned int drop_privilege(const struct node *node, const struct cred *cred,
				   struct attr *attr)
{
	attr->mode = node->attr.mode & ~(mode_t)S_ISUID;
	if (attr->mode & S_IXGRP || !may_keep_setgid(node, cred))
		attr->mode &= ~(mode_t)S_ISGID;
	return attr->mode == node->attr.mode ? 0 : ATTR_MODE;
}

int vfs_chmod(const struct actor *actor, struct node *node, mode_t mode)
{
	struct attr attr = { .mode = mode & ALLPERMS };

	if (node->mount->read_only)
		return refuse_write(node, NULL);
	if (S_ISLNK(node->attr.mode))
		return -EOPNOTSUPP;
	if (!node_owned_by(node, actor->cred))
		return -EPERM;
	if (!may_keep_setgid(node, actor->cred))
		attr.mode &= ~(mode_t)S_ISGID;
	return change(actor, node, ATTR_MODE, &attr, IN_ATTRIB);
}

int vfs_chown(const struct actor *actor, struct node *node, uid_t uid, gid_t gid)
{
	const struct cred *cred = actor->cred;
	struct attr attr = { .uid = uid, .gid = gid };
	unsigned int fields = (uid != (uid_t)-1 ? ATTR_UID : 0) | (gid != (gid_t)-1 ? ATTR_GID : 0);

	if (node->mount->read_only)
		return refuse_write(node, NULL);
	if (fields && !cred_capable(cred, CAP_CHOWN)) {
		if (node->attr.uid != cred->uid.fs || (fields & ATTR_UID && uid != node->attr.uid))
			return -EPERM;
		if (fields & ATTR_GID && gid != node->attr.gid && !cred_in_group(cred, gid))
			return -EPERM;
	}
	if (!S_ISDIR(node->attr.mode))
		fields |= drop_privilege(node, cred, &attr);
	if (fields & ATTR_MODE && !node_owned_by(node, cred))
		return -EPERM;
	return change(actor, node, fields, &attr, IN_ATTRIB);
}

int vfs_truncate(const struct actor *actor, struct node *node, int64_t size)
{
	struct attr attr = { .size = size };
	unsigned int fields = ATTR_SIZE;

	if (!S_ISREG(node->attr.mode))
		return S_ISDIR(node->attr.mode) ? -EISDIR : -EINVAL;
	int err = vfs_access(node, actor->cred, W_OK);
	if (err < 0)
		return err == -EROFS ? refuse_write(node, NULL) : err;
	if (!cred_capable(actor->cred, CAP_FSETID))
		fields |= drop_privilege(node, actor->cred, &attr);
	return change(actor, node, fields, &attr, IN_MODIFY);
}

static bool is_valid_time(const struct timespec *time)
{
	return time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT ||
	       (time->tv_nsec >= 0 && time->tv_nsec < NS_PER_SEC);
}

int vfs_set_times(const struct actor *actor, struct node *node, const struct timespec *times)
{
	const struct timespec now = { .tv_nsec = UTIME_NOW };
	const struct attr attr = { .atime = times ? times[0] : now,
				   .mtime = times ? times[1] : now };
	unsigned int fields = (attr.atime.tv_nsec != UTIME_OMIT ? ATTR_ATIME : 0) |
			      (attr.mtime.tv_nsec != UTIME_OMIT ? ATTR_MTIME : 0);

	if (!is_valid_time(&attr.atime) || !is_valid_time(&attr.mtime))
		return -EINVAL;
	if (node->mount->read_only)
		return refuse_write(node, NULL);
	if (!node_owned_by(node, actor->cred)) {
		if (attr.atime.tv_nsec != UTIME_NOW || attr.mtime.tv_nsec != UTIME_NOW)
			return -EPERM;
		if (node_permission(node, actor->cred, W_OK) < 0)
			return -EACCES;
	}

	uint32_t event = fields == ATTR_ATIME ? IN_ACCESS : IN_MODIFY;
	return change(actor, node, fields, &attr,
		      fields == (ATTR_ATIME | ATTR_MTIME) ? IN_ATTRIB : event);
}
