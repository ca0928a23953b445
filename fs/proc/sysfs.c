/* /sys: the shape of the host's processors and memory, and none of its devices. */
#include "fs/proc/pseudo.h"

#include <fcntl.h>
#include <linux/magic.h>

#define HOST_DIR(name, table) PSEUDO_DIR(name, table), .flags = PSEUDO_IF_HOST
#define HOST_DIRS(prefix, table) HOST_DIR(prefix, table), .series = &pseudo_host_series

static const struct pseudo_entry topology[] = {
	{ PSEUDO_COPY("cluster_cpus") },
	{ PSEUDO_COPY("cluster_cpus_list") },
	{ PSEUDO_COPY("cluster_id") },
	{ PSEUDO_COPY("core_cpus") },
	{ PSEUDO_COPY("core_cpus_list") },
	{ PSEUDO_COPY("core_id") },
	{ PSEUDO_COPY("core_siblings") },
	{ PSEUDO_COPY("core_siblings_list") },
	{ PSEUDO_COPY("die_cpus") },
	{ PSEUDO_COPY("die_cpus_list") },
	{ PSEUDO_COPY("die_id") },
	{ PSEUDO_COPY("package_cpus") },
	{ PSEUDO_COPY("package_cpus_list") },
	{ PSEUDO_COPY("physical_package_id") },
	{ PSEUDO_COPY("thread_siblings") },
	{ PSEUDO_COPY("thread_siblings_list") },
	{ 0 },
};

static const struct pseudo_entry cache[] = {
	{ PSEUDO_COPY("coherency_line_size") },
	{ PSEUDO_COPY("id") },
	{ PSEUDO_COPY("level") },
	{ PSEUDO_COPY("number_of_sets") },
	{ PSEUDO_COPY("physical_line_partition") },
	{ PSEUDO_COPY("shared_cpu_list") },
	{ PSEUDO_COPY("shared_cpu_map") },
	{ PSEUDO_COPY("size") },
	{ PSEUDO_COPY("type") },
	{ PSEUDO_COPY("ways_of_associativity") },
	{ 0 },
};

static const struct pseudo_entry caches[] = {
	{ HOST_DIRS("index", cache) },
	{ 0 },
};

static const struct pseudo_entry cpufreq[] = {
	{ PSEUDO_COPY("cpuinfo_max_freq") }, { PSEUDO_COPY("cpuinfo_min_freq") },
	{ PSEUDO_COPY("scaling_cur_freq") }, { PSEUDO_COPY("scaling_max_freq") },
	{ PSEUDO_COPY("scaling_min_freq") }, { 0 },
};

static const struct pseudo_entry cpu[] = {
	{ HOST_DIR("cache", caches) },      { PSEUDO_COPY("cpu_capacity") },
	{ HOST_DIR("cpufreq", cpufreq) },   { PSEUDO_COPY("online") },
	{ HOST_DIR("topology", topology) }, { 0 },
};

static const struct pseudo_entry smt[] = {
	{ PSEUDO_COPY("active") },
	{ 0 },
};

static const struct pseudo_entry cpus[] = {
	{ PSEUDO_COPY("isolated") }, { PSEUDO_COPY("kernel_max") }, { PSEUDO_COPY("offline") },
	{ PSEUDO_COPY("online") },   { PSEUDO_COPY("possible") },   { PSEUDO_COPY("present") },
	{ HOST_DIR("smt", smt) },    { HOST_DIRS("cpu", cpu) },     { 0 },
};

static const struct pseudo_entry numa_node[] = {
	{ PSEUDO_COPY("cpulist") },
	{ PSEUDO_COPY("cpumap") },
	{ PSEUDO_COPY("distance") },
	{ PSEUDO_COPY("meminfo") },
	{ 0 },
};

static const struct pseudo_entry numa_nodes[] = {
	{ PSEUDO_COPY("has_cpu") },
	{ PSEUDO_COPY("has_memory") },
	{ PSEUDO_COPY("has_normal_memory") },
	{ PSEUDO_COPY("online") },
	{ PSEUDO_COPY("possible") },
	{ HOST_DIRS("node", numa_node) },
	{ 0 },
};

static const struct pseudo_entry clocksource[] = {
	{ PSEUDO_COPY("available_clocksource") },
	{ PSEUDO_COPY("current_clocksource") },
	{ 0 },
};

static const struct pseudo_entry clocksources[] = {
	{ HOST_DIRS("clocksource", clocksource) },
	{ 0 },
};

static const struct pseudo_entry system_devices[] = {
	{ HOST_DIR("clocksource", clocksources) },
	{ HOST_DIR("cpu", cpus) },
	{ HOST_DIR("node", numa_nodes) },
	{ 0 },
};

static const struct pseudo_entry devices[] = {
	{ PSEUDO_DIR("system", system_devices) },
	{ 0 },
};

static const struct pseudo_entry transparent_hugepage[] = {
	{ PSEUDO_COPY("defrag") },
	{ PSEUDO_COPY("enabled") },
	{ PSEUDO_COPY("hpage_pmd_size") },
	{ PSEUDO_COPY("shmem_enabled") },
	{ 0 },
};

static const struct pseudo_entry hugepage_pool[] = {
	{ PSEUDO_COPY("free_hugepages") },
	{ PSEUDO_COPY("nr_hugepages") },
	{ 0 },
};

static const struct pseudo_entry hugepages[] = {
	{ HOST_DIR("hugepages-1048576kB", hugepage_pool) },
	{ HOST_DIR("hugepages-2048kB", hugepage_pool) },
	{ 0 },
};

static const struct pseudo_entry mm[] = {
	{ HOST_DIR("hugepages", hugepages) },
	{ HOST_DIR("transparent_hugepage", transparent_hugepage) },
	{ 0 },
};

static const struct pseudo_entry kernel[] = {
	{ PSEUDO_DIR("mm", mm) },
	{ 0 },
};

static const struct pseudo_entry loopback[] = {
	{ PSEUDO_TEXT("address", "00:00:00:00:00:00\n") },
	{ PSEUDO_TEXT("flags", "0x9\n") },
	{ PSEUDO_TEXT("ifindex", "1\n") },
	{ PSEUDO_TEXT("mtu", "65536\n") },
	{ PSEUDO_TEXT("operstate", "unknown\n") },
	{ PSEUDO_TEXT("type", "772\n") },
	{ 0 },
};

static const struct pseudo_entry interfaces[] = {
	{ PSEUDO_DIR("lo", loopback) },
	{ 0 },
};

static const struct pseudo_entry classes[] = {
	{ PSEUDO_DIR("net", interfaces) },
	{ 0 },
};

static const struct pseudo_entry file_systems[] = {
	{ PSEUDO_DIR("cgroup", NULL) },
	{ 0 },
};

static const struct pseudo_entry top[] = {
	{ PSEUDO_DIR("block", NULL) },
	{ PSEUDO_DIR("bus", NULL) },
	{ PSEUDO_DIR("class", classes) },
	{ PSEUDO_DIR("devices", devices) },
	{ PSEUDO_DIR("fs", file_systems) },
	{ PSEUDO_DIR("kernel", kernel) },
	{ 0 },
};

static int host_sys(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = check(open("/sys", O_PATH | O_DIRECTORY | O_CLOEXEC));
	return fd;
}

struct mount *sys_fs_new(void)
{
	static const struct pseudo_entry root = { PSEUDO_DIR("", top) };
	static struct pseudo_fs fs = {
		.mount = { .type = "sysfs",
			   .source = "sysfs",
			   .magic = SYSFS_MAGIC,
			   .read_only = true },
		.host_root = host_sys,
		.file_size = 4096,
	};

	return pseudo_fs_init(&fs, &root);
}
