#include "sentry/checkpoint/restore.h"

#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/fixtures.h"
#include "sentry/limits.h"
#include "sentry/sandbox.h"

#define SAMPLE_PERIOD_NS (10 * NS_PER_MS)
#define PERIOD_PER_COST 4

static struct loader loader = { .socket = -1, .streams = { -1, -1, -1 }, .terminal = -1 };
static uint32_t restore_flags;

/* The part that is next to be loaded. */
static struct {
	uint32_t kind;
	struct reader payload;
} part;

void restore_expect(int socket, uint32_t flags)
{
	close_fd(&loader.socket);
	loader.socket = socket;
	restore_flags = flags;
}

bool restore_ends_paused(void)
{
	return restore_flags & RESTORE_PAUSED;
}

bool restore_is_expected(void)
{
	return loader.socket >= 0;
}

static _Noreturn void fail(int err)
{
	if (err == -EPIPE || err == -ECONNRESET || err == -ETIMEDOUT)
		state_refuse(&loader.why,
			     "the state of its processes was cut short; make it again");
	else if (err == -EBADMSG)
		state_refuse(&loader.why, "part %#x of its state is malformed; make it again",
			     part.kind);
	state_refuse(&loader.why,
		     "the host refuses part %#x of its state (%s); restore it where it was made",
		     part.kind, strerror(-err));
	sandbox_fail(EXIT_RUNSBX_FAILED, "cannot restore the sandbox: %s", loader.why.data);
}

static void must(int err)
{
	if (err < 0)
		fail(err);
}

static void advance(void)
{
	must(loader_next(&loader, &part.kind, &part.payload));
}

/* By the clock, since a part's size says little: one byte can fill a huge page. */
static void keep_limits(void)
{
	static int64_t due;
	const int64_t start = monotonic_ns();

	if (start < due)
		return;
	limits_sample();

	const int64_t end = monotonic_ns();
	due = end + MAX(SAMPLE_PERIOD_NS, (end - start) * PERIOD_PER_COST);
}

static struct reader *expect(enum part_kind kind)
{
	if (part.kind != kind)
		fail(-EBADMSG);
	return &part.payload;
}

/* For a part that starts with the id of the thread that it is about. */
static struct reader *expect_about(enum part_kind kind, const struct task *task)
{
	if (reader_u32(expect(kind)) != (uint32_t)pid_to_guest(task->tracee.tid))
		fail(-EBADMSG);
	return &part.payload;
}

void restore_read_machine(const struct command_spec *spec, const int *fds)
{
	for (uint32_t i = 0; i < spec->fd_count; i++) {
		const int number = spec->fd_numbers[i];

		if (number < 0 || number > STDERR_FILENO || loader.streams[number] >= 0)
			continue;
		loader.streams[number] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
		if (number == spec->terminal_fd)
			loader.terminal = loader.streams[number];
	}
	advance();
	must(machine_load(&loader, expect(PART_MACHINE)));
}

/* Loads the parts up to the next that is about a process. */
static void load_in_passing(void)
{
	for (advance();
	     part.kind == PART_MAPPINGS || part.kind == PART_PAGES || PART_AREA(part.kind);
	     advance()) {
		keep_limits();
		switch (PART_AREA(part.kind)) {
		case 0:
			must(space_load_more(&loader, part.kind, &part.payload));
			break;
		case PART_INODES:
			must(inodes_load(&loader, part.kind, &part.payload));
			break;
		case PART_DESCRIPTORS:
			must(space_finish());
			must(descriptors_load(&loader, part.kind, &part.payload));
			break;
		case PART_SOCKETS:
			must(sockets_load(&loader, part.kind, &part.payload));
			break;
		case PART_IPC:
			must(ipc_load(&loader, part.kind, &part.payload));
			break;
		default:
			fail(-EBADMSG);
		}
	}
}

static void load_memory_and_files(void)
{
	load_in_passing();
	list_for_each(process, process_list(), struct process, sibling) {
		struct task *task = process_any_task(process);

		if (!task)
			continue;
		must(space_load(&loader, task, expect_about(PART_SPACE, task)));
		load_in_passing();
	}
	must(space_finish());
	must(descriptors_finish(&loader));
	must(sockets_finish(&loader));
	must(ipc_finish(&loader));
	must(inodes_finish(&loader));
}

static void load_threads(const struct process *process)
{
	struct task *leader = process_any_task(process);

	if (!leader)
		return;
	must(process_load(&loader, leader, expect_about(PART_PROCESS, leader)));
	advance();
	list_for_each(task, &process->tasks, struct task, sibling) {
		must(thread_load(&loader, task, expect_about(PART_THREAD, task)));
		advance();
	}
}

/*
 * Virtual capabilities give a guest nothing that the sentry lacks on the host. So they matter only
 * where root has started the sandbox, and has named a lesser user.
 */
bool restore_is_confined(const struct cred *user)
{
	return restore_is_expected() && geteuid() == 0 && !cred_capable(user, CAP_SETUID) &&
	       !(restore_flags & RESTORE_ANY_USER);
}

static struct cred *choose_rights(struct cred *user)
{
	if (restore_is_confined(user)) {
		persona_require(user);
		return cred_get(user);
	}

	struct cred *cred = cred_copy(user);
	cred->cap_effective = cred->cap_permitted = CRED_ALL_CAPS;
	return cred;
}

struct task *restore_processes(struct task *founder)
{
	struct node *root = founder->actor.fs->root;
	autocred struct cred *user = cred_get(founder->actor.cred);
	autocred struct cred *rights = choose_rights(user);
	struct waiter waiter = { 0 };
	const struct actor actor = { .cred = rights,
				     .fs = fs_context_new(root, root, 0),
				     .waiter = &waiter };
	struct task *command = NULL;

	loader.actor = &actor;
	must(freeze_adopt(&founder->tracee));
	must(fixtures_clear(founder));
	for (advance(); PART_AREA(part.kind) == PART_DESCRIPTORS; advance())
		must(descriptors_load_terminals(part.kind, &part.payload));
	must(family_load(&loader, expect(PART_LINEAGE), founder, &command));
	load_memory_and_files();
	list_for_each(process, process_list(), struct process, sibling)
		load_threads(process);
	must(reader_finish(expect(PART_END)));

	/* Whoever sends the state vouches for all of it by a clean end. */
	must(loader_expect_end(&loader));
	for (size_t i = 0; i < ARRAY_SIZE(loader.streams); i++)
		close_fd(&loader.streams[i]);
	loader_free(&loader);
	loader.actor = NULL;
	persona_require(NULL);
	waiter_reset(&waiter);
	fs_context_put(actor.fs);
	return command;
}
