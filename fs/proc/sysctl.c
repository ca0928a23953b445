/*
 * /proc/sys, all read-only. A setting of the host's is copied where it binds guests too. What the
 * sentry emulates has a value of its own.
 */
#include "fs/inotify.h"
#include "fs/proc/task.h"
#include "fs/pty.h"
#include "platform/alias.h"

#include <sys/random.h>

#define QUOTE(value) #value
#define NUMBER(macro) QUOTE(macro) "\n"

#define UUID_SIZE 16

static int new_uuid(unsigned char uuid[UUID_SIZE])
{
	if (getrandom(uuid, UUID_SIZE, 0) != UUID_SIZE)
		return -EIO;
	/* Version 4, variant 1. */
	uuid[6] = (uuid[6] & 0x0f) | 0x40;
	uuid[8] = (uuid[8] & 0x3f) | 0x80;
	return 0;
}

static int append_uuid(const unsigned char uuid[UUID_SIZE], struct buf *out)
{
	for (int i = 0; i < UUID_SIZE; i++)
		buf_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
	buf_printf(out, "\n");
	return 0;
}

static int show_uuid(const struct pseudo_request *request, struct buf *out)
{
	unsigned char uuid[UUID_SIZE];
	int err = new_uuid(uuid);

	return err < 0 ? err : append_uuid(uuid, out);
}

static int show_pid_max(const struct pseudo_request *request, struct buf *out)
{
	if (alias_count() == 0)
		return pseudo_read_host(request, out);
	buf_printf(out, "%d\n", GUEST_PID_LIMIT);
	return 0;
}

/* Each sandbox is a boot of its own. */
static int show_boot_id(const struct pseudo_request *request, struct buf *out)
{
	static unsigned char boot_id[UUID_SIZE];
	static bool chosen;
	int err = chosen ? 0 : new_uuid(boot_id);

	if (err < 0)
		return err;
	chosen = true;
	return append_uuid(boot_id, out);
}

static int show_pty_count(const struct pseudo_request *request, struct buf *out)
{
	buf_printf(out, "%zu\n", pty_count());
	return 0;
}

static const struct pseudo_entry random_entries[] = {
	{ PSEUDO_SHOW("boot_id", show_boot_id) },
	{ PSEUDO_COPY("entropy_avail") },
	{ PSEUDO_COPY("poolsize") },
	{ PSEUDO_SHOW("uuid", show_uuid) },
	{ 0 },
};

static const struct pseudo_entry pty_entries[] = {
	{ PSEUDO_TEXT("max", NUMBER(PTY_MAX)) },
	{ PSEUDO_SHOW("nr", show_pty_count) },
	{ 0 },
};

static const struct pseudo_entry kernel_entries[] = {
	{ PSEUDO_COPY("arch") },
	{ PSEUDO_TEXT("cap_last_cap", NUMBER(CRED_LAST_CAP)) },
	{ PSEUDO_TEXT("core_pattern", "core\n") },
	{ PSEUDO_TEXT("core_uses_pid", "0\n") },
	{ PSEUDO_COPY("domainname") },
	{ PSEUDO_COPY("hostname") },
	{ PSEUDO_TEXT("ngroups_max", NUMBER(NGROUPS_MAX)) },
	{ PSEUDO_COPY("numa_balancing") },
	{ PSEUDO_COPY("osrelease") },
	{ PSEUDO_COPY("ostype") },
	{ PSEUDO_TEXT("overflowgid", "65534\n") },
	{ PSEUDO_TEXT("overflowuid", "65534\n") },
	{ PSEUDO_SHOW("pid_max", show_pid_max), .flags = PSEUDO_IF_HOST },
	{ PSEUDO_DIR("pty", pty_entries) },
	{ PSEUDO_DIR("random", random_entries) },
	{ PSEUDO_COPY("randomize_va_space") },
	{ PSEUDO_COPY("threads-max") },
	{ PSEUDO_COPY("version") },
	{ 0 },
};

static const struct pseudo_entry vm_entries[] = {
	{ PSEUDO_COPY("max_map_count") },
	{ PSEUDO_COPY("min_free_kbytes") },
	{ PSEUDO_COPY("mmap_min_addr") },
	{ PSEUDO_COPY("nr_hugepages") },
	{ PSEUDO_COPY("overcommit_kbytes") },
	{ PSEUDO_COPY("overcommit_memory") },
	{ PSEUDO_COPY("overcommit_ratio") },
	{ PSEUDO_COPY("swappiness") },
	{ 0 },
};

static const struct pseudo_entry epoll_entries[] = {
	{ PSEUDO_COPY("max_user_watches") },
	{ 0 },
};

static const struct pseudo_entry inotify_entries[] = {
	{ PSEUDO_TEXT("max_queued_events", NUMBER(INOTIFY_MAX_QUEUED)) },
	{ PSEUDO_TEXT("max_user_instances", NUMBER(INOTIFY_MAX_INSTANCES)) },
	{ PSEUDO_TEXT("max_user_watches", NUMBER(INOTIFY_MAX_WATCHES)) },
	{ 0 },
};

static const struct pseudo_entry fs_entries[] = {
	{ PSEUDO_DIR("epoll", epoll_entries) },
	{ PSEUDO_COPY("file-max") },
	{ PSEUDO_COPY("file-nr") },
	{ PSEUDO_DIR("inotify", inotify_entries) },
	{ PSEUDO_COPY("nr_open") },
	{ PSEUDO_TEXT("overflowgid", "65534\n") },
	{ PSEUDO_TEXT("overflowuid", "65534\n") },
	{ PSEUDO_COPY("pipe-max-size") },
	{ PSEUDO_TEXT("suid_dumpable", "0\n") },
	{ 0 },
};

static const struct pseudo_entry net_core_entries[] = {
	{ PSEUDO_COPY("rmem_default") },
	{ PSEUDO_COPY("rmem_max") },
	{ PSEUDO_TEXT("somaxconn", "4096\n") },
	{ PSEUDO_COPY("wmem_default") },
	{ PSEUDO_COPY("wmem_max") },
	{ 0 },
};

static const struct pseudo_entry ipv4_entries[] = {
	{ PSEUDO_TEXT("ip_forward", "0\n") },
	{ PSEUDO_TEXT("ip_local_port_range", "32768\t60999\n") },
	{ PSEUDO_TEXT("tcp_fastopen", "0\n") },
	{ PSEUDO_TEXT("tcp_keepalive_intvl", "75\n") },
	{ PSEUDO_TEXT("tcp_keepalive_probes", "9\n") },
	{ PSEUDO_TEXT("tcp_keepalive_time", "7200\n") },
	{ 0 },
};

static const struct pseudo_entry ipv6_interface_entries[] = {
	{ PSEUDO_TEXT("disable_ipv6", "0\n") },
	{ 0 },
};

static const struct pseudo_entry ipv6_conf_entries[] = {
	{ PSEUDO_DIR("all", ipv6_interface_entries) },
	{ PSEUDO_DIR("default", ipv6_interface_entries) },
	{ PSEUDO_DIR("lo", ipv6_interface_entries) },
	{ 0 },
};

static const struct pseudo_entry ipv6_entries[] = {
	{ PSEUDO_TEXT("bindv6only", "0\n") },
	{ PSEUDO_DIR("conf", ipv6_conf_entries) },
	{ 0 },
};

static const struct pseudo_entry net_entries[] = {
	{ PSEUDO_DIR("core", net_core_entries) },
	{ PSEUDO_DIR("ipv4", ipv4_entries) },
	{ PSEUDO_DIR("ipv6", ipv6_entries) },
	{ 0 },
};

const struct pseudo_entry proc_sysctl_entries[] = {
	{ PSEUDO_DIR("fs", fs_entries) },
	{ PSEUDO_DIR("kernel", kernel_entries) },
	{ PSEUDO_DIR("net", net_entries) },
	{ PSEUDO_DIR("vm", vm_entries) },
	{ 0 },
};
