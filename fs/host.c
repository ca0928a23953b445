#include "fs/host.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#define DEVICE_INO_SHIFT 42
#define MAX_DEVICES 1022

bool host_is_pseudo_fs(int fd)
{
	static const uint32_t magics[] = {
		PROC_SUPER_MAGIC,    SYSFS_MAGIC,          CGROUP_SUPER_MAGIC,
		CGROUP2_SUPER_MAGIC, DEVPTS_SUPER_MAGIC,   DEBUGFS_MAGIC,
		TRACEFS_MAGIC,       SECURITYFS_MAGIC,     SELINUX_MAGIC,
		SMACK_MAGIC,         AAFS_MAGIC,           BPF_FS_MAGIC,
		PSTOREFS_MAGIC,      EFIVARFS_MAGIC,       BINFMTFS_MAGIC,
		NSFS_MAGIC,          BINDERFS_SUPER_MAGIC, RDTGROUP_SUPER_MAGIC,
		XENFS_SUPER_MAGIC,   0x62656570, /* configfs */
		0x65735543,                      /* fusectl */
		0x19800202,                      /* mqueue */
		0x67596969,                      /* rpc_pipefs */
		0x6e667364,                      /* nfsd */
		0x50494446,                      /* pidfs */
	};
	struct statfs fs;

	if (fstatfs(fd, &fs) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(magics); i++) {
		if ((uint32_t)fs.f_type == magics[i])
			return true;
	}
	return false;
}

/* It seldom depends on the order of look-ups, so that numbers outlast a checkpoint. */
static uint64_t device_index(dev_t dev)
{
	static dev_t devices[MAX_DEVICES];

	for (uint64_t tried = 0; tried < MAX_DEVICES; tried++) {
		const uint64_t index = (dev + tried) % MAX_DEVICES;

		if (!devices[index])
			devices[index] = dev;
		if (devices[index] == dev)
			return index;
	}
	return MAX_DEVICES;
}

uint64_t host_ino(dev_t root_dev, dev_t dev, uint64_t ino)
{
	return dev == root_dev ? ino : ino ^ (device_index(dev) + 1) << DEVICE_INO_SHIFT;
}
