#include "sentry/checkpoint/lineage.h"

#include "platform/hash.h"
#include "sentry/pids.h"

#include <signal.h>
#include <sys/wait.h>

/* How far up a search for an ancestor goes. */
#define MAX_DEPTH 4096

#define NO_SLOT (-2)

enum relative_flag {
	RELATIVE_SIGNALS_PARENT = 1 << 0,
	RELATIVE_ZOMBIE = 1 << 1,
};

/* Doubles an array whenever its count is a power of two. */
static void *make_room(void *items, size_t count, size_t size)
{
	return count & (count - 1) ? items : xreallocarray(items, MAX(2 * count, 1), size);
}

void lineage_add(struct lineage *lineage, const struct relative *relative)
{
	lineage->relatives = make_room(lineage->relatives, lineage->count, sizeof(*relative));

	struct relative *added = &lineage->relatives[lineage->count++];
	*added = *relative;
	added->first_thread = lineage->thread_count;
	added->thread_count = 0;
}

void lineage_add_thread(struct lineage *lineage, pid_t tid)
{
	lineage->threads = make_room(lineage->threads, lineage->thread_count, sizeof(tid));
	lineage->threads[lineage->thread_count++] = tid;
	lineage->relatives[lineage->count - 1].thread_count++;
}

void lineage_free(struct lineage *lineage)
{
	free(lineage->relatives);
	free(lineage->threads);
	*lineage = (struct lineage){ 0 };
}

void lineage_encode(const struct lineage *lineage, struct buf *out)
{
	buf_put_u32(out, (uint32_t)lineage->sentry);
	buf_put_u32(out, (uint32_t)lineage->command);
	for (size_t i = 0; i < lineage->count; i++) {
		const struct relative *relative = &lineage->relatives[i];

		buf_put_u32(out, (uint32_t)relative->pid);
		buf_put_u32(out, (uint32_t)relative->parent);
		buf_put_u32(out, (uint32_t)relative->session);
		buf_put_u32(out, (uint32_t)relative->group);
		buf_put_u32(out, (relative->signals_parent ? RELATIVE_SIGNALS_PARENT : 0) |
					 (relative->is_zombie ? RELATIVE_ZOMBIE : 0));
		buf_put_u32(out, (uint32_t)relative->wait_status);
		buf_put_u32(out, (uint32_t)relative->thread_count);
		for (size_t j = 0; j < relative->thread_count; j++)
			buf_put_u32(out, (uint32_t)lineage->threads[relative->first_thread + j]);
	}
}

static pid_t read_id(struct reader *in, uint32_t least)
{
	const uint32_t id = reader_u32(in);

	in->failed |= id < least || id >= GUEST_PID_LIMIT;
	return in->failed ? 0 : (pid_t)id;
}

static bool is_ending(uint32_t status)
{
	const int signal = WTERMSIG(status);

	if (WIFEXITED(status))
		return status <= W_EXITCODE(UINT8_MAX, 0);
	return status == (uint32_t)signal && signal < NSIG && signal != SIGCHLD &&
	       signal != SIGURG && signal != SIGWINCH && (signal < SIGCONT || signal > SIGTTOU);
}

static void decode_relative(struct reader *in, struct lineage *lineage)
{
	struct relative relative = { .pid = read_id(in, 1) };

	relative.parent = read_id(in, 0);
	relative.session = read_id(in, 1);
	relative.group = read_id(in, 1);

	const uint32_t flags = reader_u32(in);
	const uint32_t status = reader_u32(in);
	uint32_t threads = reader_u32(in);

	relative.signals_parent = flags & RELATIVE_SIGNALS_PARENT;
	relative.is_zombie = flags & RELATIVE_ZOMBIE;
	relative.wait_status = (int)status;
	in->failed |= flags & ~(uint32_t)(RELATIVE_SIGNALS_PARENT | RELATIVE_ZOMBIE) ||
		      !is_ending(status) || (relative.is_zombie && (threads || !relative.parent));
	lineage_add(lineage, &relative);
	for (; threads > 0 && !in->failed; threads--)
		lineage_add_thread(lineage, read_id(in, 1));
}

int lineage_decode(struct reader *in, struct lineage *lineage)
{
	lineage->sentry = read_id(in, 1);
	lineage->command = read_id(in, 0);
	while (in->left && !in->failed)
		decode_relative(in, lineage);
	return reader_finish(in);
}

/* A process, a stand-in, or an id that is merely taken. */
struct place {
	struct hash_link link;
	pid_t id, session;
	int parent;
	bool born, leads_group;
};

struct planner {
	const struct lineage *lineage;
	struct plan *plan;
	struct place *places; /* by slot, and then the ids that have none */
	struct hash_table by_id;
	int first_taken;
};

static int slot_of(const struct planner *planner, pid_t id)
{
	hash_for_each_match(place, &planner->by_id, hash_number((uint64_t)id, 0), struct place,
			    link) {
		if (place->id == id)
			return (int)(place - planner->places);
	}
	return NO_SLOT;
}

static bool claim(struct planner *planner, int slot, pid_t id)
{
	if (slot_of(planner, id) != NO_SLOT)
		return false;
	planner->places[slot].id = id;
	hash_insert(&planner->by_id, &planner->places[slot].link, hash_number((uint64_t)id, 0));
	return true;
}

static void add_step(struct planner *planner, enum step_kind kind, int slot, int other)
{
	const struct step step = { kind, slot, other, planner->places[slot].id };
	struct plan *plan = planner->plan;

	plan->steps = make_room(plan->steps, plan->count, sizeof(step));
	plan->steps[plan->count++] = step;
}

static void give_birth(struct planner *planner, int slot, int parent)
{
	struct place *place = &planner->places[slot];

	place->born = true;
	place->parent = parent;
	place->session = parent == SLOT_FOUNDER ? 0 : planner->places[parent].session;
	add_step(planner, STEP_FORK, slot, parent);
}

static int add_standin(struct planner *planner, pid_t id, int parent)
{
	const int slot = (int)planner->plan->slot_count++;

	if (id)
		claim(planner, slot, id);
	give_birth(planner, slot, parent);
	return slot;
}

static void found_session(struct planner *planner, int slot)
{
	planner->places[slot].session = planner->places[slot].id;
	planner->places[slot].leads_group = true;
	add_step(planner, STEP_SETSID, slot, slot);
}

static bool descends_from(const struct planner *planner, int slot, int ancestor)
{
	for (int i = 0; i < MAX_DEPTH && slot != ancestor && slot != SLOT_FOUNDER; i++)
		slot = planner->places[slot].parent;
	return slot == ancestor || ancestor == SLOT_FOUNDER;
}

/* It is born in its session, to a parent that then dies and leaves it to its real one. */
static int place_orphan(struct planner *planner, int slot, int parent, pid_t session)
{
	int leader = slot_of(planner, session);

	if (leader == NO_SLOT) {
		leader = add_standin(planner, session, parent);
		found_session(planner, leader);
	}
	if (!planner->places[leader].born || planner->places[leader].session != session)
		return -EBADMSG;
	if (!descends_from(planner, leader, parent))
		return -EOPNOTSUPP;

	const int nurse = add_standin(planner, 0, leader);
	give_birth(planner, slot, nurse);
	if (parent != SLOT_FOUNDER)
		add_step(planner, STEP_ADOPT, parent, parent);
	add_step(planner, STEP_DISMISS, nurse, leader);
	if (parent != SLOT_FOUNDER)
		add_step(planner, STEP_STOP_ADOPT, parent, parent);
	planner->places[nurse].born = false;
	planner->places[slot].parent = parent;
	return 0;
}

static int place_relative(struct planner *planner, int slot)
{
	const struct relative *relatives = planner->lineage->relatives, *self = &relatives[slot];
	const int parent = self->parent ? slot_of(planner, self->parent) : SLOT_FOUNDER;

	if (parent == NO_SLOT || parent >= slot || (parent >= 0 && relatives[parent].is_zombie))
		return -EBADMSG;
	if (self->session == self->pid) {
		give_birth(planner, slot, parent);
		found_session(planner, slot);
		return self->group == self->pid ? 0 : -EBADMSG;
	}
	if (parent == SLOT_FOUNDER || planner->places[parent].session != self->session)
		return place_orphan(planner, slot, parent, self->session);
	give_birth(planner, slot, parent);
	return 0;
}

static int found_group(struct planner *planner, int slot)
{
	const struct relative *self = &planner->lineage->relatives[slot];
	int leader = slot_of(planner, self->group);

	if (leader == NO_SLOT)
		leader = add_standin(planner, self->group, slot);

	struct place *place = &planner->places[leader];
	if (leader >= planner->first_taken)
		return -EBADMSG;
	/* It has gone on to a session of its own. */
	if (place->session != self->session)
		return -EOPNOTSUPP;
	if (!place->leads_group)
		add_step(planner, STEP_SETPGID, leader, leader);
	place->leads_group = true;
	return 0;
}

static bool has_left_own_group(const struct planner *planner, int slot)
{
	const struct lineage *lineage = planner->lineage;

	return (size_t)slot < lineage->count && planner->places[slot].leads_group &&
	       lineage->relatives[slot].group != lineage->relatives[slot].pid;
}

static int join_group(struct planner *planner, int slot)
{
	const int leader = slot_of(planner, planner->lineage->relatives[slot].group);

	if (leader != slot && !has_left_own_group(planner, slot))
		add_step(planner, STEP_SETPGID, slot, leader);
	return 0;
}

/* Last, so that the group which it leaves has its other members by then. */
static int move_leader(struct planner *planner, int slot)
{
	const int leader = slot_of(planner, planner->lineage->relatives[slot].group);

	if (!has_left_own_group(planner, slot))
		return 0;
	add_step(planner, STEP_SETPGID, slot, leader);
	return has_left_own_group(planner, leader) ? -EOPNOTSUPP : 0;
}

static bool claim_ids(struct planner *planner)
{
	const struct lineage *lineage = planner->lineage;
	bool distinct = claim(planner, planner->first_taken, lineage->sentry);

	for (size_t i = 0; i < lineage->count; i++)
		distinct &= claim(planner, (int)i, lineage->relatives[i].pid);
	for (size_t i = 0; i < lineage->thread_count; i++)
		distinct &= claim(planner, planner->first_taken + 1 + (int)i, lineage->threads[i]);
	return distinct;
}

static bool command_is_sound(const struct planner *planner)
{
	const struct lineage *lineage = planner->lineage;
	const int slot = slot_of(planner, lineage->command);

	return !lineage->command ||
	       (slot >= 0 && (size_t)slot < lineage->count && !lineage->relatives[slot].parent);
}

int lineage_plan(const struct lineage *lineage, struct plan *plan, pid_t *culprit)
{
	static int (*const passes[])(struct planner *, int) = { place_relative, found_group,
								join_group, move_leader };
	/* Each relative may need a nurse, a session's leader and a group's. */
	const size_t slots = 4 * lineage->count;
	autofree struct place *places = xcalloc(slots + 1 + lineage->thread_count, sizeof(*places));
	struct planner planner = { lineage, plan, places, .first_taken = (int)slots };

	*plan = (struct plan){ .slot_count = lineage->count };

	int err = claim_ids(&planner) && command_is_sound(&planner) ? 0 : -EBADMSG;
	for (size_t pass = 0; pass < ARRAY_SIZE(passes); pass++) {
		for (size_t i = 0; err == 0 && i < lineage->count; i++) {
			*culprit = lineage->relatives[i].pid;
			err = passes[pass](&planner, (int)i);
		}
	}
	for (size_t slot = plan->slot_count; slot-- > lineage->count;) {
		if (places[slot].born)
			add_step(&planner, STEP_DISMISS, (int)slot, places[slot].parent);
	}
	hash_clear(&planner.by_id);
	return err;
}
