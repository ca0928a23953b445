#include "tools/runsbx/hidden.h"

#include <fcntl.h>
#include <limits.h>

#include "tools/runsbx/paths.h"
#include "tools/runsbx/survey.h"

/*
 * Names are separated by spaces, and each starts with where it is:
 *
 *	~/NAME		in $HOME, /root and every folder of /home
 *	/PATH		on the host
 *	$VARIABLE	where the caller's variable points, or /NAME below that
 *
 * A name under ~ costs two rules and up to one look-up at every start, so prefer a whole folder
 * where programs need nothing else from it. docs/files.md lists this table.
 */
#define HIDDEN(what, names)                       \
	{                                         \
		"hidden by default: " what, names \
	}

static const struct {
	const char *reason, *names;
} secrets[] = {
	HIDDEN("SSH keys", "~/.ssh"),
	HIDDEN("GPG keys", "~/.gnupg $GNUPGHOME"),
	HIDDEN("AWS credentials",
	       "~/.aws ~/.s3cfg $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE "
	       "$AWS_WEB_IDENTITY_TOKEN_FILE $AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
	HIDDEN("Google Cloud credentials",
	       "~/.config/gcloud ~/.boto ~/.gsutil $GOOGLE_APPLICATION_CREDENTIALS "
	       "$CLOUDSDK_CONFIG $CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
	HIDDEN("Azure credentials", "~/.azure $AZURE_CONFIG_DIR $AZURE_FEDERATED_TOKEN_FILE "
				    "$AZURE_CLIENT_CERTIFICATE_PATH"),
	HIDDEN("cloud credentials",
	       "~/.oci ~/.aliyun ~/.config/doctl ~/.config/hcloud ~/.config/openstack "
	       "~/.config/rclone ~/.config/.wrangler ~/.fly/config.yml ~/.cloudflared "
	       "~/.terraformrc ~/.terraform.d/credentials.tfrc.json ~/.pulumi/credentials.json "
	       "~/.vault-token ~/.databrickscfg $RCLONE_CONFIG $TF_CLI_CONFIG_FILE"),
	HIDDEN("Kubernetes credentials",
	       "~/.kube ~/.config/helm /etc/kubernetes /etc/rancher /var/lib/kubelet $KUBECONFIG"),
	HIDDEN("container registry credentials",
	       "~/.docker ~/.dockercfg ~/.config/containers/auth.json "
	       "/run/containers/*/auth.json /run/user/*/containers/auth.json "
	       "$XDG_RUNTIME_DIR/containers/auth.json $DOCKER_CONFIG/config.json "
	       "$DOCKER_CERT_PATH/key.pem $REGISTRY_AUTH_FILE"),
	HIDDEN("git credentials",
	       "~/.git-credentials ~/.config/git/credentials ~/.config/gh ~/.config/hub "
	       "~/.config/glab-cli ~/.netrc $GH_CONFIG_DIR $NETRC"),
	HIDDEN("package registry credentials",
	       "~/.npmrc ~/.yarnrc.yml ~/.pypirc ~/.config/pypoetry/auth.toml "
	       "~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials "
	       "~/.local/share/gem/credentials ~/.bundle/config ~/.m2/settings.xml "
	       "~/.m2/settings-security.xml ~/.gradle/gradle.properties "
	       "~/.nuget/NuGet/NuGet.Config ~/.config/NuGet ~/.composer/auth.json "
	       "~/.config/composer/auth.json $NPM_CONFIG_USERCONFIG $CARGO_HOME/credentials "
	       "$CARGO_HOME/credentials.toml $GRADLE_USER_HOME/gradle.properties"),
	HIDDEN("database passwords", "~/.pgpass ~/.pg_service.conf ~/.my.cnf ~/.mylogin.cnf "
				     "~/.mongodb $PGPASSFILE $PGSERVICEFILE $PGSSLKEY"),
	HIDDEN("AI tools' credentials",
	       "~/.claude/.credentials.json ~/.claude.json ~/.codex/auth.json "
	       "~/.gemini/oauth_creds.json ~/.config/github-copilot ~/.cache/huggingface/token "
	       "~/.cache/huggingface/stored_tokens ~/.kaggle $CLAUDE_CONFIG_DIR/.credentials.json "
	       "$CODEX_HOME/auth.json $HF_HOME/token $HF_HOME/stored_tokens $HF_TOKEN_PATH"),
	HIDDEN("keyrings and password stores",
	       "~/.local/share/keyrings ~/.local/share/kwalletd ~/.local/share/python_keyring "
	       "~/.password-store ~/.pki ~/.config/op ~/.config/sops ~/.Xauthority "
	       "$PASSWORD_STORE_DIR $SOPS_AGE_KEY_FILE $XAUTHORITY"),
	/* The pattern covers the first two, but only a name can be checked for a symlink. */
	HIDDEN("shell and REPL histories",
	       "~/.bash_history ~/.zsh_history ~/.*history ~/.histfile ~/.viminfo "
	       "~/.local/share/fish/fish_history ~/.local/share/atuin "
	       "~/.ipython/*/history.sqlite $HISTFILE"),
	HIDDEN("browser profiles",
	       "~/.mozilla ~/.thunderbird ~/.config/mozilla ~/.config/google-chrome "
	       "~/.config/google-chrome-* ~/.config/chromium ~/.config/microsoft-edge "
	       "~/.config/BraveSoftware ~/.config/vivaldi ~/.config/opera ~/snap/firefox "
	       "~/snap/chromium ~/.var/app"),
	HIDDEN("mounted secrets and service-account tokens",
	       "/run/secrets /var/run/secrets /run/credentials $CREDENTIALS_DIRECTORY"),
	HIDDEN("password hashes", "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- "
				  "/etc/security/opasswd /var/backups/*shadow*"),
	HIDDEN("the host's private keys", "/etc/ssh/ssh_host_*_key /etc/ssl/private "
					  "/etc/pki/tls/private /etc/krb5.keytab"),
	HIDDEN("unpacked images", "~/.cache/runsbx $RUNSBX_CACHE_DIR"),
};

/* The folders of a home that a variable moves. */
static const struct {
	const char *prefix, *variable;
} movable[] = {
	{ ".config/", "XDG_CONFIG_HOME" },
	{ ".local/share/", "XDG_DATA_HOME" },
	{ ".cache/", "XDG_CACHE_HOME" },
};

struct places {
	struct rule_set *set;
	const char *reason;
	/* The caller's home, without symlinks; NULL if there is none. */
	char *home;
	struct survey survey;
	/* Real paths of /root, of the pattern for other homes, and of each movable folder. */
	char *root_home, *all_homes, *moved[ARRAY_SIZE(movable)];
	bool home_is_usual;
};

static void find_homes(struct places *places)
{
	autofree char *homes = path_resolve("/home");
	const char *home = home_folder();

	places->root_home = path_resolve("/root");
	places->all_homes = path_join(homes, "*");
	if (!home)
		return;
	places->home = path_resolve(home);
	survey_open(&places->survey, places->home);
	places->home_is_usual = streq(places->home, places->root_home) ||
				(path_is_within(places->home, homes) &&
				 strrchr(places->home, '/') == places->home + strlen(homes));
}

static void find_moved_folders(struct places *places)
{
	for (size_t i = 0; i < ARRAY_SIZE(movable); i++) {
		const char *value = getenv(movable[i].variable);

		if (value && value[0] == '/')
			places->moved[i] = path_resolve(value);
	}
}

static void places_free(struct places *places)
{
	free(places->home);
	survey_close(&places->survey);
	free(places->root_home);
	free(places->all_homes);
	for (size_t i = 0; i < ARRAY_SIZE(movable); i++)
		free(places->moved[i]);
}

/* Settings are often turned off by aiming them at /dev/null, and sometimes aimed at the home. */
static bool may_be_secret(const struct places *places, const char *real)
{
	return !streq(real, "/dev/null") &&
	       !path_is_within(places->home ? places->home : "/", real);
}

static void hide_with_target(const struct places *places, const char *path)
{
	autolist struct strlist spellings = { 0 };

	if (!may_be_secret(places, path_spellings(path, &spellings)))
		return;
	for (size_t i = 0; i < spellings.count; i++)
		rules_add_below(places->set, RULE_HIDE_DEFAULT, spellings.items[i], "",
				places->reason);
}

/* `folder` has no symlink. */
static void hide_below(const struct places *places, const char *folder, const char *name)
{
	autofree char *path = path_join(folder, name);

	if (!has_wildcard(name) && path_may_have_symlink(AT_FDCWD, path))
		hide_with_target(places, path);
	else
		rules_add_below(places->set, RULE_HIDE_DEFAULT, folder, name, places->reason);
}

static void hide_in_homes(const struct places *places, const char *name)
{
	rules_add_below(places->set, RULE_HIDE_DEFAULT, places->root_home, name, places->reason);
	rules_add(places->set, (struct rule){ .kind = RULE_HIDE_DEFAULT, .reason = places->reason },
		  path_join(places->all_homes, name));
	if (places->home && !places->home_is_usual)
		rules_add_below(places->set, RULE_HIDE_DEFAULT, places->home, name, places->reason);
	if (places->home && !has_wildcard(name) && survey_may_have_symlink(&places->survey, name)) {
		autofree char *path = path_join(places->home, name);

		hide_with_target(places, path);
	}
	for (size_t i = 0; i < ARRAY_SIZE(movable); i++) {
		const char *rest = places->moved[i] ? skip_prefix(name, movable[i].prefix) : NULL;

		if (rest)
			hide_below(places, places->moved[i], rest);
	}
}

static void hide_typed(const struct places *places, const char *typed, const char *name)
{
	autobuf struct buf ignored = { 0 };
	autofree char *folder = NULL;

	/* Without a current folder, a relative path names nothing. */
	if (!typed[0] || strlen(typed) >= PATH_MAX / 2 ||
	    path_make_absolute(typed, "", &folder, &ignored) < 0)
		return;

	autofree char *path = path_join(folder, name);
	hide_with_target(places, path);
}

/* `name` is VARIABLE or VARIABLE/NAME, and is cut at the slash. */
static void hide_by_variable(const struct places *places, char *name)
{
	const char *variable = strsep(&name, "/"), *value = getenv(variable);

	if (!value)
		return;

	autofree char *list = xstrdup(value);
	const char *separators = streq(variable, "KUBECONFIG") ? ":" : "";
	for (char *rest = list; rest;)
		hide_typed(places, strsep(&rest, separators), name ? name : "");
}

static void hide_state_in(struct rule_set *set, const char *parent, const char *name)
{
	autobuf struct buf ignored = { 0 };
	autofree char *folder = NULL;

	if (!parent || !parent[0] || path_make_absolute(parent, "", &folder, &ignored) < 0)
		return;

	autofree char *path = path_join(folder, name);
	rules_add_path(set, RULE_HIDE, path, "always hidden: runsbx's own state");
}

/* Every place that it may be in, since other runs may have other variables. */
static void hide_state(struct rule_set *set)
{
	autofree char *temporary = xasprintf("runsbx-%u", geteuid());
	autofree char *runtime = xasprintf("/run/user/%u", geteuid());

	hide_state_in(set, getenv("RUNSBX_STATE_DIR"), "");
	hide_state_in(set, getenv("XDG_RUNTIME_DIR"), "runsbx");
	hide_state_in(set, runtime, "runsbx");
	hide_state_in(set, getenv("TMPDIR"), temporary);
	hide_state_in(set, "/tmp", temporary);
}

void hidden_add_defaults(struct rule_set *set, bool system)
{
	__attribute__((cleanup(places_free))) struct places places = { .set = set,
								       .survey.fd = -1 };

	find_homes(&places);
	find_moved_folders(&places);
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++) {
		autofree char *names = xstrdup(secrets[i].names);

		places.reason = secrets[i].reason;
		for (char *rest = names; rest;) {
			char *name = strsep(&rest, " ");

			if (name[0] == '~')
				hide_in_homes(&places, name + strlen("~/"));
			else if (name[0] == '$')
				hide_by_variable(&places, name + 1);
			else if (system)
				hide_below(&places, "/", name + 1);
		}
	}
	hide_state(set);
}
