#include "net/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_AND_DIGITS
#define MAX_SPIFFE_ID 2048
#define REAP_INTERVAL_MS 2

static bool is_one_site(const struct pattern *host, enum secret_source source)
{
	if (host->kind == PATTERN_SUBDOMAINS)
		return source != SOURCE_IDENTITY;
	return host->kind != PATTERN_ANY && (host->kind != PATTERN_BLOCK || host->bits == 128);
}

/* Leaves in `name` what stands before the last '@'. */
static int split_hosts(const char *text, struct secret_spec *spec, enum secret_source source)
{
	*spec = (struct secret_spec){ .name = xstrdup(text), .source = source };

	char *at = strrchr(spec->name, '@');
	if (!at)
		return -EINVAL;
	*at = '\0';
	spec->host_list = at + 1;

	autofree char *list = xstrdup(spec->host_list);
	for (char *rest = list; rest;) {
		const char *item = strsep(&rest, ",");
		struct pattern host;

		if (pattern_parse(item + strspn(item, " "), &host) < 0 ||
		    !is_one_site(&host, source) || spec->host_count == SECRET_MAX_HOSTS)
			return -EINVAL;
		spec->hosts = xreallocarray(spec->hosts, spec->host_count + 1, sizeof(host));
		spec->hosts[spec->host_count++] = host;
	}
	return 0;
}

int secret_parse(const char *text, struct secret_spec *spec)
{
	if (split_hosts(text, spec, SOURCE_VARIABLE) < 0)
		return -EINVAL;

	char *source = spec->name;
	const char *name = strsep(&source, "=");

	if (!*name || isdigit((unsigned char)*name) || name[strspn(name, ALPHANUMERIC "_")])
		return -EINVAL;
	if (!source)
		return 0;
	spec->source = skip_prefix(source, "file:") ? SOURCE_FILE : SOURCE_COMMAND;
	spec->argument = skip_prefix(source, spec->source == SOURCE_FILE ? "file:" : "cmd:");
	return spec->argument && *spec->argument ? 0 : -EINVAL;
}

static bool is_spiffe_id(const char *text)
{
	const char *at = skip_prefix(text, "spiffe://");
	size_t length = at ? strspn(at, LOWER_AND_DIGITS "._-") : 0;

	if (!length || strlen(text) > MAX_SPIFFE_ID)
		return false;
	for (at += length; *at == '/'; at += length) {
		length = strspn(++at, ALPHANUMERIC "._-");
		/* An empty segment, "." or "..". */
		if (length <= 2 && strspn(at, ".") == length)
			return false;
	}
	return !*at;
}

int identity_parse(const char *text, struct secret_spec *spec)
{
	return split_hosts(text, spec, SOURCE_IDENTITY) == 0 && is_spiffe_id(spec->name) ? 0
											 : -EINVAL;
}

void secret_spec_free(struct secret_spec *spec)
{
	free(take_ptr(&spec->name));
	free(take_ptr(&spec->hosts));
}

const char *secret_tidy(struct buf *value)
{
	size_t start = 0, end = value->length;

	if (end > SECRET_MAX_SIZE)
		return "is longer than 16 KiB";
	while (end > 0 && isspace((unsigned char)value->data[end - 1]))
		end--;
	if (end == 0)
		return "is empty";
	while (isspace((unsigned char)value->data[start]))
		start++;
	memmove(value->data, value->data + start, end - start);
	buf_truncate(value, end - start);
	for (size_t i = 0; i < value->length; i++) {
		if (iscntrl((unsigned char)value->data[i]))
			return "has several lines or a control character";
	}
	return NULL;
}

static int describe_files(posix_spawn_file_actions_t *files, const struct secret_command *command,
			  int output)
{
	int err = posix_spawn_file_actions_adddup2(files, output, STDOUT_FILENO);

	if (!err)
		err = posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	if (!err && command->deadline)
		err = posix_spawn_file_actions_adddup2(files, STDIN_FILENO, STDERR_FILENO);
	if (!err)
		err = posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1);
	if (!err && command->folder)
		err = posix_spawn_file_actions_addchdir_np(files, command->folder);
	return err;
}

static void describe_process(posix_spawnattr_t *process, const struct secret_command *command)
{
	sigset_t signals;

	sigemptyset(&signals);
	posix_spawnattr_setsigmask(process, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(process, &signals);
	posix_spawnattr_setflags(process, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						  (command->deadline ? POSIX_SPAWN_SETPGROUP : 0));
}

static int start(const struct secret_command *command, pid_t *pid)
{
	char *const argv[] = { (char *)"sh", (char *)"-c", (char *)command->text, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t process;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];

	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&process);
	describe_process(&process, command);

	int err = describe_files(&files, command, theirs);
	if (!err)
		err = posix_spawn(pid, "/bin/sh", &files, &process, argv, command->envp);
	posix_spawnattr_destroy(&process);
	posix_spawn_file_actions_destroy(&files);
	return err ? -err : take_fd(&ours);
}

/* Waits up to `patience_ms` for input on `fd`, which may be -1. Returns whether there is any. */
static int await(const struct secret_command *command, int fd, int64_t patience_ms)
{
	struct pollfd slots[] = { { .fd = fd, .events = POLLIN }, { .fd = -1 } };

	if (command->deadline) {
		patience_ms = MIN(patience_ms, (command->deadline - monotonic_ns()) / NS_PER_MS);
		slots[1].fd = command->caller;
	}
	if (patience_ms <= 0)
		return -ETIMEDOUT;
	if (poll(slots, ARRAY_SIZE(slots), (int)patience_ms) < 0 && errno != EINTR)
		return last_error();
	return slots[1].revents ? -ECANCELED : slots[0].revents != 0;
}

static int collect(const struct secret_command *command, int fd, struct buf *output)
{
	char block[4096];

	while (output->length <= SECRET_MAX_SIZE) {
		const int ready = await(command, fd, INT_MAX);
		const long size = ready > 0 ? check_long(read(fd, block, sizeof(block))) : ready;

		if (size < 0 || (ready && size == 0))
			return (int)size;
		buf_append(output, block, (size_t)size);
	}
	return -EFBIG;
}

int secret_command_run(const struct secret_command *command, struct buf *output)
{
	/* Were it ignored, as a caller may leave it, there would be no status to wait for. */
	const sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	int status = 0;
	pid_t pid = 0;
	autoclose int fd = start(command, &pid);
	int err = fd < 0 ? fd : collect(command, fd, output);

	while (err == 0 && waitpid(pid, &status, WNOHANG) == 0)
		err = await(command, -1, REAP_INTERVAL_MS);
	if (err < 0 && fd >= 0) {
		kill(command->deadline ? -pid : pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	(void)signal(SIGCHLD, inherited);
	return err < 0 ? err : status;
}
