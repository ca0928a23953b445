/*
 * Catching a guest's calls and answering them.
 *
 * A call arrives by seccomp notification or at a ptrace stop; handlers need not know which. A
 * handler returns the call's result, -ESLEEP from wait_on(), or whatever one of the trap_*()
 * actions below returned. ptrace stays attached for the life cycle and for signals.
 */
#pragma once

#include "platform/follow.h"
#include "platform/freeze.h"
#include "platform/hash.h"
#include "platform/loop.h"
#include "platform/memory.h"
#include "platform/wait.h"
#include "platform/witness.h"
#include "platform/x86_64/arch.h"

#include <sys/resource.h>

/* Never seen by a guest: an action has been recorded, and decides the result. */
#define EDEFERRED 601

#define TRAP_SCRATCH_SIZE 512

struct tracee;

/* Goes on with a call once an action has yielded `result`. Returns as a handler does. */
typedef long trap_step(struct tracee *tracee, long result);

enum trap_action_kind {
	ACTION_CONTINUE,
	ACTION_SUBSTITUTE,
	ACTION_INSTALL,
	ACTION_REPEAT,
};

struct trap_action {
	enum trap_action_kind kind;
	bool may_block;
	struct syscall call;
	int fd, fd_number, fd_flags;
	trap_step *then;
};

enum tracee_state {
	TRACEE_RUNNING,  /* in its own code, or in a call that the sentry has done with */
	TRACEE_NOTIFIED, /* waits for the answer to a notification */
	TRACEE_AT_ENTRY, /* stopped before its call */
	TRACEE_AT_EXIT,  /* stopped after its call, or after a substitute */
	TRACEE_STOPPING, /* on its way from a notification to a stop */
	TRACEE_ENTERING, /* on its way back into the kernel, for a substitute */
	TRACEE_IN_SUBSTITUTE,
};

/* One guest thread. Zero it before tracee_attach(). */
struct tracee {
	pid_t tid;
	/* The call being served, as the guest made it. */
	struct syscall call;
	guest_addr call_site; /* just past its instruction */
	struct waiter waiter;

	/* The rest is the platform's. */
	struct hash_link link;
	struct list sibling;
	enum tracee_state state;
	uint64_t notification;
	struct trap_action action, delivery;
	struct list delivery_link;
	struct regs regs;
	uint64_t signal_mask;
	bool signals_held;
	bool group_stopped;
	bool committed;
	bool delivering;
	bool sleeping;
	/* These two describe `call` even after it has ended, for the signal that may follow. */
	bool may_fail_with_eintr;
	int64_t timeout_at;
	/* Set from a clone call until the thread is known to have left it. */
	int64_t cloning_since;
	struct timer timer;
	guest_addr scratch;
	struct follow follow;
	struct witness witness;
	/* If set, called once at a new thread's first stop, before it has run. */
	void (*before_start)(struct tracee *tracee);
	struct freeze freeze;
	/* It ends because another thread, by an exec, takes over its id. */
	bool replaced;
};

/* What the platform asks of the layer that decides. */
struct trap_hooks {
	/* Decides tracee->call. */
	long (*serve)(struct tracee *tracee);
	/* Whether the filter lets `call` through to the host. */
	bool (*passes)(const struct syscall *call);
	/* `call` failed with EPIPE and raised SIGPIPE. Any other result replaces both. */
	long (*pipe_broke)(struct tracee *tracee, const struct syscall *call);
	/* The thread is stopped before a signal is delivered, and nobody else has seen that yet. */
	void (*signalled)(struct tracee *tracee);
	/* `parent` made a thread or process. The hook calls tracee_attach() for it. */
	void (*cloned)(struct tracee *parent, pid_t child);
	/* An exec succeeded. A thread that was not its process's first has taken that one's id. */
	void (*execed)(struct tracee *tracee);
	/* Whether to hold a followed thread at `stop`: see platform/follow.h. */
	bool (*stopped)(struct tracee *tracee, const struct stop *stop);
	/* The thread is gone, and the hook frees it. `status` is as from waitpid(). */
	void (*exited)(struct tracee *tracee, int status);
};

/* Blocks SIGCHLD, and has the loop handle tracees' stops from now on. */
int trap_init(const struct trap_hooks *hooks);

/* Starts to track a thread that is traced already. */
void tracee_attach(struct tracee *tracee, pid_t tid);
struct tracee *tracee_find(pid_t tid);

/* Lets the first guest, which spawn_guest() left stopped, run. */
void tracee_start(struct tracee *tracee);

/*
 * Ends a thread that will never be reported: it took its first thread's id in an exec, and was
 * killed before that exec's stop.
 */
void tracee_lost(struct tracee *tracee, int status);

/* Has `hook` called for each thread that has ended, while the host still has its accounts. */
void trap_before_reaping(void (*hook)(struct tracee *tracee));

/* Kills every guest process, and returns once they are all gone. */
void trap_kill_all(void);

/* Whether that has been done. The ids of guests then mean nothing. */
bool trap_is_over(void);

/* Holds every guest where it is, unseen by any of them, or lets them go on. */
void trap_pause(bool pause);
bool trap_is_paused(void);

/* In the `exited` hook, where there is a zygote: what the process and its children have used. */
const struct rusage *trap_last_usage(void);

/*
 * Call before the first effect of a call that must not happen twice. Fails, and the handler with
 * it, if the guest has already abandoned the call.
 */
int trap_commit(struct tracee *tracee);

/* Call before letting a clone run. A child that no such thread can have made is killed. */
void trap_expect_child(struct tracee *tracee);

enum trap_blocking {
	TRAP_PROMPT,    /* never fails with EINTR on Linux */
	TRAP_MAY_BLOCK, /* a signal interrupts it as usual */
};

/*
 * Lets the host run the call. Only for a call that is harmless with any memory contents and any
 * descriptor behind its numbers.
 */
long trap_continue(struct tracee *tracee, enum trap_blocking blocking);

/*
 * Has the guest run `call` on the host, at its own syscall instruction, in place of its own call.
 * `call` must be as harmless as a continued one, and its result is the guest's word: a guest's own
 * filter can forge it. With TRAP_MAY_BLOCK, `then` may get a -ERESTART* code, and should return
 * it. A NULL `then` makes the result the call's. Costs two or three ptrace stops.
 */
long trap_substitute(struct tracee *tracee, struct syscall call, enum trap_blocking blocking,
		     trap_step *then);

/* Continues the guest's call if that is `call`, and else substitutes it. */
long trap_continue_as(struct tracee *tracee, struct syscall call, enum trap_blocking blocking);

/*
 * Has the guest block in `call`, as a substitute, until that returns or `queue` is woken. A wake
 * interrupts it as a signal would.
 */
long trap_substitute_until(struct tracee *tracee, struct syscall call, struct waitq *queue,
			   trap_step *then);

/*
 * Gives the guest `fd`, which this takes over; a negative one is returned as it is. `number` is
 * where it goes, or -1 for the lowest free. Of `flags`, only O_CLOEXEC counts. `then` gets the
 * guest's number or an error; if it is NULL, that is the call's result.
 */
long trap_install_fd(struct tracee *tracee, int fd, int number, int flags, trap_step *then);

/*
 * From a step that follows a substitute: has the guest make its own call again, as if for the
 * first time.
 */
long trap_repeat(struct tracee *tracee);

/*
 * From such a step too: writes to private memory whatever its protection, as a debugger does. The
 * range starts above the stub. It is not atomic, so no thread may be running there.
 */
int trap_write_code(struct tracee *tracee, guest_addr to, const void *from, size_t size);

/*
 * TRAP_SCRATCH_SIZE bytes of guest memory for a substitute's arguments, until the call ends, or 0
 * if too many calls hold some. The guest can change them, so nothing may rest on them.
 */
guest_addr trap_scratch(struct tracee *tracee);

/* Copies `data` to the start of that memory, and gives its address. Else -ENOMEM or -EFAULT. */
int trap_scratch_copy(struct tracee *tracee, const void *data, size_t size, guest_addr *copy);

/*
 * Continues a wait that fails with EINTR at any signal, noting when it times out. If a signal that
 * the guest ignores interrupts it, as happens only under ptrace, it goes on for what remains.
 */
long trap_continue_until(struct tracee *tracee, int64_t deadline);

/* Makes a tracee leave any interruptible wait, as a stop signal would. */
void tracee_interrupt(struct tracee *tracee);
