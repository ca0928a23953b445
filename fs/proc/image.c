/*
 * cmdline, environ and auxv. The host's describe the stub, so these come from the record that the
 * stub leaves in the guest. A guest can forge it, and so show other parts of its own memory.
 */
#include "fs/proc/task.h"
#include "platform/memory.h"
#include "platform/x86_64/arch.h"
#include "platform/x86_64/stub_abi.h"

#include <elf.h>

/* Linux takes no more than this of arguments and environment. */
#define MAX_STRINGS (6u << 20)

/* False for a zombie, and while the stub is still at work. */
static bool read_state(const struct proc_task *task, struct stub_state *state)
{
	return task->actor && guest_read(task->tid, STUB_DATA, state, sizeof(*state)) == 0 &&
	       state->arg_end != 0;
}

/* Adds what can be read of a range, up to the first page that cannot. */
static void append_memory(pid_t tid, guest_addr start, guest_addr end, struct buf *out)
{
	if (end <= start || end > GUEST_ADDRESS_END)
		return;
	end = MIN(end, start + MAX_STRINGS);
	while (start < end) {
		size_t size = MIN(end, ALIGN_UP(start + 1, GUEST_PAGE_SIZE)) - start;
		size_t before = out->length;

		if (guest_read(tid, start, buf_extend(out, size), size) < 0) {
			buf_truncate(out, before);
			return;
		}
		start += size;
	}
}

int proc_show_cmdline(const struct pseudo_request *request, struct buf *out)
{
	pid_t tid = request->task.tid;
	struct stub_state state;

	if (!read_state(&request->task, &state))
		return pseudo_read_host(request, out);
	append_memory(tid, state.arg_start, state.arg_end, out);
	if (!out->length || out->data[out->length - 1] == '\0')
		return 0;

	/* setproctitle() overwrote the last NUL: the title may run on into the environment. */
	if (state.env_start == state.arg_end)
		append_memory(tid, state.env_start,
			      MIN(state.env_end, state.arg_start + GUEST_PAGE_SIZE), out);
	buf_truncate(out, MIN(strlen(out->data) + 1, GUEST_PAGE_SIZE));
	return 0;
}

int proc_show_environ(const struct pseudo_request *request, struct buf *out)
{
	struct stub_state state;

	if (!read_state(&request->task, &state))
		return pseudo_read_host(request, out);
	append_memory(request->task.tid, state.env_start, state.env_end, out);
	return 0;
}

int proc_show_auxv(const struct pseudo_request *request, struct buf *out)
{
	struct stub_state state;

	if (!read_state(&request->task, &state))
		return 0;
	for (size_t i = 0; i < STUB_MAX_AUXV; i++) {
		buf_append(out, state.auxv[i], sizeof(state.auxv[i]));
		if (state.auxv[i][0] == AT_NULL)
			break;
	}
	return 0;
}
