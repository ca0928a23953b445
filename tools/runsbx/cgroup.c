#include "tools/runsbx/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define CHILD_PREFIX "runsbx-"
#define CPU_PERIOD_US 100000
/* The sentry counts guests itself. Its own threads share the cgroup, and must not be starved. */
#define SENTRY_THREADS 64
/* The most that pids.max takes. */
#define MOST_PIDS (4u << 20)

static ssize_t read_setting(const char *folder, const char *name, char *out, size_t size)
{
	autofree char *path = path_join(folder, name);

	return read_small_file(AT_FDCWD, path, out, size);
}

static bool has_word(const char *list, const char *word)
{
	autofree char *copy = xstrdup(list);

	for (char *rest = copy; rest;) {
		if (streq(strsep(&rest, " ,\n"), word))
			return true;
	}
	return false;
}

void cgroup_read_membership(char membership[CGROUP_MEMBERSHIP_SIZE])
{
	if (read_small_file(AT_FDCWD, "/proc/self/cgroup", membership, CGROUP_MEMBERSHIP_SIZE) < 0)
		membership[0] = '\0';
}

/* The caller's folder in the hierarchy of a version 1 controller, or with "" in version 2's. */
static char *find_own(const char *root, const char *membership, const char *controller)
{
	autofree char *copy = xstrdup(membership);

	for (char *rest = copy; rest;) {
		char *colon = strchr(strsep(&rest, "\n"), ':');
		char *path = colon ? colon + 1 : NULL;
		const char *controllers = strsep(&path, ":");

		/* A path that climbs is outside the caller's cgroup namespace. */
		if (path && path[0] == '/' && !skip_prefix(path, "/..") &&
		    has_word(controllers, controller))
			return xasprintf("%s%s%s%s", root, controller[0] ? "/" : "", controller,
					 path[1] ? path : "");
	}
	return NULL;
}

uint64_t cgroup_memory_ceiling(const char *root, const char *membership)
{
	autofree char *folder = find_own(root, membership, "memory");
	const char *name = folder ? "memory.limit_in_bytes" : "memory.max";
	const size_t top = strlen(root) + (folder ? strlen("/memory") : 0);
	uint64_t ceiling = UINT64_MAX;
	char text[32];

	if (!folder)
		folder = find_own(root, membership, "");
	/* A container may have its own cgroup mounted at the top, and none of the path below. */
	for (; folder && strlen(folder) >= top; *strrchr(folder, '/') = '\0') {
		if (read_setting(folder, name, text, sizeof(text)) <= 0)
			continue;

		const uint64_t limit = strtoull(text, NULL, 10);
		if (limit > 0)
			ceiling = MIN(ceiling, limit);
	}
	return ceiling;
}

int cgroup_check_parent(const char *parent, const struct limits *limits, struct buf *why)
{
	const char *const needed[] = { "memory", "pids", limits->cpus ? "cpu" : NULL };
	char offered[256];
	int err = (int)read_setting(parent, "cgroup.subtree_control", offered, sizeof(offered));

	if (err < 0)
		return explain(why, err,
			       "%s is not a cgroup v2 (%s); give --cgroup a delegated one", parent,
			       strerror(-err));
	for (size_t i = 0; i < ARRAY_SIZE(needed) && needed[i]; i++) {
		if (!has_word(offered, needed[i]))
			return explain(
				why, -ENOTSUP,
				"the cgroup %s does not offer the %s controller; write +%s to "
				"its cgroup.subtree_control",
				parent, needed[i], needed[i]);
	}
	if (faccessat(AT_FDCWD, parent, W_OK, AT_EACCESS) < 0)
		return explain(why, last_error(),
			       "cannot write to the cgroup %s: %m; have it delegated to you",
			       parent);
	return 0;
}

char *cgroup_find_delegated(const char *root, const char *membership)
{
	autofree char *own = find_own(root, membership, "");
	autobuf struct buf ignored = { 0 };

	if (!own || cgroup_check_parent(own, &(struct limits){ 0 }, &ignored) < 0)
		return NULL;
	return take_ptr(&own);
}

static bool is_stale(const char *name)
{
	const char *owner = skip_prefix(name, CHILD_PREFIX);
	char *end;

	if (!owner)
		return false;

	const long pid = strtol(owner, &end, 10);
	return pid > 0 && pid <= MOST_PIDS && *end == '-' && kill((pid_t)pid, 0) < 0 &&
	       errno == ESRCH;
}

/* The kernel refuses to remove one that is in use, as by a run in another PID namespace. */
static void remove_stale(const char *parent)
{
	DIR *folder = opendir(parent);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (is_stale(entry->d_name))
			(void)unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
	}
	closedir(folder);
}

int cgroup_create(struct cgroup *cgroup, const char *parent, struct buf *why)
{
	autofree char *path = xasprintf("%s/" CHILD_PREFIX "%d-XXXXXX", parent, getpid());

	remove_stale(parent);
	if (!mkdtemp(path))
		return explain(why, last_error(),
			       "cannot make a cgroup in %s: %m; give --cgroup a delegated one",
			       parent);
	cgroup->path = take_ptr(&path);
	return 0;
}

static int write_setting(const struct cgroup *cgroup, const char *name, uint64_t value,
			 const char *suffix)
{
	autofree char *path = path_join(cgroup->path, name);
	autofree char *text = xasprintf("%llu%s", (unsigned long long)value, suffix);
	autoclose int fd = check(open(path, O_WRONLY | O_CLOEXEC));

	return fd < 0 ? fd : write_all(fd, text, strlen(text));
}

int cgroup_confine(struct cgroup *cgroup, const struct limits *limits, pid_t sentry,
		   struct buf *why)
{
	autofree char *period = xasprintf(" %d", CPU_PERIOD_US);
	autofree char *events = path_join(cgroup->path, "pids.events");
	const struct {
		const char *name;
		uint64_t value;
		const char *suffix;
		bool unwanted, optional;
	} settings[] = {
		{ "memory.max", limits->memory_bytes, .suffix = "" },
		/* A kernel that does not count swap lacks this file. */
		{ "memory.swap.max", 0, "", .optional = true },
		{ "memory.oom.group", 1, .suffix = "" },
		{ "pids.max", MIN(limits->pids + SENTRY_THREADS, MOST_PIDS), .suffix = "" },
		{ "cpu.max", (uint64_t)limits->cpus * CPU_PERIOD_US, period,
		  .unwanted = !limits->cpus },
		{ "cgroup.procs", (uint64_t)sentry, .suffix = "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (settings[i].unwanted)
			continue;

		int err = write_setting(cgroup, settings[i].name, settings[i].value,
					settings[i].suffix);
		if (err < 0 && !(err == -ENOENT && settings[i].optional))
			return explain(
				why, err,
				"cannot write %s/%s: %s; start runsbx inside the subtree that "
				"was delegated, or leave out --cgroup",
				cgroup->path, settings[i].name, strerror(-err));
	}
	cgroup->pids_events = open(events, O_RDONLY | O_CLOEXEC);
	return 0;
}

/* Whether the line "KEY COUNT" of an events file counts anything. */
static bool has_happened(const char *events, const char *key)
{
	autofree char *copy = xstrdup(events);

	for (char *rest = copy; rest;) {
		char *count = strsep(&rest, "\n");

		if (streq(strsep(&count, " "), key))
			return count && !streq(count, "0");
	}
	return false;
}

enum limit_kind cgroup_limit_reached(const struct cgroup *cgroup)
{
	char memory[512], pids[128] = "";

	if (!cgroup->path)
		return LIMIT_NONE;

	/* Only a read through the polled descriptor clears its POLLPRI. */
	const bool has_pids = pread(cgroup->pids_events, pids, sizeof(pids) - 1, 0) > 0;
	/* "oom_kill" alone counts the victims of the host's own shortage too. */
	if (read_setting(cgroup->path, "memory.events", memory, sizeof(memory)) > 0 &&
	    has_happened(memory, "oom") && has_happened(memory, "oom_kill"))
		return LIMIT_MEMORY;
	return has_pids && has_happened(pids, "max") ? LIMIT_PIDS : LIMIT_NONE;
}

void cgroup_remove(struct cgroup *cgroup)
{
	close_fd(&cgroup->pids_events);
	/* Should it still be busy, the next run removes it. */
	if (cgroup->path)
		(void)rmdir(cgroup->path);
	free(take_ptr(&cgroup->path));
}
