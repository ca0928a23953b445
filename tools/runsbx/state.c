#include "tools/runsbx/state.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool state_is_id(const char *text)
{
	const size_t length = strspn(text, ALPHANUMERIC "-");

	return length > 0 && length <= MAX_ID_LENGTH && !text[length] && text[0] != '-';
}

int state_check_id(const char *text, struct buf *why)
{
	if (state_is_id(text))
		return 0;
	return explain(
		why, -EINVAL,
		"'%.100s' is not a sandbox id; use up to %d letters, digits and hyphens, with "
		"no hyphen first",
		text, MAX_ID_LENGTH);
}

/* After su or sudo, a variable may still name another user's folder. */
static const char *folder_variable(const char *name, bool must_own)
{
	const char *value = getenv(name);
	struct stat folder;

	if (!value || value[0] != '/' || stat(value, &folder) < 0)
		return NULL;
	return must_own && folder.st_uid != geteuid() ? NULL : value;
}

/* hidden.c hides each of these places. */
static char *find_folder(void)
{
	const char *chosen = getenv("RUNSBX_STATE_DIR");

	if (chosen && chosen[0]) {
		autobuf struct buf ignored = { 0 };
		char *absolute = NULL;

		return path_make_absolute(chosen, "", &absolute, &ignored) < 0 ? xstrdup(chosen)
									       : absolute;
	}

	const char *runtime = folder_variable("XDG_RUNTIME_DIR", true);
	if (runtime)
		return path_join(runtime, "runsbx");

	const char *temporary = folder_variable("TMPDIR", false);
	return xasprintf("%s/runsbx-%u", temporary ? temporary : "/tmp", geteuid());
}

static void make_folders(const char *path)
{
	autofree char *copy = xstrdup(path);

	if (mkdir(path, S_IRWXU) == 0 || errno != ENOENT)
		return;
	for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		(void)mkdir(copy, S_IRWXU);
		*slash = '/';
	}
	(void)mkdir(path, S_IRWXU);
}

/* In a folder that all may write, another user may have laid a link. */
static bool is_private(int folder, const char *path)
{
	struct stat target, link;

	return fstat(folder, &target) == 0 && target.st_uid == geteuid() &&
	       !(target.st_mode & (S_IWGRP | S_IWOTH)) && lstat(path, &link) == 0 &&
	       (link.st_uid == geteuid() || link.st_uid == 0);
}

int state_open(bool create, struct buf *why)
{
	autofree char *path = find_folder();

	if (create)
		make_folders(path);

	autoclose int folder = check(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (folder == -ENOENT && !create)
		return folder;
	if (folder < 0)
		return explain(
			why, folder,
			"cannot use the state folder %s: %s; set RUNSBX_STATE_DIR to a folder "
			"of your own",
			path, strerror(-folder));
	if (!is_private(folder, path))
		return explain(why, -EPERM,
			       "another user can change the state folder %s; chmod 700 it if it is "
			       "yours, or set RUNSBX_STATE_DIR to one that is",
			       path);
	return take_fd(&folder);
}

/* By way of a descriptor, since the folder's path may be too long for an address. */
static struct sockaddr_un address_of(int fd, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	format_into(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d%s%s", fd,
		    name[0] ? "/" : "", name);
	return address;
}

/* Follows no link, which could lead a request and its descriptors to any other service. */
static int dial(int folder, const char *id, int type)
{
	autoclose int file = check(openat(folder, id, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	struct stat stat;

	if (file < 0)
		return file;
	if (fstat(file, &stat) < 0 || !S_ISSOCK(stat.st_mode))
		return -ENOTSOCK;

	const struct sockaddr_un address = address_of(file, "");
	autoclose int connection = check(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
	if (connection < 0)
		return connection;
	if (connect(connection, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	return take_fd(&connection);
}

static void unlock(const int *folder)
{
	(void)flock(*folder, LOCK_UN);
}

#define autounlock __attribute__((cleanup(unlock)))

static int lock(int folder)
{
	(void)TEMP_FAILURE_RETRY(flock(folder, LOCK_EX));
	return folder;
}

/* Under the lock, since a socket also refuses between its bind() and its listen(). */
static void clear_if_stale(int folder, const char *id)
{
	autoclose int connection = dial(folder, id, SOCK_STREAM | SOCK_NONBLOCK);

	if (connection == -ECONNREFUSED)
		(void)unlinkat(folder, id, 0);
}

int state_claim_as(int folder, const char *id, int type, ino_t *claim)
{
	const struct sockaddr_un address = address_of(folder, id);
	autoclose int listener = check(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	struct stat stat;

	if (listener < 0)
		return listener;

	autounlock const int locked = lock(folder);
	clear_if_stale(locked, id);

	const mode_t mask = umask(S_IXUSR | S_IRWXG | S_IRWXO);
	int err = check(bind(listener, (const struct sockaddr *)&address, sizeof(address)));
	umask(mask);
	if (err < 0)
		return err == -EADDRINUSE ? -EEXIST : err;
	if (listen(listener, SOMAXCONN) < 0 || fstatat(folder, id, &stat, AT_SYMLINK_NOFOLLOW) < 0)
		return last_error();
	*claim = stat.st_ino;
	return take_fd(&listener);
}

void state_release(int folder, const char *id, ino_t claim)
{
	autounlock const int locked = lock(folder);
	struct stat stat;

	if (fstatat(locked, id, &stat, AT_SYMLINK_NOFOLLOW) == 0 && stat.st_ino == claim)
		(void)unlinkat(locked, id, 0);
}

pid_t state_peer(int connection)
{
	struct ucred peer;

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) <
	    0)
		return last_error();
	return peer.uid == geteuid() ? peer.pid : -EPERM;
}

int state_connect_as(int folder, const char *id, int type)
{
	autoclose int connection = dial(folder, id, type);

	if (connection == -ECONNREFUSED) {
		autounlock const int locked = lock(folder);

		clear_if_stale(locked, id);
		return -ENOENT;
	}
	if (connection < 0)
		return connection == -ENOTSOCK ? -ENOENT : connection;
	return state_peer(connection) < 0 ? -EPERM : take_fd(&connection);
}

static int names_sandbox(const struct dirent *entry)
{
	return (entry->d_type == DT_SOCK || entry->d_type == DT_UNKNOWN) &&
	       state_is_id(entry->d_name);
}

void state_list(int folder, struct strlist *ids)
{
	autofree struct dirent **entries = NULL;
	const int count = scandirat(folder, ".", &entries, names_sandbox, alphasort);

	for (int i = 0; i < count; i++) {
		strlist_add(ids, xstrdup(entries[i]->d_name));
		free(entries[i]);
	}
}
