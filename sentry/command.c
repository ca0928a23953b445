#include "sentry/command.h"

#include <paths.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

size_t command_count_words(const char *const *words)
{
	size_t count = 0;

	while (words[count])
		count++;
	return count;
}

static const char **find_variable(const char **envp, const char *prefix)
{
	while (*envp && !skip_prefix(*envp, prefix))
		envp++;
	return envp;
}

void command_build_environment(struct command *command, const struct command_spec *spec,
			       const struct account *user)
{
	size_t count = command_count_words(spec->envp);

	command->envp = xcalloc(count + 3, sizeof(char *));
	memcpy(command->envp, spec->envp, count * sizeof(char *));
	if (spec->home_from_user) {
		command->home_variable = xasprintf("HOME=%s", user->home ? user->home : "/");
		*find_variable(command->envp, "HOME=") = command->home_variable;
	}
	if (spec->name_from_user) {
		command->user_variable = user->name ? xasprintf("USER=%s", user->name)
						    : xasprintf("USER=%u", user->cred->uid.real);
		*find_variable(command->envp, "USER=") = command->user_variable;
	}
}

static int prepare(const struct actor *actor, const char *text, struct exec_request **out)
{
	struct guest_path path;
	int err = guest_path_set(&path, text);

	return err < 0 ? err : exec_prepare(actor, &path, WALK_FOLLOW, out);
}

static bool exists(const struct actor *actor, const char *text)
{
	autonode struct node *node = NULL;
	struct guest_path path;

	return guest_path_set(&path, text) == 0 &&
	       vfs_lookup(actor, &path, WALK_FOLLOW, &node) == 0;
}

/* Leaves in command->script the candidate that the result is about, or NULL if none exists. */
static int search(const struct actor *actor, struct command *command, const char *name)
{
	const char *variable = *find_variable(command->envp, "PATH=");
	const char *dirs = variable ? variable + strlen("PATH=") : DEFAULT_PATH;
	int result = -ENOENT;

	if (!name[0] || strchr(name, '/'))
		dirs = "";
	for (;; dirs++) {
		int length = (int)strcspn(dirs, ":");
		autofree char *candidate =
			xasprintf("%.*s%s%s", length, dirs, length ? "/" : "", name);

		if (exists(actor, candidate)) {
			result = prepare(actor, candidate, &command->exec);
			free(command->script);
			command->script = take_ptr(&candidate);
			if (result != -EACCES && result != -ENOENT)
				return result;
		} else if (strchr(name, '/')) {
			return prepare(actor, candidate, &command->exec);
		}
		dirs += length;
		if (!*dirs)
			return result;
	}
}

/* A text file without "#!" is a shell script. Anything else would only make the shell babble. */
static bool is_text(const struct actor *actor, const char *text)
{
	struct guest_path path;
	char head[128];

	if (guest_path_set(&path, text) < 0)
		return false;
	autoclose int fd = vfs_open(actor, &path, &(struct open_request){ .flags = O_RDONLY });
	ssize_t length = fd < 0 ? -1 : read(fd, head, sizeof(head));
	return length >= 0 && !memchr(head, '\0', (size_t)length);
}

static int refuse(const char *name, bool found, int err, struct refusal *refusal)
{
	if (!found && (err == -ENOENT || err == -ENOTDIR))
		return refusal_set(refusal, EXIT_NOT_FOUND,
				   "%s: command not found; check the name%s", name,
				   strchr(name, '/') ? "" : " and PATH");
	if (err == -ENOENT)
		return refusal_set(
			refusal, EXIT_NOT_FOUND,
			"%s: its interpreter was not found; install it, or check the #! line "
			"(a Windows line ending spoils it)",
			name);
	return refusal_set(refusal, EXIT_CANNOT_RUN,
			   "%s: %s; name an executable x86-64 program or script", name,
			   strerror(-err));
}

int command_enter(const struct actor *actor, const char *workdir, struct refusal *refusal)
{
	autonode struct node *dir = NULL;
	struct guest_path path;
	int err = guest_path_set(&path, workdir);

	if (err == 0)
		err = vfs_lookup(actor, &path, WALK_FOLLOW | WALK_DIRECTORY, &dir);
	if (err == 0)
		err = node_permission(dir, actor->cred, X_OK);
	if (err < 0)
		return refusal_set(
			refusal, EXIT_RUNSBX_FAILED,
			"cannot enter '%s': %s; give -w a folder that the sandbox can see", workdir,
			strerror(-err));
	node_put(actor->fs->cwd);
	actor->fs->cwd = take_ptr(&dir);
	return 0;
}

int command_resolve(const struct actor *actor, const struct command_spec *spec,
		    const struct account *user, struct command *command, struct refusal *refusal)
{
	size_t count = command_count_words(spec->argv);

	command_build_environment(command, spec, user);
	int err = search(actor, command, spec->argv[0]);
	bool by_shell = err == -ENOEXEC && command->script && is_text(actor, command->script);

	if (by_shell)
		err = prepare(actor, _PATH_BSHELL, &command->exec);
	if (err < 0)
		return refuse(spec->argv[0], command->script, err, refusal);

	command->argv = xcalloc(count + 2, sizeof(char *));
	memcpy(command->argv + by_shell, spec->argv, count * sizeof(char *));
	if (by_shell) {
		command->argv[0] = _PATH_BSHELL;
		command->argv[1] = command->script;
	}
	return 0;
}

void command_free(struct command *command)
{
	exec_request_free(command->exec);
	free(command->argv);
	free(command->envp);
	free(command->script);
	free(command->home_variable);
	free(command->user_variable);
	*command = (struct command){ 0 };
}
