/* Tracees and their ptrace stops: birth, exec, job control and death. */
#include "platform/stub.h"
#include "platform/trap_internal.h"
#include "platform/zygote.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* Stops handled in one turn of the loop, so that busy guests cannot starve the rest. */
#define STOPS_PER_TURN 64

/* Above so many tracees, a search through all waits this long for each of them. */
#define FEW_TRACEES 128
#define SEARCH_DELAY_NS 1000

/* How often a child that no parent has reported is looked at again. */
#define UNCLAIMED_PERIOD_NS (20 * NS_PER_MS)

/* A new thread's first stop, reported before its parent's report of the clone. */
struct early_stop {
	struct list link;
	pid_t tid;
	int status;
	int64_t seen_at;
};

const struct trap_hooks *trap_hooks;

static struct hash_table by_tid;
static struct list tracees, early_stops;

/* The last thread that began a clone, and a new one that has not stopped yet. */
static struct tracee *newest_parent, *newest_child;
static bool paused, over;
static struct rusage last_usage;

static uint64_t tid_hash(pid_t tid)
{
	return (uint64_t)tid;
}

struct tracee *tracee_find(pid_t tid)
{
	return hash_first_match(&by_tid, tid_hash(tid), offsetof(struct tracee, link));
}

const struct list *tracee_list(void)
{
	return &tracees;
}

void tracee_attach(struct tracee *tracee, pid_t tid)
{
	tracee->tid = tid;
	tracee->call.nr = -1;
	tracee->waiter.wake = trap_wake;
	tracee->timer.fire = trap_time_out;
	hash_insert(&by_tid, &tracee->link, tid_hash(tid));
	list_append(&tracees, &tracee->sibling);
}

void tracee_resume(struct tracee *tracee, int signal)
{
	enum __ptrace_request request = follow_prepare_resume(tracee);

	freeze_prepare_resume(tracee);
	if (tracee->group_stopped)
		request = PTRACE_LISTEN;
	else if (tracee->state == TRACEE_ENTERING || tracee->state == TRACEE_IN_SUBSTITUTE)
		request = PTRACE_SYSCALL;
	if (tracee->witness.hooks && witness_holds(tracee, request, signal))
		return;
	/* Fails only if the tracee has been killed, which is reported next. */
	ptrace(request, tracee->tid, NULL, (long)signal);
}

void tracee_start(struct tracee *tracee)
{
	tracee_resume(tracee, 0);
}

void tracee_interrupt(struct tracee *tracee)
{
	ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}

void tracee_kill(struct tracee *tracee)
{
	/* The id cannot have been reused: a tracee lasts until its tracer has waited for it. */
	kill(tracee->tid, SIGKILL);
}

/* SIGKILL alone does not end the stop of a thread that is exiting already. */
static void kill_and_resume(pid_t tid)
{
	kill(tid, SIGKILL);
	ptrace(PTRACE_CONT, tid, NULL, NULL);
}

void trap_expect_child(struct tracee *tracee)
{
	tracee->cloning_since = monotonic_ns();
	newest_parent = tracee;
}

static bool take_early_stop(pid_t tid, int *status)
{
	list_for_each(stop, &early_stops, struct early_stop, link) {
		if (stop->tid != tid)
			continue;
		*status = stop->status;
		list_remove(&stop->link);
		free(stop);
		return true;
	}
	return false;
}

/* The sentry does not see a clone fail, so each thread that may be in one is made to stop. */
static bool may_be_claimed(const struct early_stop *stop)
{
	bool found = false;

	list_for_each(tracee, &tracees, struct tracee, sibling) {
		if (!tracee->cloning_since || tracee->cloning_since > stop->seen_at)
			continue;
		if (tracee->state == TRACEE_RUNNING)
			tracee_interrupt(tracee);
		found |= tracee->state == TRACEE_RUNNING || tracee->state == TRACEE_IN_SUBSTITUTE;
	}
	return found;
}

/*
 * A parent that is killed within clone() never reports its child, which then dies with it: left
 * alone, it would hold descriptors and memory that no limit counts.
 */
static void kill_unclaimed(struct timer *timer)
{
	int64_t now = monotonic_ns();

	if (paused)
		return;
	list_for_each(stop, &early_stops, struct early_stop, link) {
		if (now - stop->seen_at < UNCLAIMED_PERIOD_NS || may_be_claimed(stop))
			break;
		kill_and_resume(stop->tid);
	}
	if (!list_empty(&early_stops))
		timer_start(timer, now + UNCLAIMED_PERIOD_NS);
}

static struct timer unclaimed = { .fire = kill_unclaimed };

static void on_stranger(pid_t tid, int status)
{
	int earlier;

	take_early_stop(tid, &earlier);
	if (!WIFSTOPPED(status))
		return;

	struct early_stop *stop = xcalloc(1, sizeof(*stop));
	stop->tid = tid;
	stop->status = status;
	stop->seen_at = monotonic_ns();
	list_append(&early_stops, &stop->link);
	if (!list_linked(&unclaimed.link))
		timer_start(&unclaimed, stop->seen_at + UNCLAIMED_PERIOD_NS);
}

static void on_death(struct tracee *tracee, int status)
{
	witness_death(tracee, status);
	if (tracee == newest_parent)
		newest_parent = NULL;
	if (tracee == newest_child)
		newest_child = NULL;
	trap_end_call(tracee);
	hash_remove(&by_tid, &tracee->link);
	list_remove(&tracee->sibling);
	trap_hooks->exited(tracee, status);
}

/* The tracee has left its notification. */
static void on_stopped_for_substitute(struct tracee *tracee)
{
	if (regs_load(tracee->tid, &tracee->regs) < 0)
		return;
	tracee->state = TRACEE_AT_EXIT;
	trap_begin_substitute(tracee);
}

void tracee_lost(struct tracee *tracee, int status)
{
	on_death(tracee, status);
}

/* A group stop, a PTRACE_INTERRUPT, or a new thread's first stop. */
static void on_event_stop(struct tracee *tracee, int signal)
{
	if (tracee->before_start)
		take_ptr (&tracee->before_start)(tracee);
	tracee->group_stopped = signal != SIGTRAP;
	if (tracee->group_stopped)
		witness_group_stop(tracee, signal);
	if (follow_trap(tracee, signal) || freeze_offer(tracee))
		return;
	if (tracee->state == TRACEE_STOPPING)
		on_stopped_for_substitute(tracee);
	else
		tracee_resume(tracee, 0);
}

static unsigned long event_message(const struct tracee *tracee)
{
	unsigned long message;

	return ptrace(PTRACE_GETEVENTMSG, tracee->tid, NULL, &message) < 0 ? 0 : message;
}

static bool is_traced(pid_t tid)
{
	siginfo_t info;

	return waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void on_clone(struct tracee *parent, int event)
{
	pid_t tid = (pid_t)event_message(parent);
	struct tracee *child = NULL;
	int status;

	parent->cloning_since = 0;
	/* The child may have been killed and waited for already. */
	if (tid > 0 && !tracee_find(tid) && is_traced(tid)) {
		trap_hooks->cloned(parent, tid);
		child = tracee_find(tid);
	}
	if (child) {
		child->follow.host_options = parent->follow.host_options;
		witness_inherit(child, parent);
	}

	/* Before the child runs, which the parent's follower may want to follow too. */
	bool held = follow_event(parent, event, (unsigned long)tid);
	if (child && take_early_stop(tid, &status))
		on_event_stop(child, WSTOPSIG(status));
	else
		newest_child = child;
	if (!held)
		tracee_resume(parent, 0);
}

/* The host reports these only where they were asked for: see platform/follow.h. */
static void on_optional_event(struct tracee *tracee, int event)
{
	if (event == PTRACE_EVENT_EXIT) {
		if (tracee->state == TRACEE_ENTERING || tracee->state == TRACEE_IN_SUBSTITUTE)
			regs_store(tracee->tid, &tracee->regs);
		trap_end_call(tracee);
		if (tracee->follow.before_exit)
			tracee->follow.before_exit(tracee);
	}
	if (!follow_event(tracee, event, event_message(tracee)))
		tracee_resume(tracee, 0);
}

static void on_exec(struct tracee *leader)
{
	pid_t pid = leader->tid, former_tid = (pid_t)event_message(leader);
	struct tracee *tracee = tracee_find(former_tid);

	if (!tracee)
		return;
	if (tracee != leader) {
		/* The kernel reports no death for the leader whose place this thread takes. */
		leader->replaced = true;
		on_death(leader, 0);
		hash_remove(&by_tid, &tracee->link);
		tracee->tid = pid;
		hash_insert(&by_tid, &tracee->link, tid_hash(pid));
	}
	trap_end_call(tracee);
	if (!stub_is_program_of(pid)) {
		tracee_kill(tracee);
		return;
	}
	trap_hooks->execed(tracee);
	witness_exec(tracee);
	follow_exec(tracee, former_tid);
	tracee_resume(tracee, 0);
}

static void on_seccomp_stop(struct tracee *tracee)
{
	if (tracee->state == TRACEE_IN_SUBSTITUTE) {
		trap_rouse(tracee);
		tracee_resume(tracee, 0);
	} else if (tracee->state != TRACEE_RUNNING) {
		tracee_kill(tracee);
	} else if (regs_load(tracee->tid, &tracee->regs) == 0) {
		/* From the registers alone: the event's message may be that of a guest's filter. */
		struct syscall call = regs_call(&tracee->regs);

		tracee->state = TRACEE_AT_ENTRY;
		tracee->call_site = regs_instruction(&tracee->regs);
		trap_serve(tracee, &call);
	}
}

static void on_syscall_stop(struct tracee *tracee)
{
	if (tracee->state == TRACEE_ENTERING)
		trap_substitute_entered(tracee);
	else if (tracee->state == TRACEE_IN_SUBSTITUTE)
		trap_substitute_returned(tracee);
	else if (tracee->state == TRACEE_STOPPING)
		on_stopped_for_substitute(tracee);
	else if (tracee->state != TRACEE_RUNNING)
		tracee_kill(tracee);
	else if (!follow_syscall_stop(tracee))
		tracee_resume(tracee, 0);
}

static void on_signal_stop(struct tracee *tracee, int signal)
{
	if (tracee->state == TRACEE_STOPPING && tracee->follow.stepping && signal == SIGTRAP)
		on_stopped_for_substitute(tracee);
	else
		restart_signal_stop(tracee, signal);
}

static void on_stop(struct tracee *tracee, int status)
{
	int event = status >> 16;

	if (tracee == newest_child)
		newest_child = NULL;
	tracee->group_stopped = tracee->freeze.held = false;
	if (tracee->state == TRACEE_RUNNING)
		tracee->cloning_since = 0;
	/* SIGKILL ends a wait for a witness. */
	list_remove(&tracee->witness.waiting);
	follow_note_stop(tracee);
	switch (event) {
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
	case PTRACE_EVENT_CLONE:
		on_clone(tracee, event);
		break;
	case PTRACE_EVENT_VFORK_DONE:
	case PTRACE_EVENT_EXIT:
		on_optional_event(tracee, event);
		break;
	case PTRACE_EVENT_EXEC:
		on_exec(tracee);
		break;
	case PTRACE_EVENT_SECCOMP:
		on_seccomp_stop(tracee);
		break;
	case PTRACE_EVENT_STOP:
		on_event_stop(tracee, WSTOPSIG(status));
		break;
	default:
		if (WSTOPSIG(status) == SYSCALL_STOP)
			on_syscall_stop(tracee);
		else
			on_signal_stop(tracee, WSTOPSIG(status));
	}
}

static void (*before_reaping)(struct tracee *tracee);

void trap_before_reaping(void (*hook)(struct tracee *tracee))
{
	before_reaping = hook;
}

/* Of the thread `which`, or with -1 of any. */
static pid_t next_report(pid_t which, int *status)
{
	/* It costs a little at every stop, and only commands that enter a sandbox need it. */
	struct rusage *usage = zygote_is_used() ? &last_usage : NULL;
	siginfo_t info = { 0 };

	if (!before_reaping)
		return wait4(which, status, WNOHANG | __WALL, usage);
	if (waitid(which < 0 ? P_ALL : P_PID, (id_t)which, &info,
		   WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
	    !info.si_pid)
		return 0;

	struct tracee *tracee = tracee_find(info.si_pid);
	if (tracee && info.si_code != CLD_TRAPPED)
		before_reaping(tracee);
	return wait4(info.si_pid, status, WNOHANG | __WALL, usage);
}

const struct rusage *trap_last_usage(void)
{
	return &last_usage;
}

bool tracee_collect(pid_t which)
{
	int status;
	pid_t tid = paused ? 0 : next_report(which, &status);

	if (tid <= 0)
		return false;
	struct tracee *tracee = tracee_find(tid);
	if (!tracee && zygote_owns(tid))
		zygote_report(tid, status);
	else if (!tracee)
		on_stranger(tid, status);
	else if (WIFSTOPPED(status))
		on_stop(tracee, status);
	else
		on_death(tracee, status);
	return true;
}

static void collect_stops(struct timer *again)
{
	for (int i = 0; i < STOPS_PER_TURN; i++) {
		if (!tracee_collect(-1))
			return;
	}
	timer_start(again, 0);
}

static struct timer collector = { .fire = collect_stops };

/*
 * The host looks at every tracee to find any stop, but finds a named one at once. So among many,
 * the search for stops whose signals have merged is put off, unless they are a clone's two.
 */
static void on_sigchld(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) <= 0)
		return;
	if (by_tid.count <= FEW_TRACEES) {
		collect_stops(&collector);
		return;
	}
	tracee_collect((pid_t)info.ssi_pid);
	if (newest_parent && newest_parent->cloning_since)
		tracee_collect(newest_parent->tid);
	if (newest_child)
		tracee_collect(newest_child->tid);
	if (!timer_pending(&collector))
		timer_start(&collector, monotonic_ns() + (int64_t)by_tid.count * SEARCH_DELAY_NS);
}

static struct watch children = { .ready = on_sigchld };

int tracee_report_fd(void)
{
	return children.fd;
}

void tracee_forget_report(void)
{
	struct signalfd_siginfo info;

	while (read(children.fd, &info, sizeof(info)) < 0 && errno == EINTR)
		;
}

void tracee_collect_soon(void)
{
	timer_start(&collector, 0);
}

/*
 * A thread stays in a stop that nobody collects. One that is not running is on its way to a stop
 * already, or waits in a substitute, which ends in one.
 */
void trap_pause(bool pause)
{
	if (pause == paused)
		return;
	paused = pause;
	if (!pause) {
		timer_start(&collector, 0);
		timer_start(&unclaimed, monotonic_ns() + UNCLAIMED_PERIOD_NS);
		return;
	}
	list_for_each(tracee, &tracees, struct tracee, sibling) {
		if (tracee->state == TRACEE_RUNNING && !tracee->freeze.held)
			tracee_interrupt(tracee);
	}
}

bool trap_is_paused(void)
{
	return paused;
}

bool trap_is_over(void)
{
	return over;
}

int trap_init(const struct trap_hooks *hooks)
{
	sigset_t set;

	trap_hooks = hooks;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	children.fd = check(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
	if (children.fd < 0)
		return children.fd;
	watch_start_direct(&children);
	return 0;
}

void trap_kill_all(void)
{
	int status;

	over = true;
	zygote_kill();
	list_for_each(tracee, &tracees, struct tracee, sibling)
		kill_and_resume(tracee->tid);
	list_for_each(stop, &early_stops, struct early_stop, link)
		kill_and_resume(stop->tid);

	/* One that was being born meanwhile stops before it runs any code. */
	for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0 || errno == EINTR;) {
		if (tid > 0 && WIFSTOPPED(status))
			kill_and_resume(tid);
	}
}
