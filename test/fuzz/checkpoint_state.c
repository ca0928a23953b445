/* The parts of a checkpoint that describe processes and their memory. The first byte picks one. */
#include "platform/x86_64/cpu.h"
#include "platform/x86_64/vdso.h"
#include "sentry/checkpoint/fixtures.h"
#include "sentry/checkpoint/lineage.h"
#include "sentry/checkpoint/region.h"
#include "test/fuzz/fuzz.h"

/* No step may name a process that is yet to be born, or is gone. */
static void check_plan(const struct lineage *lineage, const struct plan *plan)
{
	autofree bool *alive = xcalloc(plan->slot_count + 1, sizeof(*alive));

	for (size_t i = 0; i < plan->count; i++) {
		const struct step *step = &plan->steps[i];

		REQUIRE(step->slot >= 0 && (size_t)step->slot < plan->slot_count);
		REQUIRE(alive[step->slot] == (step->kind != STEP_FORK));
		REQUIRE(step->other == SLOT_FOUNDER ? step->kind != STEP_SETPGID
						    : alive[step->other]);
		alive[step->slot] = step->kind != STEP_DISMISS;
	}
	for (size_t slot = 0; slot < plan->slot_count; slot++)
		REQUIRE(alive[slot] == (slot < lineage->count));
}

static void read_lineage(struct reader *in)
{
	struct lineage lineage = { 0 };
	struct plan plan = { 0 };
	pid_t culprit;

	if (lineage_decode(in, &lineage) == 0 && lineage_plan(&lineage, &plan, &culprit) == 0)
		check_plan(&lineage, &plan);
	free(plan.steps);
	lineage_free(&lineage);
}

/* A byte for each field, so that short inputs make whole trees. */
static void read_small_lineage(const uint8_t *data, size_t size)
{
	autobuf struct buf wide = { 0 };

	buf_put_u32(&wide, 1);
	buf_put_u32(&wide, 0);
	for (size_t i = 0; i + 4 <= size; i += 4) {
		for (size_t field = 0; field < 7; field++)
			buf_put_u32(&wide, field < 4 ? data[i + field] % 16 : 0);
	}

	struct reader in = reader_of(wide.data, wide.length);
	read_lineage(&in);
}

static void read_region(struct reader *in)
{
	const struct region region = region_decode(in);

	if (in->failed)
		return;
	REQUIRE(region.start >= STUB_END && region.start < region.end);
	REQUIRE(region.end <= STUB_DATA || region.start >= STUB_DATA_END);
}

static void read_machine(struct reader *in)
{
	autobuf struct buf standin = { 0 };

	(void)cpu_find_difference(in);
	(void)vdso_read(in, &standin);
	REQUIRE(standin.length % GUEST_PAGE_SIZE == 0);
}

static void read_fixtures(struct reader *in)
{
	struct fixtures fixtures;

	if (fixtures_decode(in, &fixtures) == 0)
		REQUIRE((!fixtures.vdso || fixtures.vdso > STUB_END) &&
			(!fixtures.view || fixtures.view > STUB_END));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const readers[])(struct reader *) = { read_lineage, read_region, read_machine,
							    read_fixtures };

	if (size == 0)
		return 0;

	struct reader in = reader_of(data + 1, size - 1);
	if (data[0] < ARRAY_SIZE(readers))
		readers[data[0]](&in);
	else
		read_small_lineage(data + 1, size - 1);
	return 0;
}
