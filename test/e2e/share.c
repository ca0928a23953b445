/* --share and --mount: what reaches the host, and what never does. */
#include "test/e2e/tree.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#define SHARE WORDS("--share", "out")

static struct process *run_in(const char *folder, const char *const *flags, const char *script)
{
	return RUN(.argv = sandboxed_script(flags, script), .folder = folder);
}

static struct process *start_in(const char *folder, const char *const *flags, const char *script)
{
	struct process *run = START(.argv = sandboxed_script(flags, script), .folder = folder,
				    .keep_input_open = true);

	process_await(run, "ready\n");
	return run;
}

static void assert_holds(const char *folder, const char *name, const char *text)
{
	cr_assert_str_eq(read_file(path_in(folder, name)), text);
}

Test(share, takes_writes_and_its_neighbours_do_not)
{
	const char *folder = TREE("out/old", "out/gone", "out/moved", "kept/file");
	const char *before = snapshot(path_in(folder, "kept"));

	assert_output(run_in(folder, SHARE,
			     "cd out; echo more >>old; rm gone; mkdir sub; mv moved sub/here;"
			     "echo new >new; ln -s new link; echo lost >../kept/file"),
		      "");
	assert_holds(folder, "out/old", "out/old\nmore\n");
	assert_holds(folder, "out/sub/here", "out/moved\n");
	assert_holds(folder, "out/link", "new\n");
	cr_assert(!path_exists(path_in(folder, "out/gone")));
	assert_unchanged(path_in(folder, "kept"), before);
}

Test(share, stays_writable_in_a_read_only_sandbox)
{
	const char *folder = TREE("out/");

	assert_output(run_in(folder, WORDS("--read-only", "--share", "out"),
			     "echo x >out/new; ! touch new 2>/dev/null"),
		      "");
	assert_holds(folder, "out/new", "x\n");
}

Test(share, shows_the_hosts_edits_at_once)
{
	const char *folder = TREE("out/edited", "out/gone");
	struct process *run = start_in(folder, SHARE,
				       "cd out; ls; cat edited; test ! -e new; echo ready; read x;"
				       "ls; cat edited new; test ! -e gone");

	cr_assert(unlink(path_in(folder, "out/edited")) == 0);
	cr_assert(unlink(path_in(folder, "out/gone")) == 0);
	write_file(path_in(folder, "out/edited"), "second\n", 0644);
	write_file(path_in(folder, "out/new"), "third\n", 0644);
	process_send(run, "\n");
	assert_output(process_finish(run),
		      "edited\ngone\nout/edited\nready\nedited\nnew\nsecond\nthird\n");
}

Test(share, keeps_its_open_files_when_the_image_shows_them_too)
{
	const char *folder = TREE("out/");
	const char *mount = xasprintf("source=%s,destination=/data", path_in(folder, "out"));

	assert_output(run_in(folder, WORDS("--mount", mount),
			     "exec 3>/data/log; cat out/log; echo one >&3; stat -c %s - <&3;"
			     "echo two >>/dev/fd/3"),
		      "4\n");
	assert_holds(folder, "out/log", "one\ntwo\n");
}

Test(share, tells_inotify_of_the_hosts_edits_but_not_of_hidden_names)
{
	const char *folder = TREE("out/");
	const char *script =
		"python3 -uc \"import ctypes, os; libc = ctypes.CDLL(None);"
		"fd = libc.inotify_init(); IN_CREATE = 0x100;"
		"assert libc.inotify_add_watch(fd, b'out', IN_CREATE) > 0; print('ready');"
		"print(os.read(fd, 4096)[16:].split(bytes(1))[0].decode())\"";
	struct process *run = start_in(folder, WORDS("--share", "out", "--hide", "*.pem"), script);

	write_file(path_in(folder, "out/key.pem"), "", 0644);
	write_file(path_in(folder, "out/new"), "", 0644);
	assert_output(process_finish(run), "ready\nnew\n");
}

Test(share, tells_inotify_when_the_host_deletes_what_is_watched)
{
	const char *folder = TREE("out/file", "out/sub/");
	const char *script =
		"python3 -uc \"import ctypes, os, struct; libc = ctypes.CDLL(None);"
		"fd = libc.inotify_init(); IN_DELETE_SELF = 0x400; open('out/file').close();"
		"[libc.inotify_add_watch(fd, p, IN_DELETE_SELF) for p in (b'out/file', "
		"b'out/sub')];"
		"print('ready');"
		"print(sorted(struct.unpack('iI8x', os.read(fd, 16)) for _ in range(4)))\"";
	struct process *run = start_in(folder, SHARE, script);

	cr_assert_eq(unlink(path_in(folder, "out/file")), 0);
	cr_assert_eq(rmdir(path_in(folder, "out/sub")), 0);
	assert_output(process_finish(run),
		      "ready\n[(1, 1024), (1, 32768), (2, 1024), (2, 32768)]\n");
}

Test(share, read_only_refuses_every_change)
{
	const char *folder = TREE("in/file", "in/sub/");
	const char *before = snapshot(folder);
	const char *script = "cd /data; cat file; exec 3<file;"
			     "for try in 'touch new' 'touch file' 'truncate -s 0 file' 'chmod 600 "
			     "file' 'rm file'"
			     "  'mv file new' 'ln file new' 'mkdir new' 'rmdir sub' 'truncate -s 0 "
			     "/dev/fd/3'; do"
			     "  $try 2>&1 | grep -q 'Read-only\\|denied' || echo $try; done";

	assert_output(
		run_in(folder, WORDS("--mount", "type=bind,src=in,target=/data,readonly"), script),
		"in/file\n");
	assert_unchanged(folder, before);
}

Test(share, of_one_file_leaves_its_folder_alone)
{
	const char *folder = TREE("log", "other");

	assert_output(run_in(folder,
			     WORDS("--share", "log", "--mount", "src=other,dst=/new/name,ro"),
			     "echo more >>log; cat /new/name; echo lost >other; touch new;"
			     "! rm log 2>/dev/null"),
		      "other\n");
	assert_holds(folder, "log", "log\nmore\n");
	assert_holds(folder, "other", "other\n");
	cr_assert(!path_exists(path_in(folder, "new")));
}

Test(share, through_a_symlink_has_both_names)
{
	const char *folder = TREE("real/", "out -> real");

	assert_output(run_in(folder, SHARE, "echo 1 >out/file; echo 2 >>real/file"), "");
	assert_holds(folder, "real/file", "1\n2\n");
}

Test(share, resolves_symlinks_inside_the_sandbox)
{
	const char *folder =
		TREE("out/up -> ../kept/file", "out/key -> ../.netrc", "kept/file", ".netrc");
	const char *before = snapshot(path_in(folder, "kept"));

	assert_output(
		run_in(folder, SHARE,
		       "echo 1 >out/up; ln -s $PWD/kept out/far; echo 2 >>out/far/file;"
		       "touch out/far/new out/../kept/other; cat kept/file; test ! -e out/key"),
		"1\n2\n");
	assert_unchanged(path_in(folder, "kept"), before);
}

static mode_t mode_of(const char *folder, const char *name)
{
	struct stat st;

	cr_assert(lstat(path_in(folder, name), &st) == 0, "%s is missing", name);
	return st.st_mode;
}

/* The device would be /dev/null, and the files are empty. */
Test(share, receives_nothing_that_grants_privilege)
{
	const char *folder = TREE("out/");
	const char *script =
		"cd out; touch changed marked; exec 2>/dev/null; set +e; chmod 6755 changed;"
		"python3 -c \"import os; os.open('made', os.O_CREAT, 0o6755)\"; mknod device c 1 3;"
		"python3 -c \"import os; os.setxattr('marked', 'security.runsbx', b'x')\"; true";

	assert_output(run_in(folder, WORDS("--share", "out", "--user", "root"), script), "");
	cr_assert_eq(mode_of(folder, "out/changed") & (S_ISUID | S_ISGID), 0);
	cr_assert_eq(mode_of(folder, "out/made") & (S_ISUID | S_ISGID), 0);
	cr_assert(!path_exists(path_in(folder, "out/device")));
	cr_assert(getxattr(path_in(folder, "out/marked"), "security.runsbx", NULL, 0) < 0);
}

Test(share, nests_in_any_order)
{
	const char *folder = TREE("outer/sub/covered", "inner/file");
	const char *const *flags = WORDS("--mount", "type=bind,source=inner,destination=/data/sub",
					 "--mount", "type=bind,source=outer,destination=/data,ro");
	const char *before = snapshot(path_in(folder, "outer"));

	assert_output(run_in(folder, flags,
			     "cd /data/sub; ls; echo x >new; ls ..; ! touch ../new 2>/dev/null"),
		      "file\nsub\n");
	assert_holds(folder, "inner/new", "x\n");
	assert_unchanged(path_in(folder, "outer"), before);
}

Test(share, is_not_bound_by_the_disk_limit)
{
	const char *folder = TREE("out/");

	assert_output(run_in(folder, WORDS("--share", "out", "--disk", "1M"),
			     "head -c 3M /dev/zero >out/big; wc -c <out/big"),
		      "3145728\n");
}

Test(share, of_the_wrong_thing_is_refused)
{
	const char *folder = TREE("out/");

	assert_complaint(run_in(folder, WORDS("--share", "missing"), ""), 125, "No such file");
	cr_assert(mkfifo(path_in(folder, "pipe"), 0600) == 0);
	assert_complaint(run_in(folder, WORDS("--share", "pipe"), ""), 125, "regular file");
	assert_complaint(run_in(folder, WORDS("--mount", "src=out,dst=here"), ""), 125, "absolute");
}
