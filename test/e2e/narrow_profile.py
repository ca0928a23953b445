"""Prints the container seccomp profile named by the argument, narrowed to refuse namespaces,
pidfd_getfd, kcmp and clone3."""

import errno
import json
import sys

# The CLONE_NEW* flags that clone() takes: mounts, cgroups, UTS, IPC, users, pids and network.
NAMESPACE_FLAGS = 0x7E020000

# clone3 must look absent rather than forbidden, or libc does not fall back to clone.
REFUSED = {
    "unshare": errno.EPERM,
    "setns": errno.EPERM,
    "pidfd_getfd": errno.EPERM,
    "kcmp": errno.EPERM,
    "clone3": errno.ENOSYS,
}


def clone_rule(mask, value, **verdict):
    test = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value}
    return {"names": ["clone"], "args": [test], **verdict}


def narrow(rules):
    for rule in rules:
        names = [name for name in rule["names"] if name not in REFUSED and name != "clone"]
        if names:
            yield {**rule, "names": names}
    for name, error in REFUSED.items():
        yield {"names": [name], "action": "SCMP_ACT_ERRNO", "errnoRet": error}
    yield clone_rule(NAMESPACE_FLAGS, 0, action="SCMP_ACT_ALLOW")
    for flag in (1 << bit for bit in range(32) if NAMESPACE_FLAGS >> bit & 1):
        yield clone_rule(flag, flag, action="SCMP_ACT_ERRNO", errnoRet=errno.EPERM)


with open(sys.argv[1], encoding="utf-8") as source:
    profile = json.load(source)
profile["syscalls"] = list(narrow(profile["syscalls"]))
json.dump(profile, sys.stdout)
