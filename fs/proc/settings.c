/* The files of /proc/PID that a guest may write. A value that Linux would refuse is ignored. */
#include "fs/proc/task.h"
#include "platform/procfs.h"

#define DEFAULT_COREDUMP_FILTER 0x33
#define COREDUMP_FILTER_BITS 0x1ff
#define MAX_OOM_SCORE_ADJ 1000

static bool parse_number(const char *text, long long min, long long max, long long *value)
{
	char *end;

	*value = strtoll(text, &end, 0);
	return end != text && !*end && *value >= min && *value <= max;
}

static int read_host_name(pid_t tid, char out[PROC_NAME_SIZE])
{
	char line[PROC_NAME_SIZE + 1];
	ssize_t length = procfs_read(tid, "comm", line, sizeof(line));

	if (length <= 0)
		return -ESRCH;
	line[length - 1] = '\0';
	memcpy(out, line, (size_t)length);
	return 0;
}

const char *proc_written_name(const struct proc_task *task)
{
	struct proc_name *name = task->name;
	char host[PROC_NAME_SIZE];

	if (!name || !name->written)
		return NULL;
	name->written = read_host_name(task->tid, host) == 0 && streq(host, name->host_text);
	return name->written ? name->text : NULL;
}

int proc_show_comm(const struct pseudo_request *request, struct buf *out)
{
	const char *name = proc_written_name(&request->task);

	if (!name)
		return pseudo_read_host(request, out);
	buf_printf(out, "%s\n", name);
	return 0;
}

void proc_store_comm(const struct pseudo_request *request, const char *value)
{
	struct proc_name *name = request->task.name;

	if (!name || request->node->finder != request->task.pid)
		return;
	format_into(name->text, sizeof(name->text), "%.*s", PROC_NAME_SIZE - 1, value);
	name->written = read_host_name(request->task.tid, name->host_text) == 0;
}

int proc_show_oom_score_adj(const struct pseudo_request *request, struct buf *out)
{
	buf_printf(out, "%d\n", request->task.settings->oom_score_adj);
	return 0;
}

void proc_store_oom_score_adj(const struct pseudo_request *request, const char *value)
{
	long long number;

	if (parse_number(value, -MAX_OOM_SCORE_ADJ, MAX_OOM_SCORE_ADJ, &number))
		request->task.settings->oom_score_adj = (int)number;
}

int proc_show_coredump_filter(const struct pseudo_request *request, struct buf *out)
{
	const struct proc_settings *settings = request->task.settings;

	buf_printf(out, "%08x\n",
		   settings->has_coredump_filter ? settings->coredump_filter
						 : DEFAULT_COREDUMP_FILTER);
	return 0;
}

void proc_store_coredump_filter(const struct pseudo_request *request, const char *value)
{
	struct proc_settings *settings = request->task.settings;
	long long number;

	if (!parse_number(value, 0, UINT32_MAX, &number))
		return;
	settings->coredump_filter = (uint32_t)number & COREDUMP_FILTER_BITS;
	settings->has_coredump_filter = true;
}

int proc_show_loginuid(const struct pseudo_request *request, struct buf *out)
{
	const struct proc_settings *settings = request->task.settings;

	buf_printf(out, "%u", settings->has_loginuid ? settings->loginuid : UINT32_MAX);
	return 0;
}

void proc_store_loginuid(const struct pseudo_request *request, const char *value)
{
	struct proc_settings *settings = request->task.settings;
	long long number;

	if (!parse_number(value, 0, UINT32_MAX, &number))
		return;
	if (settings->has_loginuid && !cred_capable(request->task.cred, CAP_AUDIT_CONTROL))
		return;
	settings->loginuid = (uint32_t)number;
	settings->has_loginuid = number != UINT32_MAX;
}
