/* A hidden thing does not exist, by any route. Every secret here is made up, as is the home. */
#include "test/e2e/tree.h"

#define LIST_FILES "find . -type f | LC_ALL=C sort"

/* `script` reads the file top/secret/key, which --hide must turn into ENOENT. */
static void assert_route_is_closed(const char *const *flags, const char *script)
{
	const char *const *entries =
		WORDS("top/secret/key", "top/other/", "link -> top/secret/key", "alias -> top");

	assert_output(RUN(.argv = sandboxed_script(flags, script), .folder = scratch_tree(entries)),
		      "top/secret/key\n");

	const struct process *run =
		RUN(.argv = sandboxed_script(join_words(flags, WORDS("--hide", "top/secret")),
					     script),
		    .folder = scratch_tree(entries));
	cr_assert(run->status == 1 && run->out.length == 0 && strstr(run->err.data, "No such file"),
		  "%s", process_describe(run));
}

static void assert_routes_are_closed(const char *const *flags)
{
	const char *const *scripts =
		WORDS("cat top/secret/key", "cat link", "cat alias/secret/key",
		      "ln -s \"$PWD/top/secret\" new; cat new/key", "cat top/other/../secret/key",
		      "cat top/*/key", "cat \"/proc/self/root$PWD/top/secret/key\"",
		      "cd top; cat /proc/self/cwd/secret/key", "cat /dev/fd/3/secret/key 3<top",
		      "cat /proc/self/fd/3/../secret/key 3<top/other",
		      "ln top/secret/key hard; cat hard");

	for (; *scripts; scripts++)
		assert_route_is_closed(flags, *scripts);
}

Test(hidden, by_every_route_in_the_overlay)
{
	assert_routes_are_closed(NULL);
}

Test(hidden, by_every_route_in_a_share_of_its_parent)
{
	assert_routes_are_closed(WORDS("--share", "."));
}

Test(hidden, from_a_directory_descriptor)
{
	assert_route_is_closed(NULL,
			       "python3 -c \"import os; top = os.open('top', os.O_PATH);"
			       "os.write(1, os.read(os.open('secret/key', 0, dir_fd=top), 99))\"");
}

Test(hidden, under_a_parent_renamed_in_the_overlay)
{
	assert_route_is_closed(NULL, "mv top moved; cat moved/secret/key");
}

Test(hidden, in_a_parent_mounted_elsewhere)
{
	assert_route_is_closed(WORDS("--mount", "type=bind,source=top,destination=/elsewhere"),
			       "cat /elsewhere/secret/key");
}

/* The rule names a place on the host, so the file must not leave that place. */
Test(hidden, keeps_its_parent_from_moving_in_a_share)
{
	const char *folder = TREE("top/secret", "free/file");
	const char *script = "mv free freed; mv top moved 2>/dev/null || true; " LIST_FILES;

	assert_output(
		RUN(.argv = sandboxed_script(WORDS("--share", ".", "--hide", "top/secret"), script),
		    .folder = folder),
		"./freed/file\n");
	cr_assert_str_eq(read_file(path_in(folder, "top/secret")), "top/secret\n");
}

Test(hidden, cannot_be_made_replaced_or_removed_in_a_share)
{
	const char *folder = TREE("top/old.pem", "plain");
	const char *before = snapshot(folder);
	const char *script = "for name in top/old.pem top/new.pem; do"
			     "  for try in 'cp plain' 'ln plain' 'ln -s plain' mkdir rm; do"
			     "    if $try $name 2>/dev/null; then echo $try $name; fi;"
			     "  done;"
			     "  if mv plain $name 2>/dev/null; then echo mv $name; fi;"
			     "done";

	assert_output(
		RUN(.argv = sandboxed_script(WORDS("--share", ".", "--hide", "*.pem"), script),
		    .folder = folder),
		"");
	assert_unchanged(folder, before);
}

Test(hidden, name_is_free_in_the_overlay)
{
	const char *folder = TREE(".ssh/key");
	const char *before = snapshot(folder);

	assert_output(RUN(.argv = sandboxed_script(NULL, "mkdir .ssh; echo x >.ssh/new; ls .ssh"),
			  .folder = folder),
		      "new\n");
	assert_unchanged(folder, before);
}

static void assert_glob_leaves(const char *glob, const char *files)
{
	const char *folder = TREE("a.pem", "sub/.b.pem", "sub/c", "link -> sub");

	assert_output(
		RUN(.argv = sandboxed_script(WORDS("--hide", glob), LIST_FILES), .folder = folder),
		files);
}

Test(hidden, by_each_form_of_glob)
{
	assert_glob_leaves("*.pem", "./sub/c\n");
	assert_glob_leaves("./*.pem", "./sub/.b.pem\n./sub/c\n");
	assert_glob_leaves("~/sub/c", "./a.pem\n./sub/.b.pem\n");
	assert_glob_leaves("sub/", "./a.pem\n");
	assert_glob_leaves("link/*.pem", "./a.pem\n./sub/c\n");
	assert_glob_leaves("./**/c", "./a.pem\n./sub/.b.pem\n");
}

Test(hidden, by_default_in_the_home_but_not_in_a_project)
{
	const char *home =
		TREE(".ssh/id_ed25519", ".gnupg/key", ".aws/credentials", ".azure/token",
		     ".config/gcloud/token", ".kube/config", ".docker/config.json", ".netrc",
		     ".git-credentials", ".config/gh/hosts.yml", ".npmrc", ".pypirc",
		     ".cargo/credentials.toml", ".m2/settings.xml", ".pgpass", ".codex/auth.json",
		     ".password-store/mail", ".bash_history", ".node_repl_history",
		     ".mozilla/cookies", ".config/google-chrome-beta/cookies", ".gitconfig",
		     ".cargo/config.toml", "work/.npmrc", "work/.git/config");

	assert_output(RUN(.argv = sandboxed_script(NULL, LIST_FILES), .folder = home),
		      "./.cargo/config.toml\n./.gitconfig\n./work/.git/config\n./work/.npmrc\n");
}

Test(hidden, by_default_where_a_dotfile_leads)
{
	const char *home =
		TREE("dotfiles/ssh/key", "dotfiles/netrc", "dotfiles/config/gh/hosts.yml",
		     "dotfiles/cargo", "dotfiles/vimrc", ".ssh -> dotfiles/ssh", ".netrc -> step",
		     "step -> dotfiles/netrc", ".config -> dotfiles/config",
		     ".cargo/credentials -> ../dotfiles/cargo", ".bash_history -> /dev/null");

	assert_output(
		RUN(.argv = sandboxed_script(NULL, LIST_FILES " 2>/dev/null"), .folder = home),
		"./dotfiles/vimrc\n");
}

Test(hidden, by_default_where_a_variable_points)
{
	const char *folder = TREE("google.json", "one", "two", "docker/config.json",
				  "docker/plugin", "xdg/gh/hosts.yml", "xdg/editor");
	const char *const *env =
		WORDS("GOOGLE_APPLICATION_CREDENTIALS=google.json",
		      xasprintf("KUBECONFIG=one::%s/two", folder), "DOCKER_CONFIG=docker",
		      "GNUPGHOME=/", xasprintf("XDG_CONFIG_HOME=%s/xdg", folder));

	assert_output(RUN(.argv = sandboxed_script(NULL, LIST_FILES), .folder = folder, .env = env),
		      "./docker/plugin\n./xdg/editor\n");
}

Test(hidden, show_lifts_a_default_and_no_more)
{
	const char *home =
		TREE(".ssh/key", ".ssh/known_hosts", ".aws/config", ".kube/config", "work/private");
	const char *const *flags = WORDS("--show", "~/.ssh/known_hosts", "--show", ".aws", "--show",
					 ".", "--show", "work/private", "--hide", "private");

	assert_output(RUN(.argv = sandboxed_script(flags, LIST_FILES), .folder = home),
		      "./.aws/config\n./.ssh/known_hosts\n");
}

Test(hidden, default_yields_to_a_share_of_itself_only)
{
	const char *home = TREE(".ssh/key", ".aws/config");

	assert_output(
		RUN(.argv = sandboxed_script(WORDS("--share", ".", "--share", ".aws"), LIST_FILES),
		    .folder = home),
		"./.aws/config\n");
}

Test(hidden, own_state_cannot_be_shown)
{
	const char *folder = TREE("state/file", "runtime/runsbx/file", "runtime/other");
	const char *const *env = WORDS(xasprintf("RUNSBX_STATE_DIR=%s/state", folder),
				       xasprintf("XDG_RUNTIME_DIR=%s/runtime", folder));

	assert_output(RUN(.argv = sandboxed_script(WORDS("--show", "state"), LIST_FILES),
			  .folder = folder, .env = env),
		      "./runtime/other\n");
}
