/* /sys. */
#include "test/guest/proc.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>

#define CPUS "/sys/devices/system/cpu"

GUEST_TEST(sysfs, describes_the_processor_in_use)
{
	int cpu = EXPECT_OK(sched_getcpu());
	const char *core = contents(xasprintf(CPUS "/cpu%d/topology/core_id", cpu));

	EXPECT(strspn(core, "0123456789") > 0);
	EXPECT(strstr(xasprintf(" %s ", listing(CPUS)), xasprintf(" cpu%d ", cpu)));
	EXPECT_EQ(contents(CPUS "/possible")[0], '0');
	EXPECT(sysconf(_SC_NPROCESSORS_CONF) > cpu);
	EXPECT(!exists(CPUS "/cpu99999") && !exists(CPUS "/cpu00") && !exists(CPUS "/cpu"));
}

GUEST_TEST(sysfs, looks_like_sysfs)
{
	struct statfs fs;

	EXPECT_OK(statfs(CPUS, &fs));
	EXPECT_EQ(fs.f_type, SYSFS_MAGIC);
	EXPECT_EQ(LSTAT(CPUS "/online").st_size, PAGE);
	EXPECT_EQ(LSTAT(CPUS "/online").st_mode, S_IFREG | 0444);
	EXPECT_STREQ(contents("/sys/class/net/lo/ifindex"), "1\n");
}

GUEST_TEST(sysfs, is_read_only_and_has_no_devices, .sandbox_only = true)
{
	EXPECT_EQ(open(CPUS "/online", O_WRONLY), -1);
	EXPECT(errno == EROFS || errno == EACCES);
	EXPECT_ERRNO(mkdir("/sys/kernel/new", 0755), EROFS);
	EXPECT_STREQ(listing("/sys/fs/cgroup"), "");
	EXPECT_STREQ(listing("/sys/block"), "");
	EXPECT_STREQ(listing("/sys/class/net"), "lo");
}
