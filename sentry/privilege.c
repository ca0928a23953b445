#include "sentry/privilege.h"

#include <linux/securebits.h>

#define CAP_BIT(capability) (1ULL << (capability))
#define FILE_CAPS                                                                        \
	(CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_DAC_READ_SEARCH) | \
	 CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | CAP_BIT(CAP_LINUX_IMMUTABLE) |      \
	 CAP_BIT(CAP_MKNOD) | CAP_BIT(CAP_MAC_OVERRIDE))

static bool any_is_root(const struct ids *ids)
{
	return ids->real == 0 || ids->effective == 0 || ids->saved == 0;
}

void privilege_follow_uids(struct cred *cred, const struct ids *old)
{
	const struct ids *now = &cred->uid;

	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		return;
	if (any_is_root(old) && !any_is_root(now)) {
		if (!(cred->securebits & SECBIT_KEEP_CAPS))
			cred->cap_permitted = cred->cap_effective = 0;
		cred->cap_ambient = 0;
	}
	if ((old->effective == 0) != (now->effective == 0))
		cred->cap_effective = now->effective == 0 ? cred->cap_permitted : 0;
	else if (old->fs == 0 && now->fs != 0)
		cred->cap_effective &= ~FILE_CAPS;
	else if (old->fs != 0 && now->fs == 0)
		cred->cap_effective |= cred->cap_permitted & FILE_CAPS;
}

struct cred *privilege_after_exec(const struct cred *cred)
{
	struct cred *next = cred_copy(cred);
	bool root_counts = !(cred->securebits & SECBIT_NOROOT);

	next->uid.saved = next->uid.fs = cred->uid.effective;
	next->gid.saved = next->gid.fs = cred->gid.effective;
	next->securebits &= ~(unsigned int)SECBIT_KEEP_CAPS;
	next->cap_permitted = cred->cap_ambient;
	if (root_counts && (cred->uid.real == 0 || cred->uid.effective == 0))
		next->cap_permitted |= cred->cap_bounding | cred->cap_inheritable;
	next->cap_effective =
		root_counts && cred->uid.effective == 0 ? next->cap_permitted : cred->cap_ambient;
	return next;
}
