/* A real container with no privilege at all, where other sandboxes refuse to start. */
#include "test/e2e/harness.h"

#define DEBIAN_PROFILE "/usr/share/containers/seccomp.json"

static const char *narrowed_profile(void)
{
	const char *path = path_in(scratch_folder(USER_CALLER), "seccomp.json");
	const char *tool = staged("source/test/e2e/narrow_profile.py");
	const struct process *narrowed = RUN(.argv = WORDS("python3", tool, DEBIAN_PROFILE));

	assert_status(narrowed, 0);
	write_file(path, narrowed->out.data, 0644);
	return path;
}

/* An empty root that borrows the host's programs, so that no image has to be fetched. */
static const char *empty_root(void)
{
	const char *root = scratch_folder(USER_CALLER);

	for (const char *const *name = WORDS("bin", "sbin", "lib", "lib64"); *name; name++)
		cr_assert(symlink(path_in("usr", *name), path_in(root, *name)) == 0);
	return root;
}

static struct process *podman_run(struct command command, const char *profile)
{
	const char *stage = staged("");
	const char *const *podman = WORDS(
		"podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none",
		"run", "--rm", "--log-driver=none", "--timeout=600", "--network=none", "--no-hosts",
		"--read-only", "--cap-drop=all", xasprintf("--user=%d:%d", NOBODY_ID, NOBODY_ID),
		"--security-opt=no-new-privileges", xasprintf("--security-opt=seccomp=%s", profile),
		"--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096", "--volume=/usr:/usr:ro",
		"--volume=/etc:/etc:ro", xasprintf("--volume=%s:%s:ro", stage, stage),
		xasprintf("--workdir=%s", command.folder),
		xasprintf("--env=HOME=%s", command.folder), "--rootfs", empty_root());

	command.argv = join_words(podman, command.argv);
	return process_finish(process_start(command));
}

struct process *run_in_container(struct command command)
{
	if (geteuid() != 0)
		cr_skip_test("only root can give the container's user a folder of its own");
	if (!path_exists(DEBIAN_PROFILE))
		cr_skip_test("there is no " DEBIAN_PROFILE "; install podman and runc");
	command.folder = scratch_folder(USER_NOBODY);

	/* The trial uses the stock profile, so that a fault in the narrowed one is no skip. */
	const struct process *trial = podman_run((struct command){ .argv = WORDS("true"),
								   .folder = command.folder,
								   .deadline_s = 120 },
						 DEBIAN_PROFILE);
	if (trial->status != 0)
		cr_skip_test("no container can start here: %.300s", trial->err.data);
	return podman_run(command, narrowed_profile());
}

Test(container, refuses_what_other_sandboxes_need)
{
	const char *script = "for call in unshare clone-namespace setns pidfd_getfd kcmp clone3; do"
			     "  echo $call $($0 $call); "
			     "done; id -u; grep -E '^(CapEff|NoNewPrivs)' /proc/self/status";
	const struct command command = {
		.argv = WORDS("sh", "-c", script, guest_program("attempt")), .deadline_s = 120
	};

	assert_output(
		run_in_container(command),
		"unshare EPERM\nclone-namespace EPERM\nsetns EPERM\npidfd_getfd EPERM\n"
		"kcmp EPERM\nclone3 ENOSYS\n65534\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
}
