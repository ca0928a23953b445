/* Denials and crashes, in words. */
#include "platform/denial.h"
#include "platform/procfs.h"
#include "sentry/observe/decode.h"
#include "sentry/observe/spectator.h"

#include <ctype.h>

/* For each spectator. The unwinder runs outside the sandbox's limits, so there is an end to them.
 */
#define MAX_DENIALS 1000
#define MAX_CRASHES 100

/* Of a subject, a rule or a value: a capture must fit in the packet beside them. */
#define MAX_FIELD 4096

static void put_fields(struct buf *out, enum observation_type type, const char *heading,
		       const char *flag, const char *value)
{
	buf_put_u32(out, type);
	buf_put_string(out, heading);
	buf_put_string(out, flag ? flag : "");
	buf_put_string(out, value && strlen(value) <= MAX_FIELD ? value : "");
}

static void post_remark(struct spectator *spectator, const char *kind, int most)
{
	autofree char *text = xasprintf("that makes %d %s; no more are shown", most, kind);
	struct observation remark = { 0 };

	put_fields(&remark.bytes, OBSERVATION_INCIDENT, text, NULL, NULL);
	spectator_post(spectator, &remark);
	observation_free(&remark);
}

/* Such as "cat[412]". */
static void put_task(struct buf *out, const struct task *task)
{
	char name[32] = "";

	(void)procfs_read(task->tracee.tid, "comm", name, sizeof(name));
	buf_printf(out, "%.*s[%d]", (int)strcspn(name, "\n"), name, pid_to_guest(task->tracee.tid));
}

static void describe_denial(struct buf *out, const struct denial *denial, const struct task *task)
{
	static const char *const leads[DENIAL_KINDS] = {
		[DENIAL_CALL] = "the syscall ",
		[DENIAL_HIDDEN] = "",
		[DENIAL_READ_ONLY] = "a write to ",
		[DENIAL_INERT] = "",
		[DENIAL_NETWORK] = "",
		[DENIAL_SIGNAL] = "a signal to process ",
	};
	autobuf struct buf heading = { 0 };
	/* The table's notes are sentences. */
	const int initial =
		denial->kind == DENIAL_CALL ? tolower(denial->rule[0]) : denial->rule[0];

	if (task) {
		put_task(&heading, task);
		buf_printf(&heading, " was ");
	}
	buf_printf(&heading, "denied %s%.*s (%c%.*s)", leads[denial->kind], MAX_FIELD,
		   denial->subject, initial, MAX_FIELD, denial->rule + (initial != 0));
	put_fields(out, OBSERVATION_INCIDENT, heading.data, denial->flag, denial->value);
}

static bool holds(const struct buf *set, uint64_t value)
{
	for (struct reader reader = reader_of(set->data, set->length); reader.left;) {
		if (reader_u64(&reader) == value)
			return true;
	}
	return false;
}

static bool is_news(struct spectator *spectator, uint64_t hash)
{
	const size_t count = spectator->seen.length / sizeof(hash);

	if (count > MAX_DENIALS || holds(&spectator->seen, hash))
		return false;
	buf_put_u64(&spectator->seen, hash);
	if (count == MAX_DENIALS)
		post_remark(spectator, "distinct denials", MAX_DENIALS);
	return count < MAX_DENIALS;
}

/* Sends `text`, with a capture of `stopped` unless that is NULL, to the spectators with these ids.
 */
static void post(const struct buf *audience, const struct buf *text, const struct task *stopped)
{
	const struct observation plain = { .bytes = *text };
	struct observation full = { 0 };

	list_for_each(spectator, spectator_list(), struct spectator, link) {
		const bool captures = stopped && !spectator_is_laden(spectator);

		if (!holds(audience, spectator->id))
			continue;
		if (captures && !full.bytes.length) {
			buf_append(&full.bytes, text->data, text->length);
			capture_task(stopped, &full);
		}
		spectator_post(spectator, captures ? &full : &plain);
	}
	observation_free(&full);
}

void incident_flush(struct task *task, bool stopped)
{
	struct task_observed *observed = &task->observed;

	if (!observed->audience.length)
		return;
	post(&observed->audience, &observed->denial, stopped ? task : NULL);
	buf_free(&observed->audience);
	buf_free(&observed->denial);
}

static void on_denial(const struct denial *denial)
{
	struct task *task = denial->tracee ? task_of(denial->tracee) : NULL;
	const uint64_t hash = hash_bytes(denial->subject, strlen(denial->subject), denial->kind);
	autobuf struct buf audience = { 0 };
	autobuf struct buf text = { 0 };

	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (!denial->harmless && spectator_wants(spectator, task, OBSERVE_DENIALS) &&
		    is_news(spectator, hash))
			buf_put_u64(&audience, spectator->id);
	}
	if (!audience.length)
		return;
	describe_denial(&text, denial, task);
	if (!task || !task->tracee.witness.hooks || trap_is_over()) {
		post(&audience, &text, NULL);
		return;
	}
	/* Its registers can be had only at a stop. */
	incident_flush(task, false);
	buf_append(&task->observed.audience, audience.data, audience.length);
	buf_append(&task->observed.denial, text.data, text.length);
	witness_ask_stop(&task->tracee);
}

void incidents_listen(void)
{
	static struct denial_listener listener = { .hear = on_denial };

	denial_listen(&listener);
}

static bool is_crash(pid_t tid, int signal)
{
	char status[4096];
	uint64_t ignored, caught;

	if (signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE &&
	    signal != SIGABRT && signal != SIGTRAP && signal != SIGSYS)
		return false;
	return procfs_read(tid, "status", status, sizeof(status)) >= 0 &&
	       procfs_field(status, "SigIgn", 16, &ignored) == 0 &&
	       procfs_field(status, "SigCgt", 16, &caught) == 0 &&
	       !((ignored | caught) >> (signal - 1) & 1);
}

static void describe_crash(struct buf *out, const struct task *task, const siginfo_t *info)
{
	const bool faulted = info->si_code > SI_USER;
	autobuf struct buf heading = { 0 };

	put_task(&heading, task);
	buf_printf(&heading, " crashed with ");
	put_signal(&heading, info->si_signo);
	if (faulted) {
		buf_printf(&heading, " (");
		put_signal_code(&heading, info);
		if (info->si_code != SI_KERNEL)
			buf_printf(&heading, ", address 0x%jx",
				   (uintmax_t)(uintptr_t)info->si_addr);
		buf_printf(&heading, ")");
	} else if (info->si_pid != pid_to_guest(task->process->pid)) {
		buf_printf(&heading, ", sent by process %d", info->si_pid);
	}
	/* Only after a fault is the next instruction to blame. A trap comes after its instruction.
	 */
	put_fields(out,
		   faulted && info->si_signo != SIGTRAP && info->si_signo != SIGSYS
			   ? OBSERVATION_FAULT
			   : OBSERVATION_INCIDENT,
		   heading.data, NULL, NULL);
}

void incident_signal(struct task *task, const siginfo_t *info)
{
	autobuf struct buf audience = { 0 };
	autobuf struct buf text = { 0 };
	struct regs regs;

	if (!is_crash(task->tracee.tid, info->si_signo)) {
		/* A handler may report it from another stack, and then raise it again. */
		if ((info->si_signo == SIGSEGV || info->si_signo == SIGBUS) &&
		    regs_load(task->tracee.tid, &regs) == 0)
			task->observed.fault_stack = regs_stack(&regs);
		return;
	}
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (!spectator_wants(spectator, task, OBSERVE_DENIALS))
			continue;
		if (spectator->crash_count < MAX_CRASHES)
			buf_put_u64(&audience, spectator->id);
		else if (spectator->crash_count == MAX_CRASHES)
			post_remark(spectator, "crashes", MAX_CRASHES);
		spectator->crash_count++;
	}
	describe_crash(&text, task, info);
	post(&audience, &text, task);
}
