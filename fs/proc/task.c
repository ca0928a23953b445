/* The folders of processes and threads. */
#include "fs/proc/task.h"

#define IDENTITY_MAP "         0          0 4294967295\n"

void proc_task_set_owner(const struct pseudo_request *request, struct attr *attr)
{
	const struct proc_task *task = &request->task;
	/*
	 * Root owns the files of a process that is not dumpable. Folders that all may list still
	 * tell ps whose it is, and a process can always list its own descriptors.
	 */
	bool listable = S_ISDIR(attr->mode) &&
			((attr->mode & S_IROTH) || request->node->finder == task->pid);
	bool owned = listable || (task->dumpable && task->actor);

	attr->uid = owned ? task->cred->uid.effective : 0;
	attr->gid = owned ? task->cred->gid.effective : 0;
}

static void append_guest_ids(const struct buf *host_ids, struct buf *numbers)
{
	for (struct reader reader = reader_of(host_ids->data, host_ids->length); reader.left;)
		buf_put_u32(numbers, (uint32_t)proc_source->to_guest((pid_t)reader_u32(&reader)));
}

static int list_processes(const struct pseudo_request *dir, const char *prefix, struct buf *numbers)
{
	autobuf struct buf pids = { 0 };

	proc_source->list_processes(&pids);
	append_guest_ids(&pids, numbers);
	return 0;
}

static int list_threads(const struct pseudo_request *dir, const char *prefix, struct buf *numbers)
{
	autobuf struct buf tids = { 0 };

	proc_source->list_threads(dir->task.pid, &tids);
	append_guest_ids(&tids, numbers);
	return 0;
}

/* As on Linux, /proc itself finds every thread, though it lists only processes. */
static int find_task(const struct pseudo_request *dir, int number)
{
	struct proc_task task;

	if (proc_source->describe(proc_source->to_host(number), &task) < 0)
		return -ENOENT;
	return !dir->node->tid || task.pid == dir->task.pid ? task.tid : -ENOENT;
}

const struct pseudo_series proc_process_series = { .list = list_processes, .find = find_task };
static const struct pseudo_series thread_series = { .list = list_threads, .find = find_task };

/* Programs count their threads by the links of this folder. */
static void count_threads(const struct pseudo_request *request, struct attr *attr)
{
	autobuf struct buf tids = { 0 };

	proc_source->list_threads(request->task.pid, &tids);
	attr->nlink = 2 + (uint32_t)(tids.length / sizeof(uint32_t));
}

static int lead_to(struct node *target, struct node **out)
{
	if (!target)
		return -ENOENT;
	*out = node_get(target);
	return 0;
}

static int follow_exe(const struct pseudo_request *request, struct node **out)
{
	return lead_to(request->task.exe, out);
}

static int follow_cwd(const struct pseudo_request *request, struct node **out)
{
	return lead_to(request->task.actor ? request->task.actor->fs->cwd : NULL, out);
}

static int follow_root(const struct pseudo_request *request, struct node **out)
{
	return lead_to(request->task.actor ? request->task.actor->fs->root : NULL, out);
}

/* The host's bits for referenced pages stay as they are, which only makes them conservative. */
static void store_clear_refs(const struct pseudo_request *request, const char *value)
{
}

#define PRIVATE .flags = PSEUDO_PRIVATE
#define PRIVATE_IF_HOST .flags = (PSEUDO_PRIVATE | PSEUDO_IF_HOST)
#define SETTING(name) PSEUDO_FILE(#name, 0644), .show = proc_show_##name, .store = proc_store_##name

static const struct pseudo_entry common_entries[] = {
	{ PSEUDO_FILE("auxv", 0400), PRIVATE, .show = proc_show_auxv },
	{ PSEUDO_TEXT("cgroup", "0::/\n") },
	{ PSEUDO_FILE("clear_refs", 0200), .store = store_clear_refs },
	{ PSEUDO_SHOW("cmdline", proc_show_cmdline) },
	{ SETTING(comm) },
	{ PSEUDO_TEXT("cpuset", "/\n") },
	{ PSEUDO_LINK("cwd"), PRIVATE, .follow = follow_cwd },
	{ PSEUDO_FILE("environ", 0400), PRIVATE, .show = proc_show_environ },
	{ PSEUDO_LINK("exe"), PRIVATE, .follow = follow_exe },
	{ .name = "fd", .mode = S_IFDIR | 0500, .children = proc_fd_entries },
	{ PSEUDO_DIR("fdinfo", proc_fdinfo_entries), PRIVATE },
	{ PSEUDO_TEXT("gid_map", IDENTITY_MAP) },
	{ PSEUDO_FILE("io", 0400), PRIVATE_IF_HOST, .open = pseudo_open_host },
	{ PSEUDO_SHOW("limits", proc_show_limits) },
	{ SETTING(loginuid) },
	{ PSEUDO_SHOW("maps", proc_show_maps), PRIVATE },
	/* Never writable: a write would ignore the protection of the stub. */
	{ PSEUDO_FILE("mem", 0400), PRIVATE, .open = pseudo_open_host },
	{ PSEUDO_SHOW("mountinfo", proc_show_mountinfo) },
	{ PSEUDO_SHOW("mounts", proc_show_mounts) },
	{ PSEUDO_DIR("net", proc_net_entries) },
	{ PSEUDO_LIVE("oom_score") },
	{ SETTING(oom_score_adj) },
	{ PSEUDO_FILE("personality", 0400), PRIVATE, .show = pseudo_read_host },
	{ PSEUDO_LINK("root"), PRIVATE, .follow = follow_root },
	{ PSEUDO_LIVE("schedstat"), .flags = PSEUDO_IF_HOST },
	{ PSEUDO_TEXT("sessionid", "4294967295") },
	{ PSEUDO_TEXT("setgroups", "allow\n") },
	{ PSEUDO_SHOW("smaps", proc_show_maps), PRIVATE_IF_HOST },
	{ PSEUDO_LIVE("smaps_rollup"), PRIVATE_IF_HOST },
	{ PSEUDO_SHOW("stat", proc_show_stat), .open = proc_open_stat },
	{ PSEUDO_LIVE("statm") },
	{ PSEUDO_SHOW("status", proc_show_status) },
	{ PSEUDO_TEXT("uid_map", IDENTITY_MAP) },
	{ PSEUDO_COPY("wchan") },
	{ 0 },
};

static const struct pseudo_entry thread_entries[] = {
	{ PSEUDO_SHOW("children", proc_show_children), .flags = PSEUDO_IF_HOST },
	{ .children = common_entries },
};

static const struct pseudo_entry threads[] = {
	{ PSEUDO_DIR("", thread_entries), .flags = PSEUDO_TASK, .series = &thread_series },
	{ 0 },
};

const struct pseudo_entry proc_process_entries[] = {
	{ PSEUDO_DIR("task", threads), .refresh = count_threads },
	{ SETTING(coredump_filter) },
	{ .children = common_entries },
};
