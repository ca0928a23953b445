/* What the fast path saves, in trips to the sentry, and what it shows. */
#include "test/e2e/tree.h"

#define ROUNDS 2000

/* Those before a process is patched, and those of its start. */
#define WARM_UP_CALLS 400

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

static long served_calls(const char *folder, const char *flag, const char *script, const char *out)
{
	const char *report = path_in(scratch_folder(USER_CALLER), "report");

	assert_output(RUN(.argv = RUNSBX_WITH("--report", report, flag, "--", "sh", "-c", script),
			  .folder = folder),
		      out);

	const char *field = strstr(read_file(report), "\"served_calls\": ");
	cr_assert(field);
	return strtol(strchr(field, ' '), NULL, 10);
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
		"for i in $(seq 300); do [ -e / ]; done; "
		"strace -e trace=%stat,%fstat,%lstat "
		"sh -c 'for i in $(seq 500); do [ -e /usr/. ]; done' 2>&1 | grep -c /usr/[.]";

	assert_output(RUN(.argv = SANDBOXED_SH(script)), "500\n");
}
