/* The stage and the scratch folders in it. The runner uses some of this outside any test. */
#include "test/e2e/harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>

/* How the runner tells its tests where the stage is. */
#define STAGE_VARIABLE "RUNSBX_TEST_STAGE"

const char *path_in(const char *folder, const char *name)
{
	return xasprintf("%s/%s", folder, name);
}

const char *build_folder(void)
{
	static char *folder;

	if (!folder) {
		folder = realpath("/proc/self/exe", NULL);
		if (!folder)
			fatal("cannot find the test runner's own file: %m");
		folder = dirname(dirname(folder));
	}
	return folder;
}

const char *staged(const char *name)
{
	return path_in(getenv(STAGE_VARIABLE), name);
}

const char *guest_program(const char *name)
{
	return path_in(staged("test/bin"), name);
}

static void run_tool(const char *const *argv)
{
	pid_t pid;
	int status;

	if (posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ) != 0 ||
	    waitpid(pid, &status, 0) < 0 || status != 0) {
		stage_remove();
		fatal("%s failed while staging the build", argv[0]);
	}
}

/* What is missing is left out, so that tests on plain Linux run before the sandbox is built. */
static void copy_present(const char *from, const char *const *names, const char *to)
{
	run_tool(WORDS("mkdir", "-p", to));
	for (; *names; names++) {
		if (path_exists(path_in(from, *names)))
			run_tool(WORDS("cp", "-R", path_in(from, *names), to));
	}
}

void stage_create(void)
{
	const char *temporary = getenv("TMPDIR");
	char *stage = xasprintf("%s/runsbx-test.XXXXXX", temporary ? temporary : "/tmp");

	if (!path_exists("test/rules.mk"))
		fatal("run the tests from the top of the source tree");
	if (!mkdtemp(stage))
		fatal("cannot make %s: %m", stage);
	autofree char *resolved = realpath(stage, NULL);
	if (!resolved || setenv(STAGE_VARIABLE, resolved, 1) < 0)
		fatal("cannot use %s: %m", stage);

	copy_present(build_folder(), WORDS("bin", "libexec"), stage);
	copy_present(build_folder(), WORDS("test/bin"), staged("test"));
	copy_present(".", WORDS("Makefile", "platform", "fs", "net", "sentry", "tools", "test"),
		     staged("source"));
	run_tool(WORDS("chmod", "-R", "a+rX,g-s", stage));
}

void stage_remove(void)
{
	const char *stage = getenv(STAGE_VARIABLE);

	if (stage && remove_tree(AT_FDCWD, stage) < 0)
		(void)fprintf(stderr, "cannot remove %s: %m\n", stage);
}

/* By descriptor, since tests leave trees deeper than PATH_MAX, and folders of any mode. */
int remove_tree(int parent, const char *name)
{
	struct stat st;

	if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (!S_ISDIR(st.st_mode))
		return unlinkat(parent, name, 0);
	if (fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;

	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return -1;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			remove_tree(fd, entry->d_name);
	}
	closedir(folder);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

const char *scratch_folder(enum user user)
{
	char *folder = xstrdup(staged("scratch.XXXXXX"));

	cr_assert(mkdtemp(folder), "cannot make %s: %m", folder);
	cr_assert(chmod(folder, 0755) == 0);
	if (user == USER_NOBODY)
		cr_assert(chown(folder, NOBODY_ID, NOBODY_ID) == 0, "cannot give away %s: %m",
			  folder);
	return folder;
}

void write_file(const char *path, const char *text, mode_t mode)
{
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	cr_assert(fd >= 0 && write_all(fd, text, strlen(text)) == 0, "cannot write %s: %m", path);
}

const char *read_file(const char *path)
{
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buf text = { 0 };

	cr_assert(fd >= 0 && buf_read_all(&text, fd, 16 << 20) == 0, "cannot read %s: %m", path);
	return text.data;
}

bool path_exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}
