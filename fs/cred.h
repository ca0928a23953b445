/* A task's virtual identity. The host knows nothing of it. */
#pragma once

#include "platform/util.h"

#include <linux/capability.h>

#define CRED_LAST_CAP 40
#define CRED_ALL_CAPS ((1ULL << (CRED_LAST_CAP + 1)) - 1)

/* The real, effective, saved and file-system id, of a user or of a group. */
struct ids {
	uint32_t real, effective, saved, fs;
};

/* Shared, and so never changed: change a cred_copy(). */
struct cred {
	unsigned int refs;
	struct ids uid, gid;
	uint64_t cap_effective, cap_permitted, cap_inheritable, cap_bounding, cap_ambient;
	unsigned int securebits;
	size_t group_count;
	gid_t *groups; /* sorted */
};

/* Root gets every capability, and others none. */
struct cred *cred_new(uid_t uid, gid_t gid);
struct cred *cred_copy(const struct cred *cred);
struct cred *cred_get(struct cred *cred);
void cred_put(struct cred *cred);

static inline void cred_put_indirect(struct cred **cred)
{
	cred_put(*cred);
}
#define autocred __attribute__((cleanup(cred_put_indirect)))

void cred_set_groups(struct cred *cred, const gid_t *groups, size_t count);
bool cred_in_group(const struct cred *cred, gid_t gid);

static inline bool cred_capable(const struct cred *cred, int capability)
{
	return cred->cap_effective >> capability & 1;
}

/* What access() checks by: the real ids. It shares `groups`, so it is no reference. */
struct cred cred_for_access(const struct cred *cred);

/* Makes what the caller owns on the host appear as this user's. */
void cred_map_caller(uid_t uid, gid_t gid);
/* Whether an unprivileged caller acts as root, and so is refused by the host where root is not. */
bool cred_caller_plays_root(void);
uid_t uid_from_host(uid_t uid);
gid_t gid_from_host(gid_t gid);
