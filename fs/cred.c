#include "fs/cred.h"

#include <linux/securebits.h>

static struct {
	bool mapped;
	uid_t host_uid, uid;
	gid_t host_gid, gid;
} caller;

struct cred *cred_new(uid_t uid, gid_t gid)
{
	struct cred *cred = xcalloc(1, sizeof(*cred));

	cred->refs = 1;
	cred->uid = (struct ids){ uid, uid, uid, uid };
	cred->gid = (struct ids){ gid, gid, gid, gid };
	cred->cap_bounding = CRED_ALL_CAPS;
	if (uid == 0)
		cred->cap_effective = cred->cap_permitted = CRED_ALL_CAPS;
	return cred;
}

struct cred *cred_copy(const struct cred *cred)
{
	struct cred *copy = xmemdup(cred, sizeof(*cred));

	copy->refs = 1;
	copy->groups = xmemdup(cred->groups, cred->group_count * sizeof(gid_t));
	return copy;
}

struct cred *cred_get(struct cred *cred)
{
	cred->refs++;
	return cred;
}

void cred_put(struct cred *cred)
{
	if (!cred || --cred->refs > 0)
		return;
	free(cred->groups);
	free(cred);
}

static int compare_gids(const void *a, const void *b)
{
	gid_t left = *(const gid_t *)a, right = *(const gid_t *)b;

	return (left > right) - (left < right);
}

void cred_set_groups(struct cred *cred, const gid_t *groups, size_t count)
{
	free(cred->groups);
	cred->groups = xmemdup(groups, count * sizeof(gid_t));
	cred->group_count = count;
	qsort(cred->groups, count, sizeof(gid_t), compare_gids);
}

bool cred_in_group(const struct cred *cred, gid_t gid)
{
	return gid == cred->gid.fs ||
	       (cred->group_count &&
		bsearch(&gid, cred->groups, cred->group_count, sizeof(gid), compare_gids));
}

struct cred cred_for_access(const struct cred *cred)
{
	struct cred real = *cred;

	real.uid.fs = real.uid.real;
	real.gid.fs = real.gid.real;
	if (!(real.securebits & SECBIT_NO_SETUID_FIXUP))
		real.cap_effective = real.uid.real == 0 ? real.cap_permitted : 0;
	return real;
}

void cred_map_caller(uid_t uid, gid_t gid)
{
	caller.host_uid = geteuid();
	caller.host_gid = getegid();
	caller.uid = uid;
	caller.gid = gid;
	caller.mapped = true;
}

bool cred_caller_plays_root(void)
{
	return caller.mapped && caller.uid == 0 && caller.host_uid != 0;
}

uid_t uid_from_host(uid_t uid)
{
	return caller.mapped && uid == caller.host_uid ? caller.uid : uid;
}

gid_t gid_from_host(gid_t gid)
{
	return caller.mapped && gid == caller.host_gid ? caller.gid : gid;
}
