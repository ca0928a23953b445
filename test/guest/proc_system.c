/* The files of /proc that are about the whole machine. */
#include "test/guest/proc.h"

#include <ftw.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

GUEST_TEST(proc_system, files_are_empty_to_stat)
{
	static const char *const paths[] = { "/proc/meminfo", "/proc/self/status",
					     "/proc/loadavg" };
	struct statfs fs;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		int fd = OPEN(paths[i], O_RDONLY);

		EXPECT_EQ(FSTAT(fd).st_size, 0);
		EXPECT_EQ(FSTAT(fd).st_mode, S_IFREG | 0444);
		EXPECT(same_file(FSTAT(fd), LSTAT(paths[i])));
		EXPECT_OK(fstatfs(fd, &fs));
		EXPECT_EQ(fs.f_type, PROC_SUPER_MAGIC);
		EXPECT(strlen(fd_contents(fd)) > 10);
	}
}

GUEST_TEST(proc_system, a_rewind_gives_fresh_values)
{
	int uptime = OPEN("/proc/uptime", O_RDONLY), stat = OPEN("/proc/stat", O_RDONLY);
	double before = strtod(fd_contents(uptime), NULL);
	long switches = strtol(line_after(fd_contents(stat), "ctxt "), NULL, 10);

	usleep(30000);
	EXPECT(strtod(fd_contents(uptime), NULL) > before);
	EXPECT(strtol(line_after(fd_contents(stat), "ctxt "), NULL, 10) > switches);
}

GUEST_TEST(proc_system, agrees_with_syscalls)
{
	struct utsname names;
	struct sysinfo info;
	double load[3];

	EXPECT_OK(uname(&names));
	EXPECT_OK(sysinfo(&info));
	EXPECT_STREQ(contents("/proc/sys/kernel/hostname"), xasprintf("%s\n", names.nodename));
	EXPECT_STREQ(contents("/proc/sys/kernel/osrelease"), xasprintf("%s\n", names.release));
	EXPECT(strstr(contents("/proc/version"), names.release));
	EXPECT_EQ(strtol(line_after(contents("/proc/meminfo"), "MemTotal:"), NULL, 10),
		  info.totalram * info.mem_unit / 1024);
	EXPECT_EQ(getloadavg(load, 3), 3);
	EXPECT(strtol(contents("/proc/sys/kernel/pid_max"), NULL, 10) > getpid());
}

GUEST_TEST(proc_system, uuids)
{
	const char *uuid = contents("/proc/sys/kernel/random/uuid");
	const char *boot_id = contents("/proc/sys/kernel/random/boot_id");

	EXPECT_EQ(strspn(uuid, "0123456789abcdef-"), 36);
	EXPECT(uuid[8] == '-' && uuid[13] == '-' && uuid[18] == '-' && uuid[23] == '-');
	EXPECT_EQ(uuid[14], '4');
	EXPECT(!streq(uuid, contents("/proc/sys/kernel/random/uuid")));
	EXPECT_EQ(strlen(boot_id), 37);
	EXPECT_STREQ(contents("/proc/sys/kernel/random/boot_id"), boot_id);
}

GUEST_TEST(proc_system, mounts)
{
	FILE *table = setmntent("/proc/mounts", "r");
	dev_t dev = LSTAT("/proc").st_dev;
	const char *type = "absent";

	EXPECT(table);
	for (const struct mntent *entry; (entry = getmntent(table));)
		if (streq(entry->mnt_dir, "/proc"))
			type = xstrdup(entry->mnt_type);
	EXPECT_STREQ(type, "proc");
	EXPECT(strstr(contents("/proc/self/mountinfo"),
		      xasprintf(" %u:%u / /proc ", major(dev), minor(dev))));
	EXPECT(strstr(contents("/proc/filesystems"), "nodev\tproc\n"));
}

GUEST_TEST(proc_system, names_cannot_change)
{
	EXPECT_EQ(open("/proc/new", O_WRONLY | O_CREAT, 0644), -1);
	EXPECT_EQ(mkdir("/proc/self/new", 0755), -1);
	EXPECT_EQ(unlink("/proc/self/status"), -1);
	EXPECT_ERRNO(chmod("/proc/self/status", 0666), EPERM);
}

GUEST_TEST(proc_system, only_loopback, .sandbox_only = true)
{
	const char *interfaces = strstr(contents("/proc/net/dev"), "compressed\n    lo:");

	EXPECT(interfaces);
	EXPECT(strchr(interfaces, ':') == strrchr(interfaces, ':'));
	EXPECT_STREQ(strchr(contents("/proc/net/route"), '\n'), "\n");
	EXPECT_STREQ(contents("/proc/self/cgroup"), "0::/\n");
}

/* Only opens: if the guard were broken, a write would change the host. */
GUEST_TEST(proc_system, settings_are_read_only, .sandbox_only = true)
{
	EXPECT_ERRNO(open("/proc/sys/vm/overcommit_memory", O_WRONLY), EACCES);
	EXPECT_ERRNO(open("/proc/sys/kernel/hostname", O_RDWR), EACCES);
	EXPECT_ERRNO(open(fd_path(OPEN("/proc/meminfo", O_RDONLY)), O_WRONLY), EACCES);
	EXPECT(!exists("/proc/sysrq-trigger") && !exists("/proc/kcore"));
}

static int files_read;

static int read_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
	char byte;

	/* The walk's own descriptors come and go. */
	if (strstr(path, "/fd/") || strstr(path, "/fdinfo/"))
		return 0;
	if (type == FTW_NS || type == FTW_DNR)
		FAIL("%s is listed, but cannot be looked at", path);
	if (type != FTW_F || !(st->st_mode & S_IRUSR) || streq(path + where->base, "mem"))
		return 0;

	autoclose int fd = open(path, O_RDONLY);

	if (fd < 0 || read(fd, &byte, 1) < 0)
		FAIL("%s is listed, but cannot be read", path);
	files_read++;
	return 0;
}

GUEST_TEST(proc_system, everything_listed_can_be_read, .sandbox_only = true)
{
	EXPECT_OK(nftw("/proc", read_entry, 16, FTW_PHYS));
	EXPECT_OK(nftw("/sys", read_entry, 16, FTW_PHYS));
	EXPECT(files_read > 100);
}
