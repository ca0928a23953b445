#include "platform/procfs.h"
#include "platform/puppet.h"
#include "platform/x86_64/cpu.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/region.h"
#include "sentry/table.h"

#include <linux/rseq.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#ifndef PTRACE_GET_RSEQ_CONFIGURATION
#define PTRACE_GET_RSEQ_CONFIGURATION 0x420f
#endif

/* getpriority() gives this less the nice value. */
#define PRIORITY_OF_NICE_ZERO 20

/* As PTRACE_GET_RSEQ_CONFIGURATION gives it. */
struct rseq_registration {
	uint64_t address;
	uint32_t size, signature, flags, unused;
};

/* What the host keeps for a thread, as it is stored and as it lies in a puppet's data. */
struct thread_settings {
	struct {
		uint64_t base;
		uint32_t flags, unused;
		uint64_t size;
	} signal_stack;
	uint64_t tid_address, robust_list, robust_list_size;
	struct rseq_registration rseq;
	char name[PROC_NAME_SIZE];
	uint64_t timer_slack;
	uint32_t death_signal, personality, policy;
	int32_t nice;
	struct sched_param no_priority;
	uint32_t unused;
};

#define AT(member) (puppet_data() + offsetof(struct thread_settings, member))

static uint64_t count_filters(pid_t tid)
{
	autobuf struct buf status = { 0 };
	uint64_t count = 0;

	if (procfs_read_all(tid, "status", &status, PART_MAX_SIZE) == 0)
		(void)procfs_field(status.data, "Seccomp_filters", 10, &count);
	return count;
}

static struct rseq_registration rseq_of(const struct task *task)
{
	struct rseq_registration rseq = { 0 };

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, task->tracee.tid, sizeof(rseq), &rseq);
	return rseq;
}

/* There, a puppet's own work would undo forget_critical_section(). */
static bool is_in_scratch(guest_addr rseq)
{
	return rseq >= STUB_DATA && rseq < STUB_DATA_END;
}

/* One that spans the stub would have the host send a puppet to the guest's own code. */
static int forget_critical_section(struct task *task, guest_addr rseq)
{
	const guest_addr none = 0;

	return task_write(task, rseq + offsetof(struct rseq, rseq_cs), &none, sizeof(none));
}

int thread_check(const struct task *task, struct buf *why)
{
	if (task->trace)
		return state_refuse_process(
			why, task->process,
			"is traced by a debugger, which cannot be saved; detach that first");
	/* The sentry has one filter of its own, as a guest has. */
	if (task->fast.barred && count_filters(task->tracee.tid) > count_filters(getpid()))
		return state_refuse_process(
			why, task->process,
			"has a seccomp filter of its own, which the host does not give "
			"back; let it end first");
	if (is_in_scratch(rseq_of(task).address))
		return state_refuse_process(
			why, task->process,
			"has restartable sequences in the loader's memory; let it end first");
	return persona_check(task, why);
}

void thread_leave_critical_section(struct task *task)
{
	struct regs *regs = &task->tracee.freeze.regs;
	const guest_addr rseq = rseq_of(task).address;
	struct rseq_cs section;
	guest_addr at;

	if (!rseq || task_read(task, rseq + offsetof(struct rseq, rseq_cs), &at, sizeof(at)) < 0 ||
	    !at)
		return;
	if (task_read(task, at, &section, sizeof(section)) == 0 &&
	    regs_instruction(regs) - section.start_ip < section.post_commit_offset)
		regs_jump(regs, section.abort_ip);
	(void)forget_critical_section(task, rseq);
}

static int ask_settings(struct task *task, struct thread_settings *settings)
{
	enum {
		SLACK,
		PERSONALITY,
		POLICY,
		PRIORITY
	};
	const struct syscall calls[] = {
		[SLACK] = SYSCALL(prctl, PR_GET_TIMERSLACK),
		[PERSONALITY] = SYSCALL(personality, UINT32_MAX),
		[POLICY] = SYSCALL(sched_getscheduler, 0),
		[PRIORITY] = SYSCALL(getpriority, PRIO_PROCESS, 0),
		SYSCALL(sigaltstack, 0, AT(signal_stack)),
		SYSCALL(prctl, PR_GET_TID_ADDRESS, AT(tid_address)),
		SYSCALL(get_robust_list, 0, AT(robust_list), AT(robust_list_size)),
		SYSCALL(prctl, PR_GET_NAME, AT(name)),
		SYSCALL(prctl, PR_GET_PDEATHSIG, AT(death_signal)),
	};
	long results[ARRAY_SIZE(calls)] = { 0 };
	int err = task_write(task, puppet_data(), settings, sizeof(*settings));

	if (err == 0)
		err = puppet_run(&task->tracee, calls, ARRAY_SIZE(calls), results);
	for (size_t i = 0; err == 0 && i < ARRAY_SIZE(calls); i++)
		err = (int)MIN(results[i], 0);
	if (err == 0)
		err = task_read(task, puppet_data(), settings, sizeof(*settings));
	if (err < 0)
		return err;
	settings->timer_slack = (uint64_t)results[SLACK];
	settings->personality = (uint32_t)results[PERSONALITY];
	settings->policy = (uint32_t)results[POLICY];
	settings->nice = PRIORITY_OF_NICE_ZERO - (int32_t)results[PRIORITY];
	return (int)MIN(check_long(ptrace(PTRACE_GET_RSEQ_CONFIGURATION, task->tracee.tid,
					  sizeof(settings->rseq), &settings->rseq)),
			0);
}

/* Only if the guest has narrowed it, since the next host may have other processors. */
static void put_affinity(struct buf *out, const struct task *task)
{
	cpu_set_t all, own;
	const bool is_narrowed = sched_getaffinity(0, sizeof(all), &all) == 0 &&
				 sched_getaffinity(task->tracee.tid, sizeof(own), &own) == 0 &&
				 !CPU_EQUAL(&all, &own);

	buf_put_u32(out, is_narrowed);
	if (is_narrowed)
		buf_append(out, &own, sizeof(own));
}

static void load_affinity(struct reader *in, const struct task *task)
{
	cpu_set_t all, own = { 0 };

	if (!reader_u32(in))
		return;
	reader_copy(in, &own, sizeof(own));
	if (sched_getaffinity(0, sizeof(all), &all) < 0)
		return;
	CPU_AND(&own, &own, &all);
	(void)sched_setaffinity(task->tracee.tid, sizeof(own), &own);
}

int thread_save(struct saver *saver, struct task *task)
{
	const struct regs regs = freeze_portable_regs(&task->tracee);
	const struct proc_name *name = &task->proc_name;
	struct thread_settings settings = { 0 };
	autobuf struct buf part = { 0 };
	int err = ask_settings(task, &settings);

	if (name->written && strncmp(name->host_text, settings.name, sizeof(settings.name)) == 0)
		memcpy(settings.name, name->text, sizeof(settings.name));
	buf_put_u32(&part, (uint32_t)pid_to_guest(task->tracee.tid));
	buf_append(&part, &settings, sizeof(settings));
	buf_put_u64(&part, task->tracee.freeze.signal_mask);
	if (err == 0)
		err = cpu_put_thread(&part, task->tracee.tid, &regs);
	put_affinity(&part, task);
	persona_put(&part, task);
	return err < 0 ? err : saver_put(saver, PART_THREAD, &part);
}

static int apply_settings(struct task *task, struct thread_settings *settings)
{
	const struct rseq_registration *rseq = &settings->rseq;
	/* What the host or the table would not give a guest is left as it is. */
	const struct syscall wished[] = {
		SYSCALL(personality, settings->personality),
		SYSCALL(sched_setscheduler, 0, settings->policy, AT(no_priority)),
		SYSCALL(setpriority, PRIO_PROCESS, 0, (uint64_t)settings->nice),
		SYSCALL(prctl, PR_SET_TIMERSLACK, settings->timer_slack),
	};
	const struct syscall needed[] = {
		SYSCALL(sigaltstack, AT(signal_stack), 0),
		SYSCALL(set_tid_address, settings->tid_address),
		SYSCALL(set_robust_list, settings->robust_list, settings->robust_list_size),
		SYSCALL(prctl, PR_SET_NAME, AT(name)),
		SYSCALL(prctl, PR_SET_PDEATHSIG, settings->death_signal),
		SYSCALL(rseq, rseq->address, rseq->size, 0, rseq->signature),
	};

	/* The host tells by the stack pointer whether a thread is on it. */
	settings->signal_stack.flags &= ~(uint32_t)SS_ONSTACK;
	settings->no_priority.sched_priority = 0;

	int err = syscall_passes(&wished[0]) && !is_in_scratch(rseq->address)
			  ? task_write(task, puppet_data(), settings, sizeof(*settings))
			  : -EBADMSG;
	if (err == 0 && rseq->address)
		err = forget_critical_section(task, rseq->address);
	if (err == 0)
		err = puppet_run_all(&task->tracee, needed, ARRAY_SIZE(needed) - !rseq->address);
	if (err == 0)
		(void)puppet_run_all(&task->tracee, wished, ARRAY_SIZE(wished));
	return err;
}

int thread_load(struct loader *loader, struct task *task, struct reader *payload)
{
	struct thread_settings settings = { 0 };
	struct regs regs = { 0 };

	reader_copy(payload, &settings, sizeof(settings));
	task->tracee.freeze.signal_mask = reader_u64(payload);

	int err = payload->failed ? -EBADMSG : apply_settings(task, &settings);
	if (err == 0)
		err = cpu_load_thread(payload, task->tracee.tid, &regs);
	if (err < 0)
		return err;
	freeze_set_portable_regs(&task->tracee, &regs);
	load_affinity(payload, task);
	err = persona_load(loader, payload, task);
	return err < 0 ? err : reader_finish(payload);
}
