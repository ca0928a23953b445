#include "sentry/files.h"

#include "fs/change.h"
#include "fs/export.h"
#include "fs/handle.h"
#include "fs/import.h"
#include "fs/layer.h"
#include "fs/mapping.h"
#include "fs/overlay.h"
#include "sentry/sandbox.h"
#include "sentry/task.h"

#include <poll.h>

#define IN_FLIGHT_RETRY_NS NS_PER_MS

/* An export or an import under way. It goes on when the guests are gone. */
struct job {
	struct request *request;
	struct export *export;
	struct import *import;
	struct watch watch;
	struct timer timer;
};

static int layer_socket = -1;

/* Has root's rights in the sandbox, and owns what it makes as the caller's files appear owned. */
static const struct actor *owner(void)
{
	static struct waiter unused;
	static struct actor actor = { .waiter = &unused };

	if (!actor.cred) {
		struct node *root = container_of(mount_table()->next, struct mount, link)->root;

		actor.cred = cred_new(uid_from_host(geteuid()), gid_from_host(getegid()));
		actor.cred->cap_effective = CRED_ALL_CAPS;
		actor.fs = fs_context_new(root, root, 0);
	}
	return &actor;
}

static void job_end(struct job *job)
{
	watch_stop(&job->watch);
	timer_stop(&job->timer);
	if (job->export)
		export_free(job->export);
	if (job->import)
		import_free(job->import);
	free(job);
}

static void job_step(struct job *job)
{
	int err = job->export ? export_step(job->export) : import_step(job->import);

	if (err == -EAGAIN && watch_start(&job->watch, job->export ? EPOLLOUT : EPOLLIN) == 0)
		return;
	if (err == -EINPROGRESS || err == -ETOOMANYREFS) {
		watch_stop(&job->watch);
		timer_start(&job->timer,
			    err == -EINPROGRESS ? 0 : monotonic_ns() + IN_FLIGHT_RETRY_NS);
		return;
	}
	if (job->import && err == 0)
		request_answer(job->request, CONTROL_DONE, NULL);
	else if (job->import && import_failure(job->import))
		request_fail(job->request, EXIT_RUNSBX_FAILED, "%s", import_failure(job->import));
	else
		request_end(job->request);
	job_end(job);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	job_step(container_of(watch, struct job, watch));
}

static void on_timer(struct timer *timer)
{
	job_step(container_of(timer, struct job, timer));
}

/* Returns NULL, having refused the request, unless `payload` was well formed. */
static struct job *job_new(struct request *request, const struct reader *payload)
{
	if (reader_finish(payload) < 0 || request->message.fd_count != 1 ||
	    list_empty(mount_table())) {
		request_fail(request, EXIT_RUNSBX_FAILED,
			     "the request for files is malformed; use the runsbx that started the "
			     "sandbox");
		return NULL;
	}

	struct job *job = xcalloc(1, sizeof(*job));
	job->request = request;
	job->watch = (struct watch){ .fd = take_fd(&request->message.fds[0]),
				     .ready = on_ready,
				     .lasting = true };
	job->timer = (struct timer){ .fire = on_timer, .lasting = true };
	return job;
}

static struct reader payload_of(const struct request *request)
{
	return reader_of(request->message.payload.data, request->message.payload.length);
}

/* So that a fork need ask the host about only those files that guests are using. */
static void sight_files_in_use(void)
{
	handle_forget_sightings();
	task_survey();
	list_for_each(process, process_list(), struct process, sibling) {
		const struct task *task = process_any_task(process);

		if (task)
			mapping_sight_all(task->tracee.tid);
	}
}

void files_serve_export(struct request *request)
{
	static const char *const actions[] = {
		[EXPORT_CHANGES] = "export",
		[EXPORT_FOR_FORK] = "fork",
		[EXPORT_TREE] = "copy-out",
	};
	struct reader payload = payload_of(request);
	const uint32_t kind = reader_u32(&payload);
	const char *path = reader_string(&payload);

	payload.failed |= kind > EXPORT_TREE;

	struct job *job = job_new(request, &payload);
	if (!job)
		return;
	audit_request(request, actions[kind], kind == EXPORT_TREE ? path : NULL);
	request_reply(request, CONTROL_DONE, NULL, NULL, 0);
	if (kind == EXPORT_TREE)
		overlay_expire();
	if (kind == EXPORT_FOR_FORK && !trap_is_over())
		sight_files_in_use();
	job->export = kind == EXPORT_TREE ? export_tree(job->watch.fd, owner(), path)
					  : export_changes(job->watch.fd, owner()->fs->root,
							   kind == EXPORT_FOR_FORK);
	job_step(job);
}

struct export *files_export_for_checkpoint(int socket, bool for_fork)
{
	if (for_fork)
		sight_files_in_use();
	return export_for_checkpoint(socket, owner()->fs->root, for_fork);
}

void files_serve_import(struct request *request)
{
	struct reader payload = payload_of(request);
	const char *path = reader_string(&payload), *name = reader_string(&payload);

	payload.failed |= strchr(name, '/') || !change_path_is_valid(name);

	struct job *job = job_new(request, &payload);
	if (!job)
		return;
	audit_request(request, "copy-in", path);
	request_reply(request, CONTROL_DONE, NULL, NULL, 0);
	overlay_expire();
	job->import = import_tree(job->watch.fd, owner(), path, name);
	job_step(job);
}

static void hear_applied(struct request *request, struct control_message *message)
{
	if (!message || message->type != CONTROL_APPLIED) {
		overlay_expire();
		if (message)
			request_reply(request, CONTROL_DONE, NULL, NULL, 0);
		return;
	}

	struct reader paths = reader_of(message->payload.data, message->payload.length);
	while (paths.left > 0 && !paths.failed) {
		const bool whole = reader_u32(&paths);
		const time_t seconds = (time_t)reader_u64(&paths);
		const struct timespec mtime = { seconds, reader_u32(&paths) };
		const char *path = reader_string(&paths);

		if (!*path || !change_path_is_valid(path))
			continue;

		autofree char *absolute = xasprintf("/%s", path);
		audit_request(request, "apply", absolute);
		layer_rebase(owner()->fs->root, path, whole, mtime);
	}
}

void files_serve_applied(struct request *request)
{
	if (list_empty(mount_table())) {
		request_end(request);
		return;
	}
	/* The descriptors that it keeps may be of folders that were just replaced. */
	overlay_expire();
	request->heard = hear_applied;
}

void files_expect_layer(int socket)
{
	close_fd(&layer_socket);
	layer_socket = socket;
}

/* There is no guest to serve yet, and runsbx ends a wait that lasts too long. */
void files_import_layer(const struct cred *confined_to)
{
	if (layer_socket < 0)
		return;

	struct pollfd slot = { .fd = take_fd(&layer_socket), .events = POLLIN };
	struct import *import = import_layer(slot.fd, owner());
	int err;

	import_confine(import, confined_to);
	while ((err = import_step(import)) == -EAGAIN || err == -EINPROGRESS) {
		if (err == -EAGAIN)
			(void)poll(&slot, 1, -1);
	}
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "%s", import_failure(import));
	import_free(import);
}
