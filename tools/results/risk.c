#include "tools/results/risk.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "platform/util.h"

/*
 * Patterns are separated by spaces. Each covers what it names and all below that, from the root if
 * it starts with a slash and else from any folder. docs/results.md lists the kinds.
 */
static const struct {
	const char *kind, *patterns;
} risks[] = {
	{ "git hook", "*.git/hooks .git/modules/*/hooks .git/modules/*/*/hooks .githooks .husky "
		      ".pre-commit-config.yaml lefthook.yml" },
	{ "git configuration",
	  "*.git/config* .git/commondir .git/modules/*/config .git/modules/*/*/config "
	  ".git/worktrees/*/config.worktree .gitconfig .config/git/config /etc/gitconfig" },
	{ "shell start-up file",
	  ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .profile "
	  ".zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .login .config/fish "
	  ".envrc .xinitrc .xprofile .xsession* .pam_environment .config/environment.d "
	  "/etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/bash_completion.d "
	  "/etc/zsh /etc/fish /etc/environment /etc/environment.d /etc/update-motd.d" },
	{ "scheduled job", "/etc/cron* /etc/anacrontab /etc/periodic /etc/logrotate.d "
			   "/var/spool/cron /var/spool/at" },
	{ "service", ".config/systemd .local/share/systemd .config/autostart /etc/systemd "
		     "/lib/systemd /usr/lib/systemd /usr/local/lib/systemd /etc/init.d /etc/rc* "
		     "/etc/xdg/autostart /etc/udev/rules.d /etc/modprobe.d" },
	{ "login configuration", ".ssh/authorized_keys* .ssh/config .ssh/rc .ssh/environment "
				 "/etc/ssh /etc/sudoers* /etc/pam.d /etc/passwd /etc/shadow" },
	{ "loader configuration", "/etc/ld.so.* /etc/ld-musl-*" },
	{ "interpreter start-up file",
	  "*-packages/*.pth sitecustomize.py usercustomize.py .pythonrc* .irbrc .Rprofile" },
	{ "tool configuration",
	  ".npmrc .yarnrc* .pnpmfile.cjs .cargo/config* .gradle/init* .gdbinit .lldbinit .vimrc "
	  ".exrc .vim/plugin .config/nvim .nvim.lua .emacs .emacs.d/init.el .dir-locals.el "
	  ".tmux.conf .vscode/tasks.json .vscode/settings.json .vscode/launch.json .devcontainer "
	  ".mcp.json .claude/settings*.json .cursor/mcp.json /etc/apt/apt.conf* "
	  "/etc/dpkg/dpkg.cfg*" },
	{ "CI workflow",
	  ".github/workflows .github/actions .gitlab-ci.yml .circleci .buildkite Jenkinsfile" },
	{ "program on PATH",
	  "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /root/bin "
	  "/home/*/bin .local/bin .cargo/bin" },
	{ "system library", "/lib*/*.so* /lib/*/*.so* /usr/lib*/*.so* /usr/lib/*/*.so* "
			    "/usr/local/lib*/*.so*" },
};

/* Some file systems ignore case. */
static bool matches(const char *pattern, const char *path, int flags)
{
	flags |= FNM_PATHNAME | FNM_CASEFOLD;
	if (pattern[0] == '/')
		return fnmatch(pattern, path, flags) == 0;
	for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
		if (fnmatch(pattern, slash + 1, flags) == 0)
			return true;
	}
	return false;
}

/* A symlink in place of a folder on the way, such as .git, supplies all that is below. Cuts
 * `pattern`. */
static bool redirects(char *pattern, const char *path)
{
	for (char *slash; (slash = strrchr(pattern, '/')) && slash != pattern;) {
		*slash = '\0';
		if (matches(pattern, path, 0))
			return true;
	}
	return false;
}

static bool is_named(const char *patterns, const char *path, mode_t mode)
{
	autofree char *list = xstrdup(patterns);

	for (char *rest = list; rest;) {
		char *pattern = strsep(&rest, " ");

		if (matches(pattern, path, FNM_LEADING_DIR) ||
		    (S_ISLNK(mode) && redirects(pattern, path)))
			return true;
	}
	return false;
}

const char *risk_of(const char *path, mode_t mode, bool capable)
{
	if (S_ISDIR(mode))
		return NULL;
	if (S_ISREG(mode) && mode & (S_ISUID | S_ISGID))
		return mode & S_ISUID ? "setuid" : "setgid";
	if (capable)
		return "file capabilities";
	if (S_ISCHR(mode) || S_ISBLK(mode))
		return "device";
	/* Every new repository has these, which git never runs. */
	if (matches("*.git/hooks/*.sample", path, 0))
		return NULL;
	/* As a file, it names the folder that holds the hooks. */
	if (matches(".git", path, 0))
		return "git configuration";
	for (size_t i = 0; i < ARRAY_SIZE(risks); i++) {
		if (is_named(risks[i].patterns, path, mode))
			return risks[i].kind;
	}
	return NULL;
}
