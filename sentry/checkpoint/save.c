#include "sentry/checkpoint/save.h"

#include "fs/export.h"
#include "fs/inotify_tap.h"
#include "fs/overlay.h"
#include "fs/quota.h"
#include "platform/procfs.h"
#include "platform/x86_64/stub_abi.h"
#include "platform/x86_64/vdso.h"
#include "sentry/checkpoint/core.h"
#include "sentry/files.h"
#include "sentry/jobs.h"
#include "sentry/limits.h"

#include <elf.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/resource.h>

#define FREEZE_PERIOD_NS (NS_PER_MS / 4)
#define FREEZE_PATIENCE_NS (10 * NS_PER_SEC)

#define IN_FLIGHT_RETRY_MS 1

static struct {
	struct request *request;
	uint32_t flags;
	int64_t deadline;
	struct timer timer;
} save;

bool save_is_under_way(void)
{
	return save.request && !trap_is_over();
}

static int check_process(const struct process *process, struct buf *why)
{
	int err = process_check(process, why);

	list_for_each(task, &process->tasks, struct task, sibling) {
		if (err == 0)
			err = thread_check(task, why);
	}
	return err;
}

/* A save reads each address space anyway, so only the first check need do that. */
static int check_all(bool is_first, struct buf *why)
{
	int err = family_check(jobs_command_pid(), why);

	list_for_each(process, process_list(), struct process, sibling) {
		const struct task *task = process_any_task(process);

		if (err == 0 && task)
			err = check_process(process, why);
		if (err == 0 && task && is_first)
			err = space_check(task, why);
	}
	if (err == 0)
		err = descriptors_check(why);
	return err < 0 ? err : sockets_check(why);
}

static bool is_in_vdso(const struct task *task, guest_addr at)
{
	struct stub_state stub;

	if (task_read(task, STUB_DATA, &stub, sizeof(stub)) < 0)
		return false;
	for (size_t i = 0; i < STUB_MAX_AUXV && stub.auxv[i][0] != AT_NULL; i++) {
		if (stub.auxv[i][0] == AT_SYSINFO_EHDR)
			return at - stub.auxv[i][1] < vdso_size();
	}
	return false;
}

/* The next stub or vDSO may be another, and the parent of a vfork() cannot stop. */
static bool is_fit(const struct tracee *tracee)
{
	const struct task *task = container_of(tracee, struct task, tracee);
	const struct regs *regs = &tracee->freeze.regs;
	const guest_addr at = regs_instruction(regs);

	if (task->exec || task->process->borrows_memory)
		return false;
	/* One that is stopped or asleep would get no further. */
	if (tracee->group_stopped)
		return true;
	return at >= STUB_END && (regs_call(regs).nr >= 0 || !is_in_vdso(task, at));
}

static int save_files(int socket, bool for_fork)
{
	struct export *export = files_export_for_checkpoint(socket, for_fork);
	int err;

	while ((err = export_step(export)) == -EAGAIN || err == -ETOOMANYREFS) {
		err = err == -EAGAIN ? state_await(socket, POLLOUT)
				     : check(poll(NULL, 0, IN_FLIGHT_RETRY_MS));
		if (err < 0)
			break;
	}
	export_free(export);
	return err;
}

static int save_threads(struct saver *saver, struct process *process)
{
	int err = process_save(saver, process);

	list_for_each(task, &process->tasks, struct task, sibling) {
		if (err == 0)
			err = thread_save(saver, task);
	}
	return err;
}

static int refuse_size(struct saver *saver, const char *flag, uint64_t bytes, const char *cause)
{
	return state_refuse(&saver->why,
			    "a restore would need %" PRIu64
			    " MiB, which is more than %s, since %s; "
			    "checkpoint it with --leave-running, and restore it with a higher %s",
			    ALIGN_UP(bytes, 1 << 20) >> 20, flag, cause, flag);
}

/* A sandbox can be within its limits, and its restored twin not. */
static int check_fit(struct saver *saver)
{
	static const char as_file[] = "shared memory comes back as a file";
	struct rlimit file_size;

	overlay_reclaim();

	const uint64_t files = quota_used() + saver->needs.file_bytes;
	const uint64_t memory = files + saver->needs.page_bytes;
	if (files > quota_limit())
		return refuse_size(saver, "--disk", files, as_file);
	if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 &&
	    saver->needs.longest_file > file_size.rlim_cur)
		return refuse_size(saver, "--disk", saver->needs.longest_file, as_file);
	if (limits_memory() && memory > limits_memory())
		return refuse_size(saver, "--memory", memory,
				   "forked processes then share no pages");
	return 0;
}

static int save_state(struct saver *saver)
{
	int err = machine_save(saver);

	if (err == 0)
		err = descriptors_save_terminals(saver);
	if (err == 0)
		err = family_save(saver, jobs_command_pid());
	if (err == 0)
		err = ipc_save(saver);
	list_for_each(process, process_list(), struct process, sibling) {
		if (err == 0 && process_any_task(process))
			err = space_save(saver, leader_of(process));
	}
	if (err == 0)
		err = descriptors_save(saver);
	list_for_each(process, process_list(), struct process, sibling) {
		if (err == 0 && process_any_task(process))
			err = save_threads(saver, process);
	}
	inodes_end_save();
	if (err == 0 && save.flags & CHECKPOINT_MUST_FIT)
		err = check_fit(saver);
	if (err == 0)
		err = saver_put(saver, PART_END, &(struct buf){ 0 });
	return err < 0 ? err : saver_flush(saver);
}

static void settle_threads(void)
{
	huddle_end();
	proc_collect_writes();
	tap_mute(true);
	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling)
			thread_leave_critical_section(task);
	}
}

static void thaw(void)
{
	timer_stop(&save.timer);
	save.request = NULL;
	tap_mute(false);
	freeze_end();
	limits_watch();
}

static void fail(struct request *request, int err, struct buf *why)
{
	if (err == -ESRCH)
		state_refuse(why, "a process was killed meanwhile; try again");
	else if (err == -EPIPE || err == -ECONNRESET || err == -ETIMEDOUT)
		state_refuse(why, "nothing took the state from the sandbox; try again");
	state_refuse(why, "%s", strerror(-err));
	request_fail(request, EXIT_RUNSBX_FAILED, "cannot save the sandbox: %s", why->data);
}

static void save_frozen(struct request *request)
{
	int *sockets = request->message.fds;
	__attribute__((cleanup(saver_free))) struct saver saver = { .socket =
									    take_fd(&sockets[1]) };

	settle_threads();

	int err = check_all(false, &saver.why);
	if (err == 0) {
		request_reply(request, CONTROL_ADMITTED, NULL, NULL, 0);
		err = save_files(take_fd(&sockets[0]), save.flags & CHECKPOINT_FOR_FORK);
	}
	if (err == 0)
		err = save_state(&saver);
	if (err == 0 && save.flags & CHECKPOINT_HOLD) {
		request_reply(request, CONTROL_DONE, NULL, NULL, 0);
		return;
	}
	thaw();
	if (err < 0)
		fail(request, err, &saver.why);
	else
		request_answer(request, CONTROL_DONE, NULL);
}

static int name_straggler(struct buf *why)
{
	const struct process *straggler = NULL;

	/* The youngest, since the parent of a vfork() only waits for its child. */
	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling)
			straggler = task->tracee.freeze.held ? straggler : process;
	}
	if (!straggler)
		return state_refuse(why, "commands keep entering it; try again");
	return state_refuse_process(why, straggler,
				    "did not come to rest in %lld seconds; try again",
				    FREEZE_PATIENCE_NS / NS_PER_SEC);
}

static void await_rest(struct timer *timer)
{
	struct request *request = save.request;
	autobuf struct buf why = { 0 };

	if (freeze_is_complete() && jobs_are_all_born()) {
		save_frozen(request);
	} else if (monotonic_ns() < save.deadline) {
		timer_start(timer, monotonic_ns() + FREEZE_PERIOD_NS);
	} else {
		const int err = name_straggler(&why);

		thaw();
		fail(request, err, &why);
	}
}

static void on_client(struct request *request, struct control_message *message)
{
	if (!message && request == save.request && !trap_is_over())
		thaw();
}

void save_abandon(void)
{
	struct request *request = save.request;

	if (!save_is_under_way())
		return;
	thaw();
	request_fail(request, EXIT_RUNSBX_FAILED, "cannot save the sandbox: it is being deleted");
}

static int check_host(struct buf *why)
{
	autoclose int timers = procfs_open(getpid(), "timers");

	if (trap_is_over())
		return state_refuse(why, "it has stopped; save its files with runsbx tar");
	if (timers == -ENOENT)
		return state_refuse(why,
				    "this kernel lacks CONFIG_CHECKPOINT_RESTORE; use another");
	return 0;
}

void save_serve(struct request *request)
{
	const struct control_message *message = &request->message;
	struct reader payload = reader_of(message->payload.data, message->payload.length);
	autobuf struct buf why = { 0 };
	const uint32_t flags = reader_u32(&payload);
	int err = message->fd_count == 2 ? reader_finish(&payload) : -EBADMSG;

	if (err == 0)
		err = check_host(&why);
	if (err == 0)
		err = check_all(true, &why);
	if (err < 0) {
		fail(request, err, &why);
		return;
	}
	audit_request(request, flags & CHECKPOINT_FOR_FORK ? "fork" : "checkpoint", NULL);
	request->heard = on_client;
	save.request = request;
	save.flags = flags;
	save.deadline = monotonic_ns() + FREEZE_PATIENCE_NS;
	save.timer.fire = await_rest;
	freeze_begin(is_fit);
	timer_start(&save.timer, 0);
}
