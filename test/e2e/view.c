/* --view project, with a made-up home that holds the project. */
#include "test/e2e/tree.h"

#include <sys/stat.h>

#define PROJECT WORDS("--view", "project")
#define LIST_HOME "cd; find . -type f | LC_ALL=C sort"

static struct process *run_in_project(const char *home, const char *const *flags, const char *path,
				      const char *script)
{
	return RUN(.argv = sandboxed_script(flags, script), .folder = path_in(home, "work"),
		   .env = WORDS(xasprintf("HOME=%s", home),
				xasprintf("PATH=%s:/usr/local/bin:/usr/bin:/bin", path)));
}

Test(view, shows_the_working_folder_and_not_its_neighbours)
{
	const char *home = TREE("work/main.c", "work/out -> ../diary", "diary", "other/main.c");

	assert_output(run_in_project(home, WORDS("--view", "host"), "", LIST_HOME),
		      "./diary\n./other/main.c\n./work/main.c\n");
	assert_output(run_in_project(home, PROJECT, "", "test ! -e out; " LIST_HOME),
		      "./work/main.c\n");
	assert_output(
		run_in_project(home, join_words(PROJECT, WORDS("-w", "../other")), "", LIST_HOME),
		"./other/main.c\n");
}

Test(view, widens_by_show_and_share_and_narrows_by_hide)
{
	const char *home =
		TREE("work/main.c", "work/.env", "data/set", "alias -> data", "out/log", "diary");
	const char *const *flags = WORDS("--view", "project", "--show", "~/alias/set", "--share",
					 "../out", "--hide", ".env");

	assert_output(run_in_project(home, flags, "", "cat ../alias/set; " LIST_HOME),
		      "data/set\n./data/set\n./out/log\n./work/main.c\n");
}

Test(view, leaves_empty_places_to_write_in)
{
	const char *home = TREE("diary"), *folder = TREE("main.c");
	const char *script = "ls -A ~; test ! -e /var/log; for folder in ~ /tmp /var/tmp; do"
			     "  file=$(mktemp -p $folder); rm $file; done";

	assert_output(RUN(.argv = sandboxed_script(PROJECT, script), .folder = folder,
			  .env = WORDS(xasprintf("HOME=%s", home))),
		      "");
}

Test(view, brings_the_toolchains_on_path)
{
	const char *home = TREE("work/", "sdk/bin/tool", "sdk/lib/part", ".pyenv/shims/tool",
				".pyenv/versions/part", ".cargo/bin/tool", ".cargo/credentials",
				".rustup/part", "scripts/tool", "diary");
	const char *path = xasprintf("%s/sdk/bin:%s/.pyenv/shims/:%s/.cargo/bin:%s/scripts", home,
				     home, home, home);

	assert_output(run_in_project(home, PROJECT, path, LIST_HOME),
		      "./.cargo/bin/tool\n./.pyenv/shims/tool\n./.pyenv/versions/part\n"
		      "./.rustup/part\n./scripts/tool\n./sdk/bin/tool\n./sdk/lib/part\n");
}

Test(view, never_brings_the_home_for_a_toolchain)
{
	const char *home = TREE("work/", "bin/tool", ".local/bin/tool", ".local/lib/part",
				".local/share/notes", "diary");
	const char *path = xasprintf("%s/bin:%s/.local/bin:%s:/", home, home, home);

	assert_output(run_in_project(home, PROJECT, path, LIST_HOME),
		      "./.local/bin/tool\n./.local/lib/part\n./bin/tool\n");
}

Test(view, runs_python_and_gcc)
{
	const char *script = "python3 -c 'import json, tempfile; tempfile.TemporaryFile();"
			     "print(\"#include <stdio.h>\\nint main() { puts(%s); }\""
			     " % json.dumps(\"built\"))' >main.c; gcc main.c; ./a.out";

	assert_output(run_in_project(TREE("work/"), PROJECT, "", script), "built\n");
}
