/* stat, status, limits and children: the host's text, with what is virtual put in its place. */
#include "fs/proc/task.h"
#include "platform/alias.h"
#include "platform/procfs.h"

#include <inttypes.h>

/* Fields of stat, numbered as in proc(5). */
enum stat_field {
	STAT_STATE = 3,
	STAT_PPID = 4,
	STAT_PGRP = 5,
	STAT_SESSION = 6,
	STAT_TPGID = 8,
	STAT_STARTCODE = 26,
	STAT_KSTKEIP = 30,
	STAT_START_DATA = 45,
	STAT_EXIT_CODE = 52,
};

static pid_t guest_id(const char *host_id)
{
	pid_t id = (pid_t)strtol(host_id, NULL, 10);

	return id > 0 ? proc_source->to_guest(id) : id;
}

/* The host sees a task that waits for the sentry as asleep or traced. */
static char state_letter(const struct pseudo_request *request, char host_state)
{
	if (request->task.tid == request->actor->tid)
		return 'R';
	if (host_state == 't')
		return request->task.stop_state;
	return host_state;
}

static bool is_private(int field)
{
	return (field >= STAT_STARTCODE && field <= STAT_KSTKEIP) ||
	       (field >= STAT_START_DATA && field <= STAT_EXIT_CODE);
}

static void append_stat_fields(const struct pseudo_request *request, char *fields, struct buf *out)
{
	bool inspectable = proc_source->may_inspect(request->actor, request->task.tid);
	int field = STAT_STATE;

	for (const char *value; (value = strsep(&fields, " \n")) && *value; field++) {
		if (field == STAT_STATE)
			buf_printf(out, " %c", state_letter(request, value[0]));
		else if (field <= STAT_SESSION || field == STAT_TPGID)
			buf_printf(out, " %d", guest_id(value));
		else
			buf_printf(out, " %s", is_private(field) && !inspectable ? "0" : value);
	}
	buf_printf(out, "\n");
}

int proc_show_stat(const struct pseudo_request *request, struct buf *out)
{
	autobuf struct buf host = { 0 };
	int err = pseudo_read_host(request, &host);

	if (err < 0)
		return err;

	/* The name may hold anything, parentheses too. */
	const char *name_start = strchr(host.data, '(');
	char *name_end = strrchr(host.data, ')');
	const char *written = proc_written_name(&request->task);

	if (!name_start || !name_end || name_end[1] != ' ')
		return -EIO;
	*name_end = '\0';
	buf_printf(out, "%d (%s)", proc_source->to_guest(request->task.tid),
		   written ? written : name_start + 1);
	append_stat_fields(request, name_end + 2, out);
	return 0;
}

static bool is_aliased(pid_t host)
{
	return proc_source->to_guest(host) != host;
}

/* Whether the host's stat has an id that the guest knows otherwise. */
static bool shows_alias(pid_t tid)
{
	struct process_stat stat;

	return alias_count() > 0 &&
	       (is_aliased(tid) || procfs_process_stat(tid, &stat) < 0 || is_aliased(stat.parent) ||
		is_aliased(stat.group) || is_aliased(stat.session));
}

/* Programs sample their own CPU time by rewinding this file, which only the host's allows. */
int proc_open_stat(const struct pseudo_request *request, int flags)
{
	const struct proc_task *task = &request->task;

	if (task->pid == request->actor->pid && !shows_alias(task->tid) && !proc_written_name(task))
		return pseudo_open_host(request, flags);
	return pseudo_open_snapshot(request, flags);
}

static const char *state_name(char letter)
{
	switch (letter) {
	case 'R':
		return "running";
	case 'T':
		return "stopped";
	case 't':
		return "tracing stop";
	default:
		return "sleeping";
	}
}

static void append_name(struct buf *out, const char *name)
{
	for (; *name; name++)
		buf_printf(out, "%s%c", *name == '\\' ? "\\" : "", *name);
}

static bool is_id_key(const char *key)
{
	static const char *const keys[] = {
		"Tgid", "Ngid", "Pid", "PPid", "NStgid", "NSpid", "NSpgid", "NSsid",
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (streq(key, keys[i]))
			return true;
	return false;
}

/* These two return false if `key` is not theirs. */
static bool append_capabilities(const struct cred *cred, const char *key, struct buf *out)
{
	const struct {
		const char *key;
		uint64_t set;
	} sets[] = {
		{ "CapInh", cred->cap_inheritable }, { "CapPrm", cred->cap_permitted },
		{ "CapEff", cred->cap_effective },   { "CapBnd", cred->cap_bounding },
		{ "CapAmb", cred->cap_ambient },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		if (streq(key, sets[i].key)) {
			buf_printf(out, "%016" PRIx64, sets[i].set);
			return true;
		}
	}
	return false;
}

static bool append_credential(const struct cred *cred, const char *key, struct buf *out)
{
	if (streq(key, "Uid") || streq(key, "Gid")) {
		const struct ids *ids = streq(key, "Uid") ? &cred->uid : &cred->gid;

		buf_printf(out, "%u\t%u\t%u\t%u", ids->real, ids->effective, ids->saved, ids->fs);
		return true;
	}
	if (!streq(key, "Groups"))
		return append_capabilities(cred, key, out);
	for (size_t i = 0; i < cred->group_count; i++)
		buf_printf(out, "%s%u", i ? " " : "", cred->groups[i]);
	buf_printf(out, " ");
	return true;
}

static void append_status_value(const struct pseudo_request *request, const char *key,
				const char *value, struct buf *out)
{
	const struct proc_task *task = &request->task;
	const char *name = streq(key, "Name") ? proc_written_name(task) : NULL;
	char state = state_letter(request, value[0]);

	if (name)
		append_name(out, name);
	else if (streq(key, "State") && state != value[0])
		buf_printf(out, "%c (%s)", state, state_name(state));
	else if (streq(key, "Umask") && task->actor)
		buf_printf(out, "%04o", task->actor->fs->umask);
	else if (streq(key, "TracerPid"))
		buf_printf(out, "%d", task->tracer ? proc_source->to_guest(task->tracer) : 0);
	else if (is_id_key(key))
		buf_printf(out, "%d", guest_id(value));
	else if (!append_credential(task->cred, key, out))
		buf_printf(out, "%s", value);
}

int proc_show_status(const struct pseudo_request *request, struct buf *out)
{
	autobuf struct buf host = { 0 };
	int err = pseudo_read_host(request, &host);

	for (char *cursor = host.data, *line; (line = proc_next_line(&cursor));) {
		char *separator = strstr(line, ":\t");

		if (!separator)
			continue;
		*separator = '\0';
		buf_printf(out, "%s:\t", line);
		append_status_value(request, line, separator + 2, out);
		buf_printf(out, "\n");
	}
	return err;
}

static void append_limit(struct buf *out, rlim_t limit)
{
	if (limit == RLIM_INFINITY)
		buf_printf(out, "%-20s ", "unlimited");
	else
		buf_printf(out, "%-20lu ", limit);
}

int proc_show_limits(const struct pseudo_request *request, struct buf *out)
{
	static const char core[] = "Max core file size";
	autobuf struct buf host = { 0 };
	int err = pseudo_read_host(request, &host);

	for (char *cursor = host.data, *line; (line = proc_next_line(&cursor));) {
		if (!skip_prefix(line, core)) {
			buf_printf(out, "%s\n", line);
			continue;
		}
		buf_printf(out, "%-25s ", core);
		append_limit(out, request->task.core_limit.rlim_cur);
		append_limit(out, request->task.core_limit.rlim_max);
		buf_printf(out, "%-10s\n", "bytes");
	}
	return err;
}

int proc_show_children(const struct pseudo_request *request, struct buf *out)
{
	autobuf struct buf host = { 0 };
	int err = pseudo_read_host(request, &host);

	for (char *cursor = host.data, *id; (id = strsep(&cursor, " ")) && *id;)
		buf_printf(out, "%d ", guest_id(id));
	return err;
}
