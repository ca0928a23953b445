/*
 * No instruction may change under a running thread. So where there are others, the code's pages are
 * moved aside, which leaves the same file mapped in their place. They are patched there and moved
 * back in one step. A patch replaces single instructions, so a thread can go on in either version.
 */
#include "sentry/fast/patch.h"

#include "fs/view.h"
#include "platform/procfs.h"

#include <sys/mman.h>

struct job {
	struct patch patch;
	struct space *space;
	int view_fd; /* the guest's number */
};

static struct job *job_of(const struct tracee *tracee)
{
	return tracee->waiter.state;
}

static void job_free(void *state)
{
	struct job *job = state;

	job->space->patching = false;
	free(job);
}

static uint64_t text_size(const struct patch *patch)
{
	return patch->text.end - patch->text.start;
}

/* `copy` is where the code is for now. */
static void patch_site(struct tracee *tracee, const struct site *site, guest_addr copy,
		       struct buf *page)
{
	const struct patch *patch = &job_of(tracee)->patch;
	uint64_t at = site->offset - patch->offset;
	size_t start = page->length;
	uint8_t code[SITE_MAX_CODE];
	struct site_edit edits[SITE_EDITS];

	if (at >= text_size(patch) || site->length > text_size(patch) - at ||
	    guest_read(tracee->tid, copy + at, code, site->length) < 0 ||
	    memcmp(code, site->code, site->length) != 0 ||
	    !site_link(site, patch->text.start + at, page, patch->page, edits))
		return;

	int err = trap_write_code(tracee, patch->page + start, page->data + start,
				  page->length - start);
	for (const struct site_edit *edit = edits; err == 0 && edit < edits + SITE_EDITS; edit++)
		err = trap_write_code(tracee, copy + at + edit->at, edit->bytes, edit->length);
}

static void patch_sites(struct tracee *tracee, guest_addr copy)
{
	const struct library *library = &job_of(tracee)->patch.library;
	autobuf struct buf page = { 0 };

	for (size_t i = 0; i < library->count; i++)
		patch_site(tracee, &library->sites[i], copy, &page);
}

static long moved_back(struct tracee *tracee, long unused)
{
	return trap_repeat(tracee);
}

static long moved_aside(struct tracee *tracee, long copy)
{
	const struct patch *patch = &job_of(tracee)->patch;

	if (copy < 0)
		return trap_repeat(tracee);
	patch_sites(tracee, (guest_addr)copy);
	return trap_substitute(tracee,
			       SYSCALL(mremap, (guest_addr)copy, text_size(patch), text_size(patch),
				       MREMAP_MAYMOVE | MREMAP_FIXED, patch->text.start),
			       TRAP_PROMPT, moved_back);
}

/* Whether no page differs from the file's, as after a relocation or with a hook. */
static bool is_pristine(pid_t tid, struct range text)
{
	autoclose int map = procfs_open(tid, "pagemap");
	uint64_t pages[512];

	for (uint64_t at = text.start / GUEST_PAGE_SIZE, count; at < text.end / GUEST_PAGE_SIZE;
	     at += count) {
		count = MIN(text.end / GUEST_PAGE_SIZE - at, ARRAY_SIZE(pages));
		if (pread(map, pages, count * sizeof(*pages), (off_t)(at * sizeof(*pages))) !=
		    (ssize_t)(count * sizeof(*pages)))
			return false;
		for (size_t i = 0; i < count; i++) {
			if (pagemap_is_private(pages[i]))
				return false;
		}
	}
	return true;
}

static long page_mapped(struct tracee *tracee, long page)
{
	struct job *job = job_of(tracee);
	struct patch *patch = &job->patch;

	if (page < 0)
		return trap_repeat(tracee);
	patch->page = (guest_addr)page;
	if (space_is_alone(job->space))
		patch_sites(tracee, patch->text.start);
	else if (is_pristine(tracee->tid, patch->text))
		return trap_substitute(tracee,
				       SYSCALL(mremap, patch->text.start, text_size(patch),
					       text_size(patch), MREMAP_MAYMOVE | MREMAP_DONTUNMAP),
				       TRAP_PROMPT, moved_aside);
	return trap_repeat(tracee);
}

static long map_page(struct tracee *tracee, long unused)
{
	const struct job *job = job_of(tracee);

	if (!job->space->state.context.address)
		return trap_repeat(tracee);
	return trap_substitute(tracee,
			       SYSCALL(mmap, job->patch.page, GUEST_PAGE_SIZE,
				       PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
				       (uint64_t)-1, 0),
			       TRAP_PROMPT, page_mapped);
}

static long view_mapped(struct tracee *tracee, long address)
{
	if (address > 0)
		space_set_view(task_of(tracee), (guest_addr)address);
	return trap_substitute(tracee, SYSCALL(close, (uint64_t)job_of(tracee)->view_fd),
			       TRAP_PROMPT, map_page);
}

/* Without a descriptor the mmap() fails, and the steps end as they do after any failure. */
static long view_installed(struct tracee *tracee, long fd)
{
	job_of(tracee)->view_fd = (int)MAX(fd, -1);
	return trap_substitute(tracee,
			       SYSCALL(mmap, 0, VIEW_MAPPING_SIZE, PROT_READ,
				       MAP_SHARED | MAP_NORESERVE, (uint64_t)MAX(fd, -1), 0),
			       TRAP_PROMPT, view_mapped);
}

long patch_start(struct task *task, const struct patch *patch)
{
	struct tracee *tracee = &task->tracee;
	struct space *space = task->fast.space;
	bool has_view = space->state.context.address;
	int view = has_view ? 0 : view_open();

	if (view < 0)
		return 0;

	const struct job job = { *patch, space, -1 };
	waiter_keep(&tracee->waiter, xmemdup(&job, sizeof(job)), job_free);
	space->patching = true;
	return has_view ? map_page(tracee, 0)
			: trap_install_fd(tracee, view, -1, O_CLOEXEC, view_installed);
}
