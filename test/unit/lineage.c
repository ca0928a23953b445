/* Plans for family trees, played on a model of Linux's rules for sessions and groups. */
#include "sentry/checkpoint/lineage.h"

#include <criterion/criterion.h>

#include "test/stress/seeded.h"

#define MAX_PROCESSES 256
#define SENTRY (-1)
#define FIRST_ID 10

struct world {
	struct model {
		pid_t id;
		int parent;
		pid_t session, group;
		bool alive, adopts;
	} all[MAX_PROCESSES];
	int count;
};

static int model_fork(struct world *world, int parent, pid_t id)
{
	struct model *child = &world->all[world->count];

	cr_assert(world->count < MAX_PROCESSES && (parent == SENTRY || world->all[parent].alive));
	*child = parent == SENTRY ? (struct model){ .session = 1, .group = 1 } : world->all[parent];
	*child = (struct model){ id, parent, child->session, child->group, true, false };
	return world->count++;
}

static bool has_group(const struct world *world, pid_t session, pid_t group)
{
	for (const struct model *other = world->all; other < world->all + world->count; other++) {
		if (other->alive && other->group == group &&
		    (!session || other->session == session))
			return true;
	}
	return false;
}

static bool model_setsid(struct world *world, int who)
{
	struct model *self = &world->all[who];

	if (has_group(world, 0, self->id))
		return false;
	self->session = self->group = self->id;
	return true;
}

static bool model_setpgid(struct world *world, int who, pid_t group)
{
	struct model *self = &world->all[who];

	if (self->session == self->id ||
	    (group != self->id && !has_group(world, self->session, group)))
		return false;
	self->group = group;
	return true;
}

static void model_exit(struct world *world, int who)
{
	int heir = world->all[who].parent;

	while (heir != SENTRY && !world->all[heir].adopts)
		heir = world->all[heir].parent;
	world->all[who].alive = false;
	for (int i = 0; i < world->count; i++) {
		if (world->all[i].parent == who)
			world->all[i].parent = heir;
	}
}

static struct lineage describe(const struct world *world)
{
	struct lineage lineage = { .sentry = 2 };

	for (const struct model *one = world->all; one < world->all + world->count; one++) {
		const pid_t parent = one->parent == SENTRY ? 0 : world->all[one->parent].id;

		if (one->alive)
			lineage_add(&lineage, &(struct relative){ .pid = one->id,
								  .parent = parent,
								  .session = one->session,
								  .group = one->group });
	}
	return lineage;
}

static void play(const struct plan *plan, struct world *world)
{
	int places[MAX_PROCESSES] = { 0 };

	for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
		const int self = places[step->slot];
		const int other = step->other == SLOT_FOUNDER ? SENTRY : places[step->other];

		if (step->kind == STEP_FORK)
			places[step->slot] = model_fork(world, other, step->id);
		else if (step->kind == STEP_SETSID)
			cr_assert(model_setsid(world, self));
		else if (step->kind == STEP_SETPGID)
			cr_assert(model_setpgid(world, self, world->all[other].id));
		else if (step->kind != STEP_DISMISS)
			world->all[self].adopts = step->kind == STEP_ADOPT;
		else if (world->all[self].parent == other)
			model_exit(world, self);
		else
			cr_assert_fail("a stand-in is waited for by a stranger");
	}
}

/* Shells and daemons call setsid() and setpgid() only in a child that is new. */
static void live(struct world *world, uint64_t *seed, bool is_ordinary)
{
	for (int i = 0; i < 40; i++) {
		int who = world->count ? (int)(seeded_next(seed) % (uint64_t)world->count) : 0;
		const uint64_t deed = seeded_next(seed) % 8;
		const pid_t group =
			world->all[seeded_next(seed) % (uint64_t)MAX(world->count, 1)].group;

		if (!world->all[who].alive) {
			model_setsid(world, model_fork(world, SENTRY, FIRST_ID + world->count));
			continue;
		}
		if (deed < 2) {
			model_exit(world, who);
			continue;
		}
		if (is_ordinary || seeded_next(seed) % 4)
			who = model_fork(world, who, FIRST_ID + world->count);
		if (deed == 2)
			model_setsid(world, who);
		else if (deed < 5)
			model_setpgid(world, who, deed == 3 ? group : world->all[who].id);
		else if (deed == 5 && !is_ordinary)
			world->all[who].adopts = true;
	}
}

/* Returns whether there was a plan. */
static bool rebuilds(uint64_t seed, bool is_ordinary)
{
	struct world before = { 0 }, after = { 0 };
	autobuf struct buf wanted = { 0 };
	autobuf struct buf got = { 0 };
	struct lineage decoded = { 0 };
	struct plan plan;
	pid_t culprit;

	live(&before, &seed, is_ordinary);

	struct lineage lineage = describe(&before);
	lineage_encode(&lineage, &wanted);
	lineage_free(&lineage);

	struct reader reader = reader_of(wanted.data, wanted.length);
	cr_assert(lineage_decode(&reader, &decoded) == 0);

	const int err = lineage_plan(&decoded, &plan, &culprit);
	cr_assert(err == 0 || err == -EOPNOTSUPP, "%s", strerror(-err));
	if (err == 0) {
		play(&plan, &after);
		lineage = describe(&after);
		lineage_encode(&lineage, &got);
		lineage_free(&lineage);
		cr_assert(got.length == wanted.length &&
			  memcmp(got.data, wanted.data, got.length) == 0);
	}
	free(plan.steps);
	lineage_free(&decoded);
	return err == 0;
}

Test(lineage, whatever_shells_and_daemons_do_is_rebuilt)
{
	for (uint64_t seed = 0; seed < 2000; seed++)
		cr_assert(rebuilds(seed, true), "seed %lu", seed);
}

Test(lineage, any_other_history_is_rebuilt_exactly_or_refused)
{
	int rebuilt = 0;

	for (uint64_t seed = 0; seed < 2000; seed++)
		rebuilt += rebuilds(seed, false);
	cr_assert(rebuilt > 1000 && rebuilt < 2000, "%d", rebuilt);
}

static int plan_for(const struct relative *relatives, size_t count, pid_t thread)
{
	struct lineage lineage = { .sentry = 2 };
	struct plan plan;
	pid_t culprit;

	for (size_t i = 0; i < count; i++)
		lineage_add(&lineage, &relatives[i]);
	lineage_add_thread(&lineage, thread);

	const int err = lineage_plan(&lineage, &plan, &culprit);
	free(plan.steps);
	lineage_free(&lineage);
	return err;
}

Test(lineage, impossible_trees_are_malformed)
{
	const struct relative leader = { .pid = 10, .session = 10, .group = 10 };
	const struct relative second[] = {
		{ .pid = 10, .parent = 10, .session = 10, .group = 10 },
		{ .pid = 2, .parent = 10, .session = 10, .group = 10 },
		{ .pid = 11, .parent = 11, .session = 10, .group = 10 },
		{ .pid = 11, .parent = 99, .session = 10, .group = 10 },
		{ .pid = 11, .parent = 10, .session = 12, .group = 12 },
		{ .pid = 11, .parent = 10, .session = 10, .group = 12 },
		{ .pid = 11, .parent = 10, .session = 11, .group = 10 },
	};

	cr_assert(plan_for(&leader, 1, 12) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(second); i++)
		cr_assert(plan_for((struct relative[]){ leader, second[i] }, 2, 12) == -EBADMSG,
			  "%zu", i);
}
