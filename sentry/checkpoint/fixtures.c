#include "sentry/checkpoint/fixtures.h"

#include "fs/view.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/region.h"

#include <linux/prctl.h>
#include <sys/mman.h>

/* Restored code jumps to these, and reads the stub's state as it is laid out here. */
_Static_assert(STUB_ENTER_GO == 0x10020 && STUB_ENTER == 0x10060 && STUB_DATA == 0x550000001000 &&
		       sizeof(struct stub_state) == 672 &&
		       VIEW_MAPPING_SIZE <= (32U << 20) + (64U << 10),
	       "stored checkpoints depend on this");

/* Below the lowest address at which linkers put programs. */
#define PARKED_VDSO 0x40000
#define MAX_VDSO_PIECES 4

#define ANONYMOUS_HERE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE)

/* The vDSO and its data, which keep their distances. There are none if the kernel has sealed them.
 */
static struct {
	struct range pieces[MAX_VDSO_PIECES];
	size_t count;
	guest_addr code;
} parked;

static struct syscall move(struct range from, guest_addr to)
{
	const uint64_t size = from.end - from.start;

	return SYSCALL(mremap, from.start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

static struct syscall unmap(struct range range)
{
	return SYSCALL(munmap, range.start, range.end - range.start);
}

static void park(struct task *founder, const struct region *region, guest_addr first_piece)
{
	const struct range from = { region->start, region->end };
	const guest_addr to = PARKED_VDSO + (from.start - first_piece);

	if (parked.count == MAX_VDSO_PIECES || puppet_call(&founder->tracee, move(from, to)) < 0)
		return;
	parked.pieces[parked.count++] = (struct range){ to, to + (from.end - from.start) };
	if (region->kind == REGION_VDSO)
		parked.code = to;
}

int fixtures_clear(struct task *founder)
{
	autoregions struct region_list regions = { 0 };
	guest_addr first_piece = 0;
	long err = region_list_read(founder->tracee.tid, false, &regions);

	for (size_t i = 0; err == 0 && i < regions.count; i++) {
		const struct region *region = &regions.items[i].region;

		if (region->kind == REGION_VDSO || region->kind == REGION_VDSO_DATA) {
			first_piece = first_piece ? first_piece : region->start;
			park(founder, region, first_piece);
		} else if (region->kind != REGION_STUB) {
			err = puppet_call(&founder->tracee,
					  unmap((struct range){ region->start, region->end }));
		}
	}
	return (int)err;
}

/* Whether a fixture of `size` bytes around `address` stays clear of the stub and the parked vDSO.
 */
static bool is_clear(guest_addr address, uint64_t size)
{
	return !address || (address % GUEST_PAGE_SIZE == 0 && address > 4 * PARKED_VDSO &&
			    address < GUEST_ADDRESS_END &&
			    (address + size < STUB_DATA || address > STUB_DATA_END + size));
}

int fixtures_decode(struct reader *in, struct fixtures *fixtures)
{
	struct space_state *fast = &fixtures->fast;

	*fixtures = (struct fixtures){ .stack_start = reader_u64(in) };
	fixtures->heap_start = reader_u64(in);
	fixtures->heap_end = reader_u64(in);
	fixtures->vdso = reader_u64(in);
	fixtures->view = reader_u64(in);
	fixtures->keys = reader_u32(in);
	reader_copy(in, &fixtures->stub, sizeof(fixtures->stub));
	fast->tried_count = reader_u32(in);
	if (fast->tried_count > SPACE_MAX_TRIED || fixtures->keys >> PROTECTION_KEYS ||
	    !is_clear(fixtures->vdso, PARKED_VDSO) || !is_clear(fixtures->view, VIEW_MAPPING_SIZE))
		return -EBADMSG;
	reader_copy(in, fast->tried, fast->tried_count * sizeof(*fast->tried));
	return reader_finish(in);
}

static int map_vdso_standin(struct task *task, guest_addr at)
{
	const struct buf *image = machine_vdso_standin();
	long err =
		puppet_call(&task->tracee, SYSCALL(mmap, at, image->length, PROT_READ | PROT_WRITE,
						   ANONYMOUS_HERE, (uint64_t)-1, 0));

	if (err >= 0)
		err = task_write(task, at, image->data, image->length);
	if (err >= 0)
		err = puppet_call(&task->tracee,
				  SYSCALL(mprotect, at, image->length, PROT_READ | PROT_EXEC));
	return (int)err;
}

static int place_vdso(struct task *task, guest_addr at)
{
	const bool keeps = at && parked.code && machine_keeps_vdso();
	struct syscall calls[MAX_VDSO_PIECES] = { 0 };

	for (size_t i = 0; i < parked.count; i++) {
		const struct range piece = parked.pieces[i];

		calls[i] = keeps ? move(piece, at + piece.start - parked.code) : unmap(piece);
	}

	const int err = puppet_run_all(&task->tracee, calls, parked.count);
	return err < 0 || keeps || !at ? err : map_vdso_standin(task, at);
}

/* The context in the stub's data is still zero, so without a view patched code asks the sentry. */
static int place_view(struct task *task, const struct fixtures *fixtures)
{
	task->fast.space->state = fixtures->fast;
	if (!fixtures->view || !space_admits(task))
		return 0;

	autoclose int view = view_open();
	const int fd = view < 0 ? view : puppet_give_fd(&task->tracee, view, -1, 0);
	if (fd < 0)
		return fd;

	const struct syscall calls[] = {
		SYSCALL(mmap, fixtures->view, VIEW_MAPPING_SIZE, PROT_READ,
			MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, (uint64_t)fd, 0),
		SYSCALL(close, (uint64_t)fd),
	};
	/* Its first served call turns the context on. */
	task->fast.space->state.context.address = fixtures->view;
	return puppet_run_all(&task->tracee, calls, ARRAY_SIZE(calls));
}

/* This form of PR_SET_MM needs no privilege, unless it names another program. */
static long place_bounds(struct task *task, const struct fixtures *fixtures)
{
	const struct prctl_mm_map bounds = {
		.start_code = STUB_START,
		.end_code = STUB_END,
		.start_data = STUB_DATA,
		.end_data = STUB_DATA,
		.start_brk = fixtures->heap_start,
		.brk = fixtures->heap_end,
		.start_stack = fixtures->stack_start,
		.arg_start = fixtures->stub.arg_start,
		.arg_end = fixtures->stub.arg_end,
		.env_start = fixtures->stub.env_start,
		.env_end = fixtures->stub.env_end,
		.exe_fd = UINT32_MAX,
	};
	int err = task_write(task, STUB_DATA, &fixtures->stub, sizeof(fixtures->stub));

	if (err == 0)
		err = task_write(task, puppet_data(), &bounds, sizeof(bounds));
	return err < 0 ? err
		       : puppet_call(&task->tracee, SYSCALL(prctl, PR_SET_MM, PR_SET_MM_MAP,
							    puppet_data(), sizeof(bounds)));
}

/* The host gives out the lowest key that is free. */
static int allocate_keys(struct task *task, uint32_t keys)
{
	struct syscall calls[2 * PROTECTION_KEYS];
	size_t count = 0;

	for (uint32_t key = 1; keys >> key; key++)
		calls[count++] = SYSCALL(pkey_alloc, 0, 0);
	for (uint32_t key = 1; keys >> key; key++) {
		if (!(keys >> key & 1))
			calls[count++] = SYSCALL(pkey_free, key);
	}
	return puppet_run_all(&task->tracee, calls, count);
}

int fixtures_place(struct loader *loader, struct task *task, const struct fixtures *fixtures)
{
	long err = place_bounds(task, fixtures);

	if (err == -EPERM || err == -ENOSYS)
		return state_refuse(&loader->why,
				    "this kernel cannot move a process's heap; use one built with "
				    "CONFIG_CHECKPOINT_RESTORE, and allow prctl");
	if (err == 0)
		err = place_vdso(task, fixtures->vdso);
	if (err == 0)
		err = place_view(task, fixtures);
	if (err == 0 && allocate_keys(task, fixtures->keys) < 0)
		return state_refuse(
			&loader->why,
			"process %d has memory protection keys, which this processor or kernel "
			"lacks; restore it on one of the same kind",
			pid_to_guest(task->process->pid));
	return (int)err;
}
