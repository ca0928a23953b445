#include "fs/xattr.h"

#include "fs/quota.h"
#include "fs/refusal.h"
#include "fs/view.h"

#include <linux/limits.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#define MAX_XATTRS_PER_NODE 1024

struct xattr {
	struct xattr *next;
	size_t size;
	void *value;
	char name[];
};

static int64_t cost(const char *name, size_t size)
{
	return (int64_t)(sizeof(struct xattr) + strlen(name) + size);
}

static struct xattr **find(struct node *node, const char *name)
{
	struct xattr **slot = &node->xattrs;

	while (*slot && !streq((*slot)->name, name))
		slot = &(*slot)->next;
	return slot;
}

static void drop(struct xattr **slot)
{
	struct xattr *xattr = *slot;

	*slot = xattr->next;
	quota_add(-cost(xattr->name, xattr->size));
	free(xattr->value);
	free(xattr);
}

void xattr_add(struct node *node, const char *name, const void *value, size_t size)
{
	struct xattr **slot = find(node, name);
	struct xattr *xattr = xcalloc(1, sizeof(*xattr) + strlen(name) + 1);

	if (*slot)
		drop(slot);
	memcpy(xattr->name, name, strlen(name) + 1);
	xattr->value = xmemdup(value, size);
	xattr->size = size;
	xattr->next = *slot;
	*slot = xattr;
	quota_add(cost(name, size));
}

void xattr_clear(struct node *node)
{
	while (node->xattrs)
		drop(&node->xattrs);
}

static int check_user_access(const struct node *node, const struct cred *cred, int want)
{
	mode_t mode = node->attr.mode;

	if (!S_ISREG(mode) && !S_ISDIR(mode))
		return want == W_OK ? -EPERM : -ENODATA;
	if (S_ISDIR(mode) && mode & S_ISVTX && want == W_OK && !node_owned_by(node, cred))
		return -EPERM;
	return node_permission(node, cred, want);
}

static int check_access(const struct node *node, const struct cred *cred, const char *name,
			int want)
{
	const char *rest;
	int err = 0;

	if (want == W_OK && node->mount->read_only)
		return refuse_write(node, NULL);
	if ((rest = skip_prefix(name, "user."))) {
		err = check_user_access(node, cred, want);
	} else if ((rest = skip_prefix(name, "trusted."))) {
		if (!cred_capable(cred, CAP_SYS_ADMIN))
			err = want == W_OK ? -EPERM : -ENODATA;
	} else if ((rest = skip_prefix(name, "security."))) {
		if (want == W_OK &&
		    !cred_capable(cred, streq(rest, "capability") ? CAP_SETFCAP : CAP_SYS_ADMIN))
			err = -EPERM;
	}
	if (err < 0)
		return err;
	if (!rest || !node->ops->load_xattrs)
		return -EOPNOTSUPP;
	return rest[0] ? 0 : -EINVAL;
}

static int prepare(struct node *node, const struct cred *cred, const char *name, int want)
{
	int err = check_access(node, cred, name, want);

	return err < 0 ? err : node->ops->load_xattrs(node, want == W_OK);
}

ssize_t xattr_get(struct node *node, const struct cred *cred, const char *name, void *value,
		  size_t size)
{
	int err = prepare(node, cred, name, R_OK);

	if (err < 0)
		return err;
	const struct xattr *xattr = *find(node, name);
	if (!xattr)
		return -ENODATA;
	if (size && size < xattr->size)
		return -ERANGE;
	if (size)
		memcpy(value, xattr->value, xattr->size);
	return (ssize_t)xattr->size;
}

ssize_t xattr_list(struct node *node, const struct cred *cred, char *names, size_t size)
{
	int err = node->ops->load_xattrs ? node->ops->load_xattrs(node, false) : 0;
	size_t total = 0;

	if (err < 0)
		return err;
	for (const struct xattr *xattr = node->xattrs; xattr; xattr = xattr->next) {
		size_t length = strlen(xattr->name) + 1;

		if (skip_prefix(xattr->name, "trusted.") && !cred_capable(cred, CAP_SYS_ADMIN))
			continue;
		if (size && length > size - total)
			return size >= XATTR_LIST_MAX ? -E2BIG : -ERANGE;
		if (size)
			memcpy(names + total, xattr->name, length);
		total += length;
	}
	return (ssize_t)total;
}

static int changed(struct node *node)
{
	node->attr.ctime = wall_clock();
	view_withdraw(node);
	node_notify(node, IN_ATTRIB);
	return 0;
}

int xattr_set(struct node *node, const struct cred *cred, const char *name, const void *value,
	      size_t size, int flags)
{
	int err = prepare(node, cred, name, W_OK);
	size_t count = 0;

	if (err < 0)
		return err;
	bool exists = *find(node, name);
	if (exists && flags & XATTR_CREATE)
		return -EEXIST;
	if (!exists && flags & XATTR_REPLACE)
		return -ENODATA;
	for (const struct xattr *xattr = node->xattrs; xattr; xattr = xattr->next)
		count++;
	if ((!exists && count >= MAX_XATTRS_PER_NODE) ||
	    quota_check((uint64_t)cost(name, size)) < 0)
		return -ENOSPC;
	xattr_add(node, name, value, size);
	return changed(node);
}

int xattr_remove(struct node *node, const struct cred *cred, const char *name)
{
	int err = prepare(node, cred, name, W_OK);

	if (err < 0)
		return err;
	struct xattr **slot = find(node, name);
	if (!*slot)
		return -ENODATA;
	drop(slot);
	return changed(node);
}
