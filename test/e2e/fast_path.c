/* What the fast path saves, in trips to the sentry, and what it shows. */
#include "test/e2e/named.h"
#include "test/e2e/tree.h"

#include <sys/stat.h>

#define ROUNDS 2000

/* Those before a process is patched, and those of its start. */
#define WARM_UP_CALLS 480

/* Has the shell patched, so that its `test` answers from the view. */
#define WARM "for i in $(seq 400); do [ -e / ]; done;"

static const char c_source[] =
	"#include <dirent.h>\n#include <fcntl.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
	"#include <sys/stat.h>\n#include <unistd.h>\n"
	"int main(int argc, char **argv) {\n"
	"  int fd = open(\"dir\", O_DIRECTORY), good = 0; DIR *dir = opendir(\"dir\");\n"
	"  struct stat st; char text[999];\n"
	"  for (int i = atoi(argv[1]); i > 0; i--) {\n"
	"    rewinddir(dir);\n"
	"    good += !stat(\"link\", &st) && !fstat(fd, &st) && !fstatat(fd, \"file\", &st, 0) &&\n"
	"      !access(\"dir/file\", R_OK) && readlink(\"link\", text, 99) == 8 &&\n"
	"      !fopen(\"missing\", \"r\") && readdir(dir) && getcwd(text, 999) &&\n"
	"      getuid() == geteuid();\n"
	"  }\n"
	"  printf(\"%d\\n\", good);\n"
	"}\n";

static const char go_source[] =
	"package main\n"
	"import (\"os\"; \"strconv\"; \"syscall\")\n"
	"func main() {\n"
	"  rounds, _ := strconv.Atoi(os.Args[1]); good := 0\n"
	"  for i := 0; i < rounds; i++ {\n"
	"    _, found := os.Stat(\"link\"); _, lost := os.Open(\"missing\")\n"
	"    text, _ := os.Readlink(\"link\"); _, err := syscall.Getwd()\n"
	"    if found == nil && os.IsNotExist(lost) && text == \"dir/file\" && err == nil &&\n"
	"      os.Getuid() == os.Geteuid() { good++ }\n"
	"  }\n"
	"  os.Stdout.WriteString(strconv.Itoa(good) + \"\\n\")\n"
	"}\n";

static long count_in(const char *report, const char *name)
{
	const char *field = strstr(read_file(report), xasprintf("\"%s\": ", name));

	cr_assert(field);
	return strtol(strchr(field, ' '), NULL, 10);
}

static long served_calls(const char *folder, const char *flag, const char *script, const char *out)
{
	const char *report = path_in(scratch_folder(USER_CALLER), "report");

	assert_output(RUN(.argv = RUNSBX_WITH("--report", report, flag, "--", "sh", "-c", script),
			  .folder = folder),
		      out);
	return count_in(report, "served_calls");
}

static void assert_spared(const char *name, const char *source, const char *compile)
{
	const char *folder = TREE("dir/file"), *script = xasprintf("./ask %d", ROUNDS);
	const char *out = xasprintf("%d\n", ROUNDS);

	write_file(path_in(folder, name), source, 0644);
	cr_assert(symlink("dir/file", path_in(folder, "link")) == 0);
	assert_output(RUN(.argv = WORDS("sh", "-c", compile), .folder = folder, .deadline_s = 200),
		      "");
	cr_assert_geq(served_calls(folder, "--no-fast-path", script, out), 6L * ROUNDS);
	cr_assert_leq(served_calls(folder, "--platform=auto", script, out), WARM_UP_CALLS);
	cr_assert_leq(served_calls(folder, "--platform=ptrace", script, out), WARM_UP_CALLS);
}

Test(fast_path, glibc)
{
	assert_spared("ask.c", c_source, "cc -o ask ask.c");
}

Test(fast_path, static_glibc)
{
	assert_spared("ask.c", c_source, "cc -static -o ask ask.c");
}

Test(fast_path, musl)
{
	assert_spared("ask.c", c_source, "musl-gcc -o ask ask.c");
}

Test(fast_path, static_musl)
{
	assert_spared("ask.c", c_source, "musl-gcc -static -o ask ask.c");
}

Test(fast_path, stripped_go)
{
	assert_spared("ask.go", go_source,
		      "HOME=$PWD GOPROXY=off CGO_ENABLED=0 go build -ldflags=-s ask.go");
}

Test(fast_path, a_walk_costs_trips_by_the_folder)
{
	const char *folder = scratch_folder(USER_CALLER);
	const char *make = "for d in $(seq 100); do mkdir $d; (cd $d; touch $(seq 40)); done";

	assert_output(RUN(.argv = WORDS("sh", "-c", make), .folder = folder), "");
	cr_assert_leq(
		served_calls(folder, "--platform=auto", "find -type f -size 0 | wc -l", "4000\n"),
		WARM_UP_CALLS + 100 * 3);
}

Test(fast_path, reading_ahead_passes_over_links_and_mounts)
{
	const char *folder =
		TREE("dir/a", "dir/b", "dir/c", "dir/linked", "dir/covered/", "sticky/");
	const char *mount =
		xasprintf("type=bind,source=%s/sticky,destination=%s/dir/covered", folder, folder);
	const char *script = WARM "set -- dir/*; [ -e dir/a ]; [ -e dir/b ]; [ -e dir/c ];"
				  "[ -k dir/covered ] && echo mounted;"
				  ": >second; [ -s dir/linked ] || echo emptied";

	cr_assert(chmod(path_in(folder, "sticky"), 01777) == 0);
	cr_assert(link(path_in(folder, "dir/linked"), path_in(folder, "second")) == 0);
	assert_output(RUN(.argv = RUNSBX_WITH("--mount", mount, "--", "sh", "-c", script),
			  .folder = folder),
		      "mounted\nemptied\n");
}

/* The guest plays the host's part, through a share of the same folder. */
Test(fast_path, what_the_sentry_learns_of_the_host_is_passed_on)
{
	const char *folder = TREE("dir/a", "dir/b", "dir/gone", "host/");
	const char *mount =
		xasprintf("type=bind,source=%s/dir,destination=%s/host", folder, folder);
	const char *script = "-e '/' for 1..400; $, = ' ';"
			     "sub names { opendir my $d, 'dir'; sort grep /\\w/, readdir $d }"
			     "names; unlink 'host/gone'; open F, 'dir/gone'; say names;"
			     "-s 'dir/a'; truncate 'host/a', 1; open F, 'dir/a'; say -s 'dir/a';"
			     "open F, 'dir/b'; open G, '>', 'host/b'; say +(stat G)[7]";

	assert_output(RUN(.argv = RUNSBX_WITH("--mount", mount, "--", "perl", "-E", script),
			  .folder = folder),
		      "a b\n1\n0\n");
}

Test(fast_path, changes_from_outside_are_seen)
{
	assert_output(
		NAMED("up a; look() { inside a '" WARM " for name in f g; do for i in 1 2 3; do"
		      "  [ -s $name ] && size=full || size=none; done; printf $size,; done; echo'; "
		      "};"
		      "look; echo text >f; look; : >../empty; runsbx cp ../empty a:$PWD/f; look;"
		      "runsbx cp f a:$PWD/g; look; runsbx fork a b --detach; look;"
		      "inside a ': >g'; look"),
		"none,none,\nfull,none,\nnone,none,\nnone,full,\nnone,full,\nnone,none,\n");
}

Test(fast_path, the_view_holds_nothing_hidden)
{
	const char *script =
		"for i in $(seq 200); do [ -e $i ]; [ -e . ]; done; ls -lR . >/dev/null;"
		"for i in $(seq 3); do set -- * */*; [ -e dir/a ]; [ -e dir/b ]; done;"
		"$0 holds shown-name; $0 holds private-name; $0 holds private-target";
	const char *folder = TREE("dir/a", "dir/b", "dir/shown-name", "dir/private-name");

	cr_assert(symlink("private-target", path_in(folder, "dir/private-link")) == 0);
	assert_output(RUN(.argv = RUNSBX_WITH("--hide", path_in(folder, "dir/private-*"), "--",
					      "sh", "-c", script, guest_program("view")),
			  .folder = folder),
		      "yes\nno\nno\n");
}

Test(fast_path, every_try_at_a_hidden_name_is_denied)
{
	const char *folder = TREE("private"), *report = path_in(folder, "report");

	assert_output(RUN(.argv = RUNSBX_WITH("--report", report, "--hide",
					      path_in(folder, "private"), "--", "sh", "-c",
					      "for i in $(seq 1000); do [ ! -e private ]; done"),
			  .folder = folder),
		      "");
	cr_assert_eq(count_in(report, "denied"), 1000);
}

Test(fast_path, the_view_does_not_tell_which_hidden_names_exist)
{
	const char *script = WARM "for name in private-there private-absent public-absent; do"
				  "  [ -e $name ]; $0 holds $name; done";
	const char *folder = TREE("private-there");

	assert_output(RUN(.argv = RUNSBX_WITH("--hide", path_in(folder, "private-*"), "--", "sh",
					      "-c", script, guest_program("view")),
			  .folder = folder),
		      "no\nno\nyes\n");
}

Test(fast_path, the_view_cannot_be_written)
{
	assert_output(RUN(.argv = RUNSBX_WITH("--", guest_program("view"), "write")), "0 0 0\n");
}

Test(fast_path, a_full_view_starts_afresh)
{
	assert_output(RUN(.argv = RUNSBX_WITH("--", guest_program("view"), "fill")), "refilled\n");
}

Test(fast_path, can_be_turned_off)
{
	assert_output(
		RUN(.argv = RUNSBX_WITH("--no-fast-path", "--", guest_program("view"), "write")),
		"no view\n");
}

Test(fast_path, a_tracer_sees_every_call)
{
	const char *script =
		"for i in $(seq 400); do [ -e / ]; done; "
		"strace -e trace=%stat,%fstat,%lstat "
		"sh -c 'for i in $(seq 500); do [ -e /usr/. ]; done' 2>&1 | grep -c /usr/[.]";

	assert_output(RUN(.argv = SANDBOXED_SH(script)), "500\n");
}

static void assert_passes(const char *check)
{
	const char *folder = TREE("file", "link -> file");
	const char *const platforms[] = { "--platform=auto", "--platform=ptrace" };

	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++)
		assert_output(RUN(.argv = RUNSBX_WITH(platforms[i], "--", guest_program("patched"),
						      check),
				  .folder = folder),
			      "");
}

Test(fast_path, registers_and_flags_are_kept)
{
	assert_passes("registers");
}

Test(fast_path, a_small_stack_is_not_overrun)
{
	assert_passes("stack");
}

Test(fast_path, a_path_is_not_overwritten_by_its_answer)
{
	assert_passes("overlap");
}

Test(fast_path, threads_signals_and_forks_may_meet_a_patch)
{
	assert_passes("crowd");
}

Test(fast_path, hooked_code_is_not_moved_under_threads)
{
	assert_passes("hooked");
}

Test(fast_path, a_change_during_a_look_up_voids_it)
{
	assert_passes("overtaken");
}
