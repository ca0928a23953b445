/* From flags to what the sentry is sent, in a scratch folder that is also the home. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "tools/runsbx/cgroup.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/plan.h"
#include "tools/runsbx/probes.h"

static struct options options;
static struct plan plan;
static struct buf why;
static char *scratch;

static void put(const char *folder, const char *name, const char *text)
{
	autofree char *path = path_join(folder, name);
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	cr_assert(fd >= 0 && write_all(fd, text, strlen(text)) == 0, "cannot write %s", path);
}

static void enter_scratch(void)
{
	const char *temporary = getenv("TMPDIR");
	autofree char *name = path_join(temporary ? temporary : "/tmp", "runsbx-unit.XXXXXX");

	cr_assert(mkdtemp(name) && chdir(name) == 0);
	scratch = getcwd(NULL, 0);
	cr_assert(scratch && clearenv() == 0 && setenv("HOME", scratch, 1) == 0);
	cr_assert(mkdir("real", 0700) == 0 && mkdir("real/sub", 0700) == 0);
	cr_assert(symlink("real/sub", "link") == 0);
}

static void reset(void)
{
	options_free(&options);
	plan_free(&plan);
	buf_free(&why);
	options = (struct options){ 0 };
	plan = (struct plan){ 0 };
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

static void leave_scratch(void)
{
	reset();
	nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(scratch);
}

TestSuite(plan, .init = enter_scratch, .fini = leave_scratch);
TestSuite(cgroup, .init = enter_scratch, .fini = leave_scratch);

static int build(const char *const *words)
{
	reset();

	int err = options_parse(&options, (char *const *)words, &why);
	if (err == 0)
		err = plan_build(&plan, &options, &why);
	return err < 0 ? err : plan_add_defaults(&plan, &why);
}

#define BUILD(...) build((const char *[]){ __VA_ARGS__, NULL })
#define ACCEPT(...) cr_assert_eq(BUILD(__VA_ARGS__), 0, "%s", why.data)

static void expect_refusal(int err, const char *part)
{
	cr_assert_lt(err, 0, "accepted, where the message should hold \"%s\"", part);
	cr_expect_not_null(strstr(why.data, part), "\"%s\" lacks \"%s\"", why.data, part);
}

/* A relative pattern is below the scratch folder. */
static bool has_rule(enum rule_kind kind, const char *pattern)
{
	autofree char *whole = pattern[0] == '/' ? xstrdup(pattern) : path_join(scratch, pattern);

	for (size_t i = 0; i < plan.config.rule_count; i++) {
		if (plan.config.rules[i].kind == kind && streq(plan.config.rules[i].pattern, whole))
			return true;
	}
	return false;
}

Test(plan, globs_are_anchored_and_normalised)
{
	ACCEPT("--hide=*.pem", "--hide=keys//", "--hide=~/a//./b/", "--hide=x/../y/*//z/");
	cr_expect(has_rule(RULE_HIDE, "/**/*.pem") && has_rule(RULE_HIDE, "/**/keys"));
	cr_expect(has_rule(RULE_HIDE, "a/b") && has_rule(RULE_HIDE, "y/*/z"));
	expect_refusal(BUILD("--hide=*/../x"), "after a wildcard");
	expect_refusal(BUILD("--hide=/"), "every file");
	cr_assert(unsetenv("HOME") == 0);
	expect_refusal(BUILD("--hide=~/x"), "HOME");
}

Test(plan, symlinks_are_followed_as_the_kernel_would)
{
	cr_assert(symlink("loop", "loop") == 0);
	ACCEPT("--hide=link/*.pem", "--show=link/../missing", "--show=loop");
	cr_expect(has_rule(RULE_HIDE, "link/*.pem") && has_rule(RULE_HIDE, "real/sub/*.pem"));
	cr_expect(has_rule(RULE_SHOW, "real/missing") && !has_rule(RULE_SHOW, "missing"));
}

Test(plan, wildcards_in_the_current_folders_name_are_literal)
{
	cr_assert(mkdir("[id]", 0700) == 0 && chdir("[id]") == 0);
	ACCEPT("--hide=./*.pem", "--hide=./key");
	cr_expect(has_rule(RULE_HIDE, "\\[id]/*.pem") && !plan.config.rules[0].literal);
	cr_expect(has_rule(RULE_HIDE, "[id]/key") && plan.config.rules[1].literal);
}

Test(plan, defaults_cover_every_home_and_the_system)
{
	ACCEPT("-q");
	cr_expect(has_rule(RULE_HIDE_DEFAULT, ".ssh") && has_rule(RULE_HIDE_DEFAULT, "/root/.ssh"));
	cr_expect(has_rule(RULE_HIDE_DEFAULT, "/etc/shadow-"));
	cr_expect(has_rule(RULE_HIDE_DEFAULT, "/run/secrets"));
}

Test(plan, a_crowded_home_is_still_checked_for_symlinks)
{
	for (int i = 0; i < 200; i++) {
		autofree char *name = xasprintf("%0200d", i);

		put(".", name, "");
	}
	cr_assert(symlink("real/ssh", ".ssh") == 0 && symlink("real/aws", ".aws") == 0);
	ACCEPT("-q");
	cr_expect(has_rule(RULE_HIDE_DEFAULT, "real/ssh") &&
		  has_rule(RULE_HIDE_DEFAULT, "real/aws"));
}

Test(plan, mounts_take_dockers_spellings)
{
	autofree char *quoted = path_join(scratch, "a,\"b");

	put(".", "a,\"b", "");
	ACCEPT("--mount=type=bind,source=link,destination=/c/,readonly",
	       "--mount=Target=/b,src=real,ro=false", "--mount=\"src=a,\"\"b\",dst=/x/../a,ro");
	cr_assert_eq(plan.config.mount_count, 3);

	const struct mount_spec *mounts = plan.config.mounts;
	cr_expect(streq(mounts[0].source, quoted) && streq(mounts[0].destination, "/a"));
	cr_expect(mounts[0].read_only && !mounts[1].read_only && mounts[2].read_only);
	cr_expect_str_eq(mounts[2].source + strlen(scratch), "/real/sub");
	cr_expect(has_rule(RULE_SHOW, "link") && has_rule(RULE_SHOW, "real/sub"));
}

Test(plan, bad_mounts_are_refused)
{
	expect_refusal(BUILD("--mount=type=tmpfs,dst=/a"), "no type 'tmpfs'");
	expect_refusal(BUILD("--mount=src=real"), "lacks a destination");
	expect_refusal(BUILD("--mount=src=,dst=/a"), "lacks a source");
	expect_refusal(BUILD("--mount=src=real,dst=/a,raedonly"), "no field 'raedonly'");
	expect_refusal(BUILD("--mount=src=real,dst=/a,ro=maybe"), "true or false");
	expect_refusal(BUILD("--mount=\"src=real,dst=/a"), "stray quote");
	expect_refusal(BUILD("--mount=\"src=real\"x,dst=/a"), "stray quote");
	expect_refusal(BUILD("--mount=src=real,dst=/a/.."), "cannot replace /");
	expect_refusal(BUILD("--mount=src=real,dst=/a", "--mount=src=link,dst=/a"), "two mounts");
}

Test(plan, limits_are_finite_by_default)
{
	const struct limits *limits = &plan.config.limits;
	struct sysinfo host;

	ACCEPT("-q");
	cr_assert(sysinfo(&host) == 0);
	cr_expect(limits->disk_bytes > 0 && limits->disk_bytes < limits->memory_bytes);
	cr_expect_lt(limits->memory_bytes, host.totalram * host.mem_unit);
	cr_expect(limits->pids == 8192 && !limits->cap_file_size);
	expect_refusal(BUILD("--memory=0"), "above zero");
	expect_refusal(BUILD("--cpus=1.5"), "whole number");
	ACCEPT("--cpu-time=0.0001");
	cr_expect_eq(limits->cpu_time_ms, 1);
}

Test(plan, file_size_is_capped_only_without_a_writable_share)
{
	ACCEPT("--disk=1M", "--mount=src=real,dst=/a,ro");
	cr_expect(plan.config.limits.cap_file_size);
	ACCEPT("--disk=1M", "--share=real");
	cr_expect(!plan.config.limits.cap_file_size);
}

Test(probes, releases_compare_by_number)
{
	cr_expect(release_is_at_least("6.18.0-rc1", 6, 6) && release_is_at_least("7.0", 6, 18));
	cr_expect(!release_is_at_least("5.4.200", 5, 14) && !release_is_at_least("", 5, 14));
}

/* From here on, plain files stand in for the kernel's. */

Test(cgroup, ceiling_is_the_lowest_limit_above_the_caller)
{
	put("real/sub", "memory.max", "max\n");
	put("real", "memory.max", "2000\n");
	put(".", "memory.max", "3000\n");
	cr_expect_eq(cgroup_memory_ceiling(scratch, "0::/real/sub\n"), 2000);
	cr_expect_eq(cgroup_memory_ceiling(scratch, "0::/not/mounted\n"), 3000);
	cr_expect_eq(cgroup_memory_ceiling(scratch, ""), UINT64_MAX);
	cr_assert(mkdir("memory", 0700) == 0);
	put("memory", "memory.limit_in_bytes", "1000\n");
	cr_expect_eq(cgroup_memory_ceiling(scratch, "5:pids:/\n4:memory:/job\n0::/\n"), 1000);
}

Test(cgroup, only_the_callers_own_is_found)
{
	put("real", "cgroup.subtree_control", "cpuset memory pids\n");
	put("real/sub", "cgroup.subtree_control", "pids\n");
	cr_expect_null(cgroup_find_delegated(scratch, "0::/real/sub\n"));

	autofree char *own = cgroup_find_delegated(scratch, "1:cpu:/\n0::/real\n");
	cr_assert(own && streq(own + strlen(scratch), "/real"));
	expect_refusal(cgroup_check_parent(own, &(struct limits){ .cpus = 1 }, &why), "+cpu");
}

static void expect_setting(const struct cgroup *cgroup, const char *name, const char *value)
{
	autofree char *path = path_join(cgroup->path, name);
	char text[64];

	cr_assert_geq(read_small_file(AT_FDCWD, path, text, sizeof(text)), 0);
	cr_expect_str_eq(text, value);
}

Test(cgroup, is_given_the_limits_and_names_the_one_reached)
{
	static const char *const files[] = { "memory.max", "memory.oom.group", "pids.max",
					     "cpu.max",    "cgroup.procs",     "pids.events" };
	const struct limits limits = { .memory_bytes = 4096, .pids = 10, .cpus = 2 };
	struct cgroup cgroup = CGROUP_NONE;

	cr_assert_eq(cgroup_create(&cgroup, "real", &why), 0);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		put(cgroup.path, files[i], "");
	cr_assert_eq(cgroup_confine(&cgroup, &limits, 4242, &why), 0, "%s", why.data);
	expect_setting(&cgroup, "memory.max", "4096");
	expect_setting(&cgroup, "memory.oom.group", "1");
	expect_setting(&cgroup, "pids.max", "74");
	expect_setting(&cgroup, "cpu.max", "200000 100000");
	expect_setting(&cgroup, "cgroup.procs", "4242");

	put(cgroup.path, "memory.events", "max 9\noom 0\noom_kill 1\n");
	put(cgroup.path, "pids.events", "max 0\n");
	cr_expect_eq(cgroup_limit_reached(&cgroup), LIMIT_NONE);
	put(cgroup.path, "pids.events", "max 10\n");
	cr_expect_eq(cgroup_limit_reached(&cgroup), LIMIT_PIDS);
	put(cgroup.path, "memory.events", "max 9\noom 1\noom_kill 3\n");
	cr_expect_eq(cgroup_limit_reached(&cgroup), LIMIT_MEMORY);
	cgroup_remove(&cgroup);
}

/* Linux gives no process the id 4194304. */
Test(cgroup, stale_ones_are_removed_and_live_ones_kept)
{
	struct cgroup first = CGROUP_NONE, second = CGROUP_NONE;

	cr_assert(mkdir("real/runsbx-4194304-abcdef", 0700) == 0);
	cr_assert_eq(cgroup_create(&first, "real", &why), 0);
	cr_assert_eq(cgroup_create(&second, "real", &why), 0);
	cr_expect(access("real/runsbx-4194304-abcdef", F_OK) < 0);
	cr_expect(access(first.path, F_OK) == 0 && access("real/sub", F_OK) == 0);
	cgroup_remove(&first);
	cgroup_remove(&second);
	cr_expect(rmdir("real/sub") == 0 && rmdir("real") == 0);
}
