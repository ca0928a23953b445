#include "sentry/user.h"

#include "platform/buf.h"
#include "platform/x86_64/syscall_nr.h"
#include "sentry/sandbox.h"

#include <ctype.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>

static void close_stream(FILE **stream)
{
	if (*stream)
		(void)fclose(*stream);
}

static FILE *open_database(int image_fd, const char *path)
{
	const struct open_how how = {
		.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd = (int)syscall(__NR_openat2, image_fd, path, &how, sizeof(how));

	return fd < 0 ? NULL : fdopen(fd, "r");
}

static bool parse_id(const char *text, uint32_t *id)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);

	*id = (uint32_t)value;
	return isdigit((unsigned char)text[0]) && !*end && value < UINT32_MAX;
}

/* A bare number needs no entry, and is then its own group. */
static void find_user(int image_fd, const char *name, struct account *user, uid_t *uid, gid_t *gid)
{
	__attribute__((cleanup(close_stream))) FILE *file = open_database(image_fd, "etc/passwd");
	bool numeric = parse_id(name, uid);

	*gid = *uid;
	for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
		if (numeric ? entry->pw_uid == *uid : streq(entry->pw_name, name)) {
			*uid = entry->pw_uid;
			*gid = entry->pw_gid;
			user->name = xstrdup(entry->pw_name);
			user->home = xstrdup(entry->pw_dir ? entry->pw_dir : "/");
			return;
		}
	}
	if (!numeric)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "no user '%s' in the sandbox's /etc/passwd; give --user a name from "
			     "there, or a number",
			     name);
}

static struct account caller(int image_fd, bool with_entry)
{
	struct account user = { .cred = cred_new(geteuid(), getegid()) };
	int count = getgroups(0, NULL);
	autofree gid_t *groups = xcalloc((size_t)MAX(count, 1), sizeof(gid_t));

	if (count > 0 && getgroups(count, groups) == count)
		cred_set_groups(user.cred, groups, (size_t)count);
	if (with_entry) {
		autofree char *number = xasprintf("%u", geteuid());

		find_user(image_fd, number, &user, &(uid_t){ 0 }, &(gid_t){ 0 });
	}
	return user;
}

static gid_t find_group(int image_fd, const char *name)
{
	gid_t gid;

	if (parse_id(name, &gid))
		return gid;

	__attribute__((cleanup(close_stream))) FILE *file = open_database(image_fd, "etc/group");
	for (const struct group *entry; file && (entry = fgetgrent(file));) {
		if (streq(entry->gr_name, name))
			return entry->gr_gid;
	}
	sandbox_fail(EXIT_RUNSBX_FAILED,
		     "no group '%s' in the sandbox's /etc/group; give --user a name from there, or "
		     "a number",
		     name);
}

static void join_groups(int image_fd, const struct account *user)
{
	__attribute__((cleanup(close_stream))) FILE *file = open_database(image_fd, "etc/group");
	autobuf struct buf groups = { 0 };

	buf_put_u32(&groups, user->cred->gid.real);
	for (const struct group *entry; file && (entry = fgetgrent(file));) {
		for (char **member = entry->gr_mem; *member; member++) {
			if (streq(*member, user->name) && entry->gr_gid != user->cred->gid.real)
				buf_put_u32(&groups, entry->gr_gid);
		}
	}
	cred_set_groups(user->cred, (const void *)groups.data, groups.length / sizeof(gid_t));
}

struct account user_resolve(int image_fd, const struct command_spec *spec)
{
	const char *text = spec->user;
	autofree char *name = xstrdup(text);
	char *colon = strchr(name, ':');
	struct account user = { 0 };
	uid_t uid;
	gid_t gid;

	if (!text[0])
		return caller(image_fd, spec->home_from_user || spec->name_from_user);
	if (colon)
		*colon = '\0';
	find_user(image_fd, name, &user, &uid, &gid);
	user.cred = cred_new(uid, colon ? find_group(image_fd, colon + 1) : gid);
	if (user.name && !colon)
		join_groups(image_fd, &user);
	return user;
}
