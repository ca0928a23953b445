#include "sentry/audit.h"

#include "fs/trail.h"
#include "net/egress.h"
#include "net/pattern.h"
#include "platform/denial.h"
#include "platform/procfs.h"
#include "sentry/requests.h"
#include "sentry/sandbox.h"
#include "sentry/task.h"

#include <signal.h>
#include <sys/wait.h>

/* A path that is forgotten only gets a second record. */
#define REMEMBERED_PROBES 65536

/* What one of a call's paths stands for. */
struct place {
	struct buf name; /* as the guest spelled it */
	struct buf path; /* as far as the walk has come */
	mode_t mode;     /* of what it found, or 0 */
};

/* The call that is being served. */
static struct {
	const struct task *task; /* NULL in the search for a command, which no process makes */
	uint64_t job;
	struct buf record;
	/* Walks past the second are an exec's, for interpreters. */
	struct place places[2];
	size_t walks;
	bool opens, may_create, connects;
} call;

static void stop_sandbox(void)
{
	/* runsbx has heard why from the writer. */
	if (!trap_is_over())
		sandbox_finish(SIGKILL, LIMIT_NONE);
}

/* From the sandbox's root, whatever root the guest has chosen. `rest` may be empty. */
static void spell(struct buf *out, const struct node *node, const char *rest)
{
	char path[PATH_MAX];
	const int length = node_path(node, NULL, path);

	buf_truncate(out, 0);
	if (length < 0)
		buf_printf(out, ".../%s", node->name ?: "");
	else
		buf_append(out, path, (size_t)length);
	rest += strspn(rest, "/");
	if (*rest && length != 1)
		buf_append(out, "/", 1);
	buf_append(out, rest, strlen(rest));
}

static void record_node(struct buf *record, const char *key, const struct node *node)
{
	autobuf struct buf path = { 0 };

	spell(&path, node, "");
	record_text(record, key, path.data);
}

static void walk_begun(const struct node *base, const char *text)
{
	if (++call.walks > ARRAY_SIZE(call.places))
		return;

	struct place *place = &call.places[call.walks - 1];
	buf_truncate(&place->name, 0);
	buf_append(&place->name, text, strlen(text));
	spell(&place->path, base, text);
	place->mode = 0;
}

static void walk_reached(const struct node *node, const char *name)
{
	if (call.walks > ARRAY_SIZE(call.places))
		return;

	struct place *place = &call.places[call.walks - 1];
	spell(&place->path, node, name ?: "");
	place->mode = name ? 0 : node->attr.mode;
}

static void begin_for(struct buf *record, const char *event, const struct process *process)
{
	record_begin(record, event, process->audit.job);
	record_number(record, "pid", (uint64_t)pid_to_guest(process->pid));
}

/* Whether the caller's job has yet to record that path under that name. */
static bool is_new(const struct buf *path, const struct buf *name)
{
	static uint64_t seen[REMEMBERED_PROBES];
	const uint64_t hash = hash_bytes(path->data, path->length,
					 hash_bytes(name->data, name->length, call.job));
	uint64_t *slot = &seen[hash % REMEMBERED_PROBES];
	const bool first = *slot != hash;

	*slot = hash;
	return first;
}

static void walk_followed(const struct node *link)
{
	/* A NUL, which no probe's name can be, so that a probe of the link hides no follow. */
	static const struct buf as_link = { .data = (char *)"", .length = 1 };
	autobuf struct buf path = { 0 };
	autobuf struct buf record = { 0 };

	spell(&path, link, "");
	if (!is_new(&path, &as_link))
		return;
	if (call.task)
		begin_for(&record, "follow", call.task->process);
	else
		record_begin(&record, "follow", call.job);
	record_text(&record, "path", path.data);
	record_send(&record);
}

static void hear_denial(const struct denial *denial)
{
	autobuf struct buf record = { 0 };

	if (denial->tracee)
		begin_for(&record, "denial", task_of(denial->tracee)->process);
	else
		record_begin(&record, "denial", 0);
	record_text(&record, "kind", denial_kind_name(denial->kind));
	record_text(&record, "subject", denial->subject);
	record_text(&record, "rule", denial->rule);
	record_text(&record, "flag", denial->flag);
	record_text(&record, "value", denial->value);
	if (denial->harmless)
		record_flag(&record, "harmless", true);
	record_send(&record);
}

static uint64_t job_of(pid_t pid)
{
	const struct process *process = process_find(pid);

	return process ? process->audit.job : 0;
}

void audit_start(int socket)
{
	static struct denial_listener listener = { .hear = hear_denial };

	record_open(socket, stop_sandbox);
	denial_listen(&listener);
	egress_name_senders(job_of);
}

void audit_begin_search(uint64_t job)
{
	static const struct trail_hooks trail = { walk_begun, walk_reached, walk_followed };

	if (!record_is_on())
		return;
	call.job = job;
	call.walks = 0;
	walk_set_trail(&trail);
}

void audit_end_search(void)
{
	walk_set_trail(NULL);
}

void audit_begin_call(const struct task *task)
{
	if (!record_is_on())
		return;
	call.task = task;
	call.opens = call.may_create = call.connects = false;
	buf_truncate(&call.record, 0);
	audit_begin_search(task->process->audit.job);
}

struct buf *audit_call(const char *event)
{
	if (call.task)
		begin_for(&call.record, event, call.task->process);
	return &call.record;
}

struct buf *audit_call_on(const char *event, const struct node *node)
{
	if (call.task && node && call.walks == 0)
		walk_begun(node, "");
	return audit_call(event);
}

static const char *access_name(int flags)
{
	if (flags & O_PATH)
		return "path";
	if ((flags & O_ACCMODE) == O_RDONLY)
		return "read";
	return (flags & O_ACCMODE) == O_WRONLY ? "write" : "read-write";
}

void audit_open(int flags)
{
	struct buf *record = audit_call("open");

	call.opens = true;
	call.may_create = flags & O_CREAT;
	record_text(record, "access", access_name(flags));
	if (flags & O_TRUNC)
		record_flag(record, "truncate", true);
	if (flags & O_APPEND)
		record_flag(record, "append", true);
}

static const char *type_name(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFREG:
		return "file";
	case S_IFDIR:
		return "folder";
	case S_IFLNK:
		return "symlink";
	case S_IFIFO:
		return "fifo";
	case S_IFSOCK:
		return "socket";
	case S_IFCHR:
	case S_IFBLK:
		return "device";
	default:
		return NULL;
	}
}

void audit_mode(struct buf *record, mode_t mode)
{
	char text[sizeof("7777")];

	if (record->length == 0)
		return;
	format_into(text, sizeof(text), "%04o", mode & ALLPERMS);
	record_text(record, "type", type_name(mode));
	record_text(record, "mode", text);
}

static void record_unix_address(struct buf *record, const struct address *address)
{
	const size_t start = offsetof(struct sockaddr_un, sun_path);
	const size_t size =
		MIN(address->length - MIN(address->length, start), sizeof(address->un.sun_path));
	char text[sizeof(address->un.sun_path)];

	memcpy(text, address->un.sun_path, size);
	record_text(record, "protocol", "unix");
	if (size > 0 && !text[0]) {
		text[0] = '@';
		record_bytes(record, FIELD_BYTES, "address", text, size);
	} else {
		record_bytes(record, FIELD_BYTES, "address", text, strnlen(text, size));
	}
}

void audit_socket(const char *event, int type, const struct address *address)
{
	struct buf *record = audit_call(event);
	char text[INET6_ADDRSTRLEN];

	if (record->length == 0)
		return;
	call.connects = true;
	if (address->family == AF_UNIX) {
		record_unix_address(record, address);
	} else if (address->family == AF_INET || address->family == AF_INET6) {
		const struct endpoint endpoint = endpoint_of(address);

		record_text(record, "protocol", type == SOCK_STREAM ? "tcp" : "udp");
		record_text(record, "address", ip_format(&endpoint.ip, text));
		record_number(record, "port", endpoint.port);
	} else {
		record_text(record, "protocol", "other");
	}
}

static void record_place(const struct place *place, const char *path_key, const char *name_key)
{
	record_text(&call.record, path_key, place->path.data);
	if (place->name.length > 0 && !streq(place->name.data, place->path.data))
		record_text(&call.record, name_key, place->name.data);
}

/*
 * A call that sleeps is served again from its start, and gets its record then. But the open of a
 * FIFO and a connection have begun by now, and the first is resumed without a walk.
 */
static bool is_due(long result)
{
	if (result == -ESLEEP)
		return call.connects ||
		       (call.opens && call.walks > 0 && S_ISFIFO(call.places[0].mode));
	return !call.opens || call.walks > 0 || result != -EDEFERRED;
}

static void complete_record(long result)
{
	const struct place *first = &call.places[0];
	const bool unfinished = result == -ESLEEP || result == -EDEFERRED;

	if (call.walks > 0)
		record_place(first, "path", "name");
	if (call.walks > 1 && call.task->tracee.call.nr != __NR_execve &&
	    call.task->tracee.call.nr != __NR_execveat)
		record_place(&call.places[1], "to", "to_name");
	if (call.opens && call.walks > 0)
		record_text(&call.record, "type", type_name(first->mode));
	if (call.may_create && unfinished && !first->mode)
		record_flag(&call.record, "created", true);
	record_error(&call.record, !unfinished ? result : call.connects ? -EINPROGRESS : 0);
}

void audit_end_call(long result)
{
	if (!call.task)
		return;
	audit_end_search();
	if (call.record.length > 0) {
		if (is_due(result))
			complete_record(result);
		else
			buf_truncate(&call.record, 0);
	} else if (call.walks == 1 && call.places[0].mode && result != -EDEFERRED &&
		   is_new(&call.places[0].path, &call.places[0].name)) {
		record_text(audit_call("probe"), "type", type_name(call.places[0].mode));
		record_place(&call.places[0], "path", "name");
	}
	call.task = NULL;
	record_send(&call.record);
}

static bool lives_are_hushed;

void audit_hush_lives(bool hush)
{
	lives_are_hushed = hush;
}

void audit_spawn(struct process *child, const struct process *parent)
{
	autobuf struct buf record = { 0 };

	child->audit = parent ? (struct process_audit){ parent->audit.job, parent->pid }
			      : (struct process_audit){ .job = child->audit.job };
	if (lives_are_hushed)
		return;
	begin_for(&record, "spawn", child);
	if (parent)
		record_number(&record, "parent", (uint64_t)pid_to_guest(parent->pid));
	record_send(&record);
}

/* From the copy that the host has made, which no other thread is left to change. */
static void record_arguments(struct buf *record, pid_t pid)
{
	autofree char *name = xasprintf("%d/cmdline", pid);
	autoclose int fd = check(openat(procfs_fd(), name, O_RDONLY | O_CLOEXEC));
	autobuf struct buf words = { 0 };

	/* With descriptors used up, a command would otherwise go unnamed. */
	if (fd < 0 || buf_read_all(&words, fd, RECORD_MAX_SIZE - 8 * PATH_MAX) < 0 ||
	    words.length == 0 || words.data[words.length - 1])
		kill(pid, SIGKILL);
	else
		record_bytes(record, FIELD_LIST, "args", words.data, words.length);
}

void audit_exec(const struct task *task, const struct audit_program *program)
{
	const struct process *process = task->process;
	autobuf struct buf record = { 0 };

	if (!record_is_on())
		return;
	begin_for(&record, "exec", process);
	if (process->audit.parent)
		record_number(&record, "parent", (uint64_t)pid_to_guest(process->audit.parent));
	record_node(&record, "path", program->file);
	record_text(&record, "name", program->name);
	record_arguments(&record, process->pid);
	record_node(&record, "folder", task->actor.fs->cwd);
	record_number(&record, "uid", task->actor.cred->uid.effective);
	if (program->program != program->file)
		record_node(&record, "interpreter", program->program);
	if (program->loader)
		record_node(&record, "loader", program->loader);
	record_send(&record);
}

void audit_exec_refused(const struct task *task, const struct node *file, long result)
{
	autobuf struct buf record = { 0 };

	/* The higher codes have the call made again. */
	if (!record_is_on() || result <= -ERESTARTSYS)
		return;
	begin_for(&record, "exec", task->process);
	record_node(&record, "path", file);
	record_error(&record, result);
	record_send(&record);
}

void audit_exit(const struct process *process, int status)
{
	autobuf struct buf record = { 0 };

	if (lives_are_hushed)
		return;
	begin_for(&record, "exit", process);
	if (WIFSIGNALED(status))
		record_number(&record, "signal", (uint64_t)WTERMSIG(status));
	else
		record_number(&record, "exit_code", (uint64_t)WEXITSTATUS(status));
	record_send(&record);
}

void audit_request(const struct request *request, const char *action, const char *path)
{
	autobuf struct buf record = { 0 };
	struct ucred caller;
	socklen_t size = sizeof(caller);

	if (!record_is_on())
		return;
	record_begin(&record, "request", 0);
	record_text(&record, "action", action);
	record_text(&record, "path", path);
	if (getsockopt(request->watch.fd, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0)
		record_number(&record, "caller", (uint64_t)caller.pid);
	record_send(&record);
}
