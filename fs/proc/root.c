/* The top folder of /proc. */
#include "fs/proc/task.h"
#include "platform/procfs.h"

#include <linux/magic.h>

const struct proc_source *proc_source;

static int show_self(const struct pseudo_request *request, struct buf *out)
{
	buf_printf(out, "%d", proc_source->to_guest(request->actor->pid));
	return 0;
}

static int show_thread_self(const struct pseudo_request *request, struct buf *out)
{
	buf_printf(out, "%d/task/%d", proc_source->to_guest(request->actor->pid),
		   proc_source->to_guest(request->actor->tid));
	return 0;
}

static int show_limited_meminfo(const struct pseudo_request *request, struct buf *out)
{
	static const char *const nothing[] = { "Buffers:",  "Cached:", "SwapCached:",  "SwapTotal:",
					       "SwapFree:", "Shmem:",  "SReclaimable:" };
	uint64_t total, used;

	if (!proc_source->memory(&total, &used))
		return -EIO;
	buf_printf(out, "MemTotal:       %8lu kB\n", total / 1024);
	buf_printf(out, "MemFree:        %8lu kB\n", (total - used) / 1024);
	buf_printf(out, "MemAvailable:   %8lu kB\n", (total - used) / 1024);
	for (size_t i = 0; i < ARRAY_SIZE(nothing); i++)
		buf_printf(out, "%-16s%8d kB\n", nothing[i], 0);
	return 0;
}

/* top keeps it open and rewinds it, so it gets the host's own file where that will do. */
static int open_meminfo(const struct pseudo_request *request, int flags)
{
	uint64_t total, used;

	if (proc_source->memory(&total, &used))
		return pseudo_open_snapshot(request, flags);
	return pseudo_open_host(request, flags);
}

/* The host's averages, but the sandbox's count of threads and its newest process. */
static int show_loadavg(const struct pseudo_request *request, struct buf *out)
{
	autobuf struct buf pids = { 0 };
	autobuf struct buf tids = { 0 };
	pid_t newest = 0;
	int err = pseudo_read_host(request, out);

	if (err < 0)
		return err;

	const char *slash = strchr(out->data, '/');
	const char *counts = slash ? memrchr(out->data, ' ', (size_t)(slash - out->data)) : NULL;

	if (!counts)
		return -EIO;
	buf_truncate(out, (size_t)(counts - out->data));
	proc_source->list_processes(&pids);
	for (struct reader reader = reader_of(pids.data, pids.length); reader.left;) {
		newest = (pid_t)reader_u32(&reader);
		proc_source->list_threads(newest, &tids);
	}
	buf_printf(out, " 1/%zu %d\n", tids.length / sizeof(uint32_t),
		   proc_source->to_guest(newest));
	return 0;
}

static bool first_of_its_type(const struct mount *mount)
{
	list_for_each(other, mount_table(), struct mount, link)
		if (streq(other->type, mount->type))
			return other == mount;
	return false;
}

static int show_filesystems(const struct pseudo_request *request, struct buf *out)
{
	list_for_each(mount, mount_table(), struct mount, link)
		if (first_of_its_type(mount))
			buf_printf(out, "nodev\t%s\n", mount->type);
	return 0;
}

static const char tty_drivers[] = "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
				  "/dev/ptmx            /dev/ptmx       5       2 system\n"
				  "pty_slave            /dev/pts      136 0-1048575 pty:slave\n"
				  "pty_master           /dev/ptm      128 0-1048575 pty:master\n";

static const char devices[] = "Character devices:\n"
			      "  1 mem\n"
			      "  5 /dev/tty\n"
			      "  5 /dev/ptmx\n"
			      "128 ptm\n"
			      "136 pts\n"
			      "\n"
			      "Block devices:\n";

static const struct pseudo_entry tty_entries[] = {
	{ PSEUDO_TEXT("drivers", tty_drivers) },
	{ 0 },
};

static int show_ipc(const struct pseudo_request *request, struct buf *out)
{
	proc_source->list_ipc(out, request->node->entry->name);
	return 0;
}

static const struct pseudo_entry sysvipc_entries[] = {
	{ PSEUDO_SHOW("msg", show_ipc) },
	{ PSEUDO_SHOW("sem", show_ipc) },
	{ PSEUDO_SHOW("shm", show_ipc) },
	{ 0 },
};

static const struct pseudo_entry root_entries[] = {
	{ PSEUDO_TEXT("cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n") },
	{ PSEUDO_TEXT("cmdline", "\n") },
	{ PSEUDO_LIVE("cpuinfo") },
	{ PSEUDO_TEXT("devices", devices) },
	{ PSEUDO_TEXT("diskstats", "") },
	{ PSEUDO_SHOW("filesystems", show_filesystems) },
	{ PSEUDO_SHOW("loadavg", show_loadavg) },
	{ PSEUDO_SHOW("meminfo", show_limited_meminfo), .open = open_meminfo },
	{ PSEUDO_LINK("mounts"), .text = "self/mounts" },
	{ PSEUDO_LINK("net"), .text = "self/net" },
	{ PSEUDO_TEXT("partitions", "major minor  #blocks  name\n\n") },
	{ PSEUDO_LINK("self"), .show = show_self },
	{ PSEUDO_LIVE("stat") },
	{ PSEUDO_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n") },
	{ PSEUDO_DIR("sys", proc_sysctl_entries) },
	{ PSEUDO_DIR("sysvipc", sysvipc_entries) },
	{ PSEUDO_LINK("thread-self"), .show = show_thread_self },
	{ PSEUDO_DIR("tty", tty_entries) },
	{ PSEUDO_LIVE("uptime") },
	{ PSEUDO_COPY("version") },
	{ PSEUDO_LIVE("vmstat") },
	{ PSEUDO_DIR("", proc_process_entries), .flags = PSEUDO_TASK,
	  .series = &proc_process_series },
	{ 0 },
};

struct mount *proc_fs_new(const struct proc_source *source)
{
	static const struct pseudo_entry root = { PSEUDO_DIR("", root_entries) };
	static struct pseudo_fs fs = {
		.mount = { .type = "proc", .source = "proc", .magic = PROC_SUPER_MAGIC },
		.host_root = procfs_fd,
	};

	proc_source = source;
	return pseudo_fs_init(&fs, &root);
}
