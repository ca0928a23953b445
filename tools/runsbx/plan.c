#include "tools/runsbx/plan.h"

#include <limits.h>
#include <sys/sysinfo.h>

#include "tools/runsbx/cgroup.h"
#include "tools/runsbx/hidden.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/project.h"
#include "tools/runsbx/secrets.h"

#define MEBIBYTE (1u << 20)

/* The sentry does not share the caller's folder, so it needs an absolute path. */
static int choose_workdir(struct plan *plan, const struct options *options, struct buf *why)
{
	if (options->workdir)
		return path_make_absolute(options->workdir, "--workdir", &plan->workdir, why);
	plan->workdir = getcwd(NULL, 0);
	if (plan->workdir)
		return 0;
	/* Falling back to / would put every file in the view. */
	if (options->config.project_view)
		return explain(
			why, last_error(),
			"cannot find the current folder: %m; give --view project a --workdir");
	plan->workdir = xstrdup("/");
	return 0;
}

static int add_mounts(struct plan *plan, const struct options *options, struct buf *why)
{
	int err = 0;

	for (size_t i = 0; i < options->mounts.count && err == 0; i++)
		err = mounts_add_bind(&plan->mounts, &plan->rules, options->mounts.items[i], why);
	for (size_t i = 0; i < options->shares.count && err == 0; i++)
		err = mounts_add_share(&plan->mounts, &plan->rules, options->shares.items[i], why);
	return err;
}

static bool is_mounted(const struct mount_set *mounts, const char *path)
{
	for (size_t i = 0; i < mounts->count; i++) {
		if (path_is_within(path, mounts->items[i].destination))
			return true;
	}
	return false;
}

static int add_rootfs(struct plan *plan, const struct options *options, struct buf *why)
{
	const struct rootfs *rootfs = &plan->rootfs;
	int err = rootfs_prepare(&plan->rootfs, options, why);

	if (err < 0)
		return err;
	plan->config.rootfs = rootfs->spec;
	if (rootfs->spec.kind == ROOTFS_FOLDER)
		rules_add_path(&plan->rules, RULE_SHOW, rootfs->spec.path,
			       rules_reason(&plan->rules, "--rootfs", options->rootfs));
	for (size_t i = 0; i < rootfs->settings.env.count; i++)
		strlist_add(&plan->environment.entries, xstrdup(rootfs->settings.env.items[i]));
	if (rootfs->spec.kind != ROOTFS_HOST && !options->workdir &&
	    !is_mounted(&plan->mounts, plan->workdir)) {
		autofree char *callers = plan->workdir;

		plan->workdir = xstrdup(rootfs_workdir(rootfs, callers));
	}
	return 0;
}

static int add_rules(struct plan *plan, const struct options *options, struct buf *why)
{
	int err = 0;

	for (size_t i = 0; i < options->hidden.count && err == 0; i++)
		err = rules_hide(&plan->rules, options->hidden.items[i], why);
	for (size_t i = 0; i < options->shown.count && err == 0; i++)
		err = rules_show(&plan->rules, options->shown.items[i], why);
	if (err < 0 || !options->config.project_view)
		return err;

	autofree char *spelled = take_ptr(&plan->workdir);
	project_add_rules(&plan->rules, plan->environment.envp, spelled);
	/* As in ../other, the way there may lead through a folder that is out of view. */
	plan->workdir = path_resolve(spelled);
	return 0;
}

static int check_length(const char *path, struct buf *why)
{
	if (strlen(path) < PATH_MAX)
		return 0;
	return explain(why, -ENAMETOOLONG, "the path %.60s... is too long; name a folder above it",
		       path);
}

/* What the sentry would refuse without being able to say why. */
static int check_sizes(const struct plan *plan, struct buf *why)
{
	int err = 0;

	if (plan->rules.count > CONTROL_MAX_RULES)
		return explain(why, -E2BIG,
			       "the flags make more than %d rules; cover several files with one "
			       "folder or wildcard",
			       CONTROL_MAX_RULES);
	for (size_t i = 0; i < plan->rules.count && err == 0; i++)
		err = check_length(plan->rules.items[i].pattern, why);
	for (size_t i = 0; i < plan->mounts.count && err == 0; i++)
		err = check_length(plan->mounts.items[i].destination, why);
	return err;
}

static uint64_t available_memory(void)
{
	struct sysinfo host = { 0 };
	char membership[CGROUP_MEMBERSHIP_SIZE];

	if (sysinfo(&host) < 0)
		fatal("cannot learn the size of the host's memory: %m; allow sysinfo()");
	cgroup_read_membership(membership);

	const uint64_t ceiling = cgroup_memory_ceiling(CGROUP_ROOT, membership);
	return MIN((uint64_t)host.totalram * host.mem_unit, ceiling);
}

/* Never 0, which would be no limit. */
static uint64_t percent_of(uint64_t bytes, unsigned int percent)
{
	return MAX(ALIGN_DOWN(bytes / 100 * percent, MEBIBYTE), MEBIBYTE);
}

uint64_t plan_disk_limit(const struct limits *given)
{
	return given->disk_bytes ? given->disk_bytes
				 : percent_of(available_memory(), DEFAULT_DISK_PERCENT);
}

uint64_t plan_memory_limit(const struct limits *given)
{
	return given->memory_bytes ? given->memory_bytes
				   : percent_of(available_memory(), DEFAULT_MEMORY_PERCENT);
}

static void complete_limits(struct limits *limits, const struct mount_set *mounts)
{
	/* The cap binds every file that a guest writes, and those of a share are not the disk's. */
	limits->cap_file_size = limits->disk_bytes && !mounts_any_writable(mounts);
	if (!limits->pids)
		limits->pids = DEFAULT_PIDS;
	if (limits->memory_bytes && limits->disk_bytes)
		return;

	const uint64_t available = available_memory();
	if (!limits->memory_bytes)
		limits->memory_bytes = percent_of(available, DEFAULT_MEMORY_PERCENT);
	if (!limits->disk_bytes)
		limits->disk_bytes = percent_of(available, DEFAULT_DISK_PERCENT);
}

int plan_build(struct plan *plan, const struct options *options, struct buf *why)
{
	plan->config = options->config;

	int err = choose_workdir(plan, options, why);
	if (err == 0)
		err = add_mounts(plan, options, why);
	if (err == 0)
		err = add_rootfs(plan, options, why);
	if (err == 0)
		err = secrets_plan(plan, options, why);
	if (err == 0)
		err = environment_build(&plan->environment, options, environ, why);
	return err < 0 ? err : add_rules(plan, options, why);
}

int plan_add_defaults(struct plan *plan, struct buf *why)
{
	hidden_add_defaults(&plan->rules, plan->config.rootfs.kind != ROOTFS_UNPACKED);
	plan->config.rules = plan->rules.items;
	plan->config.rule_count = (uint32_t)plan->rules.count;
	plan->config.mounts = plan->mounts.items;
	plan->config.mount_count = (uint32_t)plan->mounts.count;
	complete_limits(&plan->config.limits, &plan->mounts);
	return check_sizes(plan, why);
}

void plan_free(struct plan *plan)
{
	rootfs_free(&plan->rootfs);
	environment_free(&plan->environment);
	free(take_ptr(&plan->workdir));
	rules_free(&plan->rules);
	mounts_free(&plan->mounts);
}

int plan_send(const struct plan *plan, int socket)
{
	autobuf struct buf payload = { 0 };

	control_encode_config(&payload, &plan->config);
	return control_send(socket, CONTROL_CONFIGURE, &payload, NULL, 0);
}
