#include "platform/x86_64/cpu.h"
#include "platform/x86_64/vdso.h"
#include "sentry/checkpoint/core.h"
#include "sentry/clocks.h"
#include "sentry/pids.h"

/* Far beyond any uptime, and far from overflow. */
#define MAX_CLOCK_NS (INT64_MAX / 4)

struct clocks {
	int64_t monotonic, boottime;
};

static struct buf vdso_standin;
static bool same_vdso, shifted;

/* When the restore began. A process whose clocks were ahead of these goes on from where it was. */
static struct clocks start;

/* When the save began. No guest has seen a later time. */
static struct clocks frozen_at;

/* A feature in which the processor differs from the one that the processes started on. */
static char *cpu_difference;

static struct clocks clocks_now(void)
{
	struct timespec boot;

	clock_gettime(CLOCK_BOOTTIME, &boot);
	return (struct clocks){ monotonic_ns(), boot.tv_sec * NS_PER_SEC + boot.tv_nsec };
}

static void put_clocks(struct buf *out, struct clocks shift)
{
	buf_put_u64(out, (uint64_t)(frozen_at.monotonic + shift.monotonic));
	buf_put_u64(out, (uint64_t)(frozen_at.boottime + shift.boottime));
}

static int64_t read_shift(struct reader *in, int64_t now)
{
	const uint64_t then = reader_u64(in);

	in->failed |= then > MAX_CLOCK_NS;
	return in->failed ? 0 : MAX((int64_t)then - now, 0);
}

static struct clocks read_shifts(struct reader *in)
{
	const int64_t monotonic = read_shift(in, start.monotonic);

	return (struct clocks){ monotonic, read_shift(in, start.boottime) };
}

int machine_save(struct saver *saver)
{
	autobuf struct buf part = { 0 };
	struct clocks most = { 0 };

	list_for_each(process, process_list(), struct process, sibling) {
		most.monotonic = MAX(most.monotonic, process->monotonic_shift);
		most.boottime = MAX(most.boottime, process->boottime_shift);
	}
	frozen_at = clocks_now();
	buf_put_u32(&part, STATE_VERSION);
	put_clocks(&part, most);
	cpu_put_description(&part);
	vdso_put(&part);
	return saver_put(saver, PART_MACHINE, &part);
}

int machine_load(struct loader *loader, struct reader *payload)
{
	const uint32_t version = reader_u32(payload);

	if (version > STATE_VERSION)
		return state_refuse(
			&loader->why,
			"its processes are in format %u, and this runsbx reads up to %d; "
			"use a newer one",
			version, STATE_VERSION);
	start = clocks_now();

	const struct clocks most = read_shifts(payload);
	const char *difference = cpu_find_difference(payload);

	same_vdso = vdso_read(payload, &vdso_standin);
	if (version == 0 || reader_finish(payload) < 0)
		return -EBADMSG;
	cpu_difference = difference ? xstrdup(difference) : NULL;
	pids_translate();
	shifted = most.monotonic || most.boottime;
	if (shifted)
		clocks_shift();
	return 0;
}

int machine_check_processor(struct loader *loader)
{
	if (!cpu_difference)
		return 0;
	return state_refuse(&loader->why,
			    "its programs started on a processor that differs from this one in "
			    "'%.32s'; restore it on one of the same kind",
			    cpu_difference);
}

bool machine_keeps_vdso(void)
{
	return same_vdso && !shifted;
}

const struct buf *machine_vdso_standin(void)
{
	return &vdso_standin;
}

void machine_put_clocks(struct buf *out, const struct process *process)
{
	put_clocks(out, (struct clocks){ process->monotonic_shift, process->boottime_shift });
}

void machine_load_clocks(struct reader *in, struct process *process)
{
	const struct clocks shift = read_shifts(in);

	in->failed |= !shifted && (shift.monotonic || shift.boottime);
	process->monotonic_shift = shift.monotonic;
	process->boottime_shift = shift.boottime;
}
