#include "tools/inside/user.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tools/inside/reply.h"
#include "tools/runsbx/paths.h"

#define PASSWD "/etc/passwd"
#define GROUP "/etc/group"
#define MAX_DATABASE_SIZE (8u << 20)

#define USUAL_NAME "user"
#define USUAL_HOME "/home/" USUAL_NAME
#define FIRST_ORDINARY_ID 1000

/* The fields of a line. A group's fourth is its members. */
enum field {
	FIELD_NAME,
	FIELD_ID = 2,
	FIELD_GROUP,
	FIELD_HOME = 5,
	FIELD_SHELL
};

struct account {
	const char *name, *home, *shell;
	uid_t uid;
	gid_t gid;
};

static struct account current;

/* A file that is missing reads as empty. */
static void load(const char *path, struct buf *text)
{
	autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	buf_truncate(text, 0);
	buf_extend(text, 0);
	if (fd >= 0 && buf_read_all(text, fd, MAX_DATABASE_SIZE) == -EFBIG)
		fail(-EFBIG, "read", path);
}

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static char *field_of(const char *line, enum field field)
{
	for (unsigned int i = 0; i < field; i++) {
		line += strcspn(line, ":\n");
		line += *line == ':';
	}
	return xasprintf("%.*s", (int)strcspn(line, ":\r\n"), line);
}

/* An id that cannot be read must not pass for root's. */
static uint32_t id_of(const char *line, enum field field)
{
	autofree char *text = field_of(line, field);
	char *end;
	const unsigned long long id = strtoull(text, &end, 10);

	return end == text || *end || id > UINT32_MAX ? UINT32_MAX : (uint32_t)id;
}

static const char *find_name(const struct buf *text, const char *name)
{
	for (const char *line = text->data; *line; line = next_line(line)) {
		autofree char *own = field_of(line, FIELD_NAME);

		if (streq(own, name) && id_of(line, FIELD_ID) != UINT32_MAX)
			return line;
	}
	return NULL;
}

static const char *find_id(const struct buf *text, uint32_t id)
{
	for (const char *line = text->data; *line; line = next_line(line)) {
		if (id_of(line, FIELD_ID) == id)
			return line;
	}
	return NULL;
}

static bool look_up(const char *name, struct buf *passwd)
{
	load(PASSWD, passwd);

	const char *line = find_name(passwd, name);
	if (!line || id_of(line, FIELD_GROUP) == UINT32_MAX)
		return false;
	current = (struct account){ name, field_of(line, FIELD_HOME), field_of(line, FIELD_SHELL),
				    id_of(line, FIELD_ID), id_of(line, FIELD_GROUP) };
	return true;
}

/* Before any other line with its id, so that the id goes by this name. Readers see old or new. */
static void add_line(const char *path, const struct buf *text, uint32_t id, const char *line)
{
	autofree char *temporary = xasprintf("%s+", path);
	autobuf struct buf changed = { 0 };
	const char *rest = find_id(text, id) ?: text->data + text->length;
	autoclose int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644);

	buf_append(&changed, text->data, (size_t)(rest - text->data));
	if (rest > text->data && rest[-1] != '\n')
		buf_printf(&changed, "\n");
	buf_printf(&changed, "%s\n%s", line, rest);
	if (fd >= 0 &&
	    (write_all(fd, changed.data, changed.length) < 0 || rename(temporary, path) < 0))
		(void)unlink(temporary);
}

static const char *default_shell(void)
{
	return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/* What a read-only sandbox refuses is done without. */
static void make_usual_user(uid_t uid, gid_t gid)
{
	autobuf struct buf passwd = { 0 };
	autobuf struct buf groups = { 0 };

	path_make_parents(PASSWD, 0755);

	/* Another request may be at it too. */
	autoclose int lock = open("/etc", O_RDONLY | O_DIRECTORY);
	(void)flock(lock, LOCK_EX);
	if (look_up(USUAL_NAME, &passwd))
		return;
	load(GROUP, &groups);
	if (uid == 0) {
		for (uid = FIRST_ORDINARY_ID; find_id(&passwd, uid) || find_id(&groups, uid);)
			uid++;
		gid = uid;
	}
	current = (struct account){ USUAL_NAME, USUAL_HOME, default_shell(), uid, gid };
	path_make_parents(USUAL_HOME "/", 0755);
	if (chown(USUAL_HOME, uid, gid) < 0 && errno == EROFS)
		return;

	autofree char *group = xasprintf(USUAL_NAME ":*:%u:", gid);
	autofree char *user =
		xasprintf(USUAL_NAME ":*:%u:%u::" USUAL_HOME ":%s", uid, gid, current.shell);
	if (gid != 0 && !find_name(&groups, USUAL_NAME))
		add_line(GROUP, &groups, gid, group);
	add_line(PASSWD, &passwd, uid, user);
}

static void join_groups(void)
{
	autofree char *wanted = xasprintf(",%s,", current.name);
	autobuf struct buf text = { 0 };
	autobuf struct buf ids = { 0 };

	load(GROUP, &text);
	buf_put_u32(&ids, current.gid);
	for (const char *line = text.data; *line; line = next_line(line)) {
		autofree char *members = field_of(line, FIELD_GROUP);
		autofree char *list = xasprintf(",%s,", members);

		if (strstr(list, wanted) && id_of(line, FIELD_ID) != UINT32_MAX)
			buf_put_u32(&ids, id_of(line, FIELD_ID));
	}
	must(setgroups(ids.length / sizeof(gid_t), (const void *)ids.data), "become", current.name);
}

static void take_back_file_rights(void)
{
	const uint32_t rights = CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER);
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { rights, rights, 0 } };

	must((int)syscall(SYS_capset, &header, sets), "become", current.name);
}

void user_become(const char *who, enum user_rights rights)
{
	autofree char *uid = field_of(who, 0);
	autofree char *gid = field_of(who, 1);
	const char *name = who + MIN(strlen(uid) + strlen(gid) + 2, strlen(who));
	autobuf struct buf passwd = { 0 };

	umask(S_IWGRP | S_IWOTH);
	if (!look_up(name, &passwd)) {
		if (streq(name, "root"))
			current = (struct account){ name, "/root", default_shell(), 0, 0 };
		else if (streq(name, USUAL_NAME))
			make_usual_user(number_argument(uid), number_argument(gid));
		else
			refuse(-ENOKEY, "the sandbox has no user '%.100s'", name);
	}
	join_groups();
	must(setgid(current.gid), "become", name);
	if (rights == RIGHTS_TO_ANY_FILE)
		must(prctl(PR_SET_KEEPCAPS, 1), "become", name);
	must(setuid(current.uid), "become", name);
	if (rights == RIGHTS_TO_ANY_FILE)
		take_back_file_rights();
	/* As at a login. */
	if (current.home[0] != '/' || chdir(current.home) < 0)
		current.home = "/";
}

void user_set_variables(char *const *given, size_t count)
{
	const char *const variables[][2] = {
		{ "HOME", current.home },
		{ "USER", current.name },
		{ "LOGNAME", current.name },
		{ "SHELL", current.shell },
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables) && current.name; i++) {
		bool is_given = false;

		for (size_t k = 0; k < count; k++)
			is_given |= streq(given[k], variables[i][0]);
		if (!is_given)
			must(setenv(variables[i][0], variables[i][1], true), "set",
			     variables[i][0]);
	}
}

const char *user_home(void)
{
	return current.home ?: home_folder() ?: "/";
}

struct names {
	const char *path;
	struct buf text;
	uint32_t last_id;
	char *last_name;
};

static const char *name_in(struct names *names, uint32_t id)
{
	if (names->last_name && names->last_id == id)
		return names->last_name;
	if (!names->text.data)
		load(names->path, &names->text);

	const char *line = find_id(&names->text, id);
	free(names->last_name);
	names->last_id = id;
	return names->last_name = line ? field_of(line, FIELD_NAME) : xasprintf("%u", id);
}

const char *user_name(uid_t uid)
{
	static struct names users = { .path = PASSWD };

	return name_in(&users, uid);
}

const char *group_name(gid_t gid)
{
	static struct names groups = { .path = GROUP };

	return name_in(&groups, gid);
}
