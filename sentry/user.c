#include "sentry/user.h"

#include "fs/vfs.h"
#include "platform/buf.h"
#include "platform/x86_64/syscall_nr.h"

#include <ctype.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>

/* Room for some 100,000 accounts. */
#define MAX_DATABASE_SIZE (8u << 20)

/* Where the databases are: in the sandbox's own tree if there is an `actor`, else in the image. */
struct source {
	int image_fd;
	const struct actor *actor;
	struct refusal *refusal;
};

static void close_stream(FILE **stream)
{
	if (*stream)
		(void)fclose(*stream);
}

/* A guest may have put anything there, and may be adding to it: so this yields a bounded copy. */
static FILE *open_inside(const struct actor *actor, const char *text)
{
	autonode struct node *node = NULL;
	autobuf struct buf content = { 0 };
	struct guest_path path;

	if (guest_path_set(&path, text) < 0 ||
	    vfs_lookup(actor, &path, WALK_FOLLOW | WALK_NO_MAGICLINKS, &node) < 0 ||
	    !S_ISREG(node->attr.mode) || !node->ops->open)
		return NULL;

	autoclose int fd = node->ops->open(node, actor, O_RDONLY | O_NONBLOCK);
	if (fd < 0 || buf_read_all(&content, fd, MAX_DATABASE_SIZE) < 0 || !content.length)
		return NULL;

	FILE *copy = fmemopen(NULL, content.length + 1, "w+");
	if (copy &&
	    (fwrite(content.data, content.length, 1, copy) != 1 || fseek(copy, 0, SEEK_SET)))
		(void)fclose(take_ptr(&copy));
	return copy;
}

static FILE *open_database(const struct source *source, const char *path)
{
	if (source->actor)
		return open_inside(source->actor, path);

	const struct open_how how = {
		.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd = (int)syscall(__NR_openat2, source->image_fd, path, &how, sizeof(how));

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
static int find_user(const struct source *source, const char *name, struct account *user,
		     uid_t *uid, gid_t *gid)
{
	__attribute__((cleanup(close_stream))) FILE *file = open_database(source, "etc/passwd");
	bool numeric = parse_id(name, uid);

	*gid = *uid;
	for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
		if (numeric ? entry->pw_uid == *uid : streq(entry->pw_name, name)) {
			*uid = entry->pw_uid;
			*gid = entry->pw_gid;
			user->name = xstrdup(entry->pw_name);
			user->home = xstrdup(entry->pw_dir ? entry->pw_dir : "/");
			return 0;
		}
	}
	if (numeric)
		return 0;
	return refusal_set(source->refusal, EXIT_RUNSBX_FAILED,
			   "no user '%s' in the sandbox's /etc/passwd; give --user a name from "
			   "there, or a number",
			   name);
}

static struct account caller(const struct source *source, bool with_entry)
{
	struct account user = { .cred = cred_new(geteuid(), getegid()) };
	int count = getgroups(0, NULL);
	autofree gid_t *groups = xcalloc((size_t)MAX(count, 1), sizeof(gid_t));

	if (count > 0 && getgroups(count, groups) == count)
		cred_set_groups(user.cred, groups, (size_t)count);
	if (with_entry) {
		autofree char *number = xasprintf("%u", geteuid());

		(void)find_user(source, number, &user, &(uid_t){ 0 }, &(gid_t){ 0 });
	}
	return user;
}

static int find_group(const struct source *source, const char *name, gid_t *gid)
{
	if (parse_id(name, gid))
		return 0;

	__attribute__((cleanup(close_stream))) FILE *file = open_database(source, "etc/group");
	for (const struct group *entry; file && (entry = fgetgrent(file));) {
		if (streq(entry->gr_name, name)) {
			*gid = entry->gr_gid;
			return 0;
		}
	}
	return refusal_set(
		source->refusal, EXIT_RUNSBX_FAILED,
		"no group '%s' in the sandbox's /etc/group; give --user a name from there, or "
		"a number",
		name);
}

static void join_groups(const struct source *source, const struct account *user)
{
	__attribute__((cleanup(close_stream))) FILE *file = open_database(source, "etc/group");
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

static int resolve(const struct source *source, const struct command_spec *spec,
		   struct account *user)
{
	autofree char *name = xstrdup(spec->user);
	char *colon = strchr(name, ':');
	uid_t uid;
	gid_t gid;

	if (!name[0]) {
		*user = caller(source, spec->home_from_user || spec->name_from_user);
		return 0;
	}
	if (colon)
		*colon = '\0';

	int err = find_user(source, name, user, &uid, &gid);
	if (err == 0 && colon)
		err = find_group(source, colon + 1, &gid);
	if (err < 0)
		return err;
	user->cred = cred_new(uid, gid);
	if (user->name && !colon)
		join_groups(source, user);
	return 0;
}

struct account user_resolve(int image_fd, const struct command_spec *spec)
{
	struct account user = { 0 };
	struct refusal refusal;

	if (resolve(&(struct source){ .image_fd = image_fd, .refusal = &refusal }, spec, &user) < 0)
		sandbox_refuse(&refusal);
	return user;
}

int user_resolve_inside(const struct actor *actor, const struct command_spec *spec,
			struct account *user, struct refusal *refusal)
{
	return resolve(&(struct source){ .actor = actor, .refusal = refusal }, spec, user);
}

void account_free_names(struct account *user)
{
	free(take_ptr(&user->name));
	free(take_ptr(&user->home));
}
